"""A budget that is set holds or is refused, also for goals that run together."""

import json
import shlex

import pytest

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import agents, attempts, budgets, shares
from long_term_task.ledger.specs import spec
from tests.ledger.execution.turns import assignment, on_goal
from tests.ledger.helpers import goals
from tests.support import events_named

TOGETHER = {"order": "free", "parallel": 5}


def start(task, goal_id):
    """False if the goal has to wait."""

    def act(tx, row, goal):
        if shares.must_wait(tx, row, goal):
            return False
        agents.hold_share(attempts.begin(tx, row, goal, run_id=1), agents.assign(tx, row, goal))
        return True

    return on_goal(task, goal_id, act)


def finish(task, goal_id, usd=None, tokens=None):
    def act(tx, row, goal):
        (attempt,) = (each for each in attempts.open_attempts(tx, row) if each.goal_id == goal_id)
        budgets.record(tx, row, attempt, {"usd": usd, "tokens": tokens, "runs": 1})
        attempts.complete(tx, row, attempt, attempts.Output())

    on_goal(task, goal_id, act)


def costing(usd):
    return ["sh", "-c", f"echo {shlex.quote(json.dumps({'usage': {'usd': usd}}))}"]


@pytest.mark.parametrize("kind", ["usd", "tokens"])
def test_one_runs_until_a_cost_is_known_and_then_as_many_as_fit(make, kind):
    task = make(goals(*"abcde"), agent=["mine"], budget={kind: 100}, **TOGETHER)
    assert [start(task, each) for each in "ab"] == [True, False]
    finish(task, "a", **{kind: 30})
    assert [start(task, each) for each in "bcd"] == [True, True, False]


def test_goals_that_cost_nothing_or_can_be_stopped_run_together(make):
    free = make(goals(*"abc"), name="free", handler="true", budget={"usd": 1}, **TOGETHER)
    start(free, "a")
    finish(free, "a")
    assert start(free, "b") and start(free, "c")
    live = make(goals(*"ab"), name="live", agent="codex", budget={"tokens": 1}, **TOGETHER)
    assert start(live, "a") and start(live, "b")


def test_claudes_caps_add_up_to_what_is_left(make):
    task = make(goals(*"abcd"), agent="claude", budget={"usd": 10}, order="free", parallel=2)
    assert assignment(task).usd_left == 10
    start(task, "a")
    finish(task, "a", usd=2)
    for each in "bc":
        assert start(task, each) and assignment(task, each).usd_left == 4
    finish(task, "b", usd=1)
    assert start(task, "d") and assignment(task, "d").usd_left == 3


def test_subtasks_wait_for_each_other_but_not_for_their_parent(make, manager):
    parent = make(goals("a"), agent="claude", budget={"usd": 1})
    assert start(parent, "a")
    one, other = (manager.create_subtask(parent.id, name) for name in ("one", "other"))
    first = one.describe()["goals"][0]["id"]
    assert start(one, first) and not start(other, first)


def test_five_parallel_goals_stop_at_the_first_overrun(make, run):
    task = make(goals(*"abcde"), agent=costing(1.08), budget={"usd": 1}, **TOGETHER)
    assert run(task) == "paused"
    assert task.describe()["usage"]["usd"] == 1.08
    assert [each["used"] for each in events_named(task, "budget_exceeded")] == [1.08]


@pytest.mark.parametrize(("keys", "outcome"), [({}, "completed"), ({"check": "false"}, "failed")])
def test_the_last_goals_overrun_is_reported(make, run, keys, outcome):
    task = make([{"id": "a", "retries": 0, **keys}], agent=costing(3), budget={"usd": 1})
    assert run(task) == outcome
    (event,) = events_named(task, "budget_exceeded")
    assert (event["used"], event["paused"]) == (3, False)


@pytest.mark.parametrize(
    ("goal", "settings"),
    [
        ({"agent": "codex -m small"}, {}),
        ({}, {"agent": "codex"}),
        ({"agent": "claude"}, {"fallback": "codex"}),
        ({"run": "true", "verify": "codex"}, {}),
        ({"run": "true"}, {"agent": "codex", "judge": "agent"}),
    ],
)
def test_dollars_alone_are_refused_with_codex(make, goal, settings):
    with pytest.raises(InvalidInputError, match="`tokens` or `runs`"):
        make([{"id": "a", **goal}], budget={"usd": 2}, **settings)
    assert make([{"id": "a", **goal}], budget={"usd": 2, "runs": 3}, **settings)


@pytest.mark.parametrize("change", [("add", "job", "More"), ("edit", "job", "a")])
def test_codex_cannot_be_added_under_dollars_alone(make, cli, change):
    make(goals("a"), agent="claude", budget={"usd": 2})
    assert "`tokens` or `runs`" in cli("goal", *change, "--agent", "codex", code=1).err


@pytest.fixture
def stored(make, monkeypatch):
    """As an earlier release accepted it."""
    with monkeypatch.context() as patch:
        patch.setattr(spec, "never_reports_dollars", lambda _: False)
        return make(goals("a"), agent="codex", budget={"usd": 2})


def test_a_stored_task_can_be_imported(stored, cli, project, tmp_path):
    (project / "dump").write_text(cli("export").out)
    cli("import", "dump", "--work-dir", tmp_path / "other")
    assert stored.id in cli("list", "--work-dir", tmp_path / "other").out


def test_a_stored_task_starts_no_agent_that_its_budget_cannot_limit(stored, run, project):
    assert run(stored, {"PATH": str(project)}) == "failed"
    assert "`tokens` or `runs`" in stored.state["last_error"]
    assert stored.describe()["usage"]["runs"] == 0


def test_an_agent_that_turns_out_to_report_no_dollars_gets_no_second_goal(make, run):
    task = make(goals("a", "b"), agent=["echo", "Done."], budget={"usd": 2})
    assert run(task) == "failed"
    assert "`tokens` or `runs`" in task.state["last_error"]
    assert task.describe()["usage"]["runs"] == 1
