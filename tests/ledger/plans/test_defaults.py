"""A task's `check`, `verify`, `retries` and `timeout`, as defaults for its agents' goals."""

import json

import pytest

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.plans import graph
from tests.support import row_of, write_task

AGENT = ["sh", "-c", "cat > /dev/null"]


def specs(store, task):
    with store.read() as tx:
        return {goal.title: goal.spec for goal in graph.all_goals(tx, row_of(task))}


def test_an_agents_goal_takes_what_it_does_not_set_itself(make, store):
    own = {"title": "own", "check": "b", "verify": False, "retries": 2, "timeout": "1h"}
    others = [{"title": "run", "run": "true"}, {"title": "group", "goals": ["plain"]}]
    task = make([own, *others], agent="claude", check="a", verify=True, retries=5, timeout="3h")
    found = {t: (s.check, s.verify, s.retries, s.timeout) for t, s in specs(store, task).items()}
    assert found == {
        "own": ("b", False, 2, "1h"),
        "run": (None, False, 2, "1h"),
        "group": (None, False, 2, "1h"),
        "plain": ("a", True, 5, "3h"),
    }
    assert [each["check"] for each in task.describe()["goals"]] == ["b", None, None, "a"]


def test_a_check_that_would_guard_nothing_is_refused(make):
    with pytest.raises(InvalidInputError, match="Name an `agent`"):
        make(["a"], check="make test")


def test_the_check_guards_each_goal_also_those_that_an_agent_adds(make, run, project):
    adding = json.dumps({"goals": [{"title": "extra", "verify": False}]})
    agent = ["sh", "-c", f"cat >/dev/null; [ $LTT_GOAL != a ] || echo '{adding}' > $LTT_OUTPUT"]
    task = make(["a"], agent=agent, check="test $LTT_GOAL = a", retries=0)
    assert run(task) == "failed"
    found = [(g["status"], g["confirmed_by"]) for g in task.describe()["goals"]]
    assert found == [("done", "check"), ("failed", None)]


def test_work_cannot_swap_the_check_or_split_a_goal_out_of_it(make, cli, store):
    task = make(["a", "b"], agent=AGENT, check="make test")
    inside = {"LTT_TASK_ID": task.id, "LTT_GOAL_ID": "g1"}
    cli("goal", "add", task.id, "easy", "--check", "true", env=inside)
    cli("goal", "add", task.id, "part", "--parent", "g2", "--run", "true", env=inside)
    for change in (["edit", task.id, "g1", "--check", "true"], ["drop", task.id, "easy"]):
        assert "running goal" in cli("goal", *change, env=inside, code=1).err
    found = specs(store, task)
    assert found["easy"].check == "(make test\n) || exit\ntrue"
    assert found["b"].check == "make test"


def test_apply_names_each_goal_that_loses_the_check(make, cli, project):
    cli.apply(["a", {"title": "b", "check": "own"}], agent=AGENT, check="make test")
    said = cli("apply", write_task(project, ["a", {"title": "b", "check": "own"}], agent=AGENT)).out
    assert "Removed the check of g1 (a)" in said and "g2 (b)" not in said


def test_an_edit_does_not_turn_the_default_into_the_goals_own(make, store):
    task = make(["a"], agent=AGENT, check="old")
    task.goal_edit("g1", acceptance="It works.")
    assert specs(store, make(["a"], agent=AGENT, check="new"))["a"].check == "new"


@pytest.mark.parametrize("ticked", ["[x] Open", "[x] Open, reworded"])
def test_a_box_ticked_since_passes_for_no_check(manager, project, ticked):
    plan = "---\nagent: claude\ncheck: make test\n---\n- [x] Earlier\n- [ ] Open\n"
    for text in (plan, plan.replace("[ ] Open", ticked)):
        (project / "plan.md").write_text(text)
        goals = manager.apply("plan.md").describe()["goals"]
        live = [(g["status"], g["confirmed_by"]) for g in goals if g["status"] != "dropped"]
        assert live == [("done", None), ("todo", None)]
