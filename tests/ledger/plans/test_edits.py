"""Changing a plan while it is being worked on."""

import pytest

from long_term_task import LongTermTaskError
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.specs.spec import GoalSpec
from tests.ledger.execution.turns import on_goal
from tests.ledger.helpers import claim, goals, ready, statuses
from tests.support import events_named, row_of


def test_each_change_is_an_event_and_finished_work_stays_finished(make):
    task = make(goals("a", "b", "c"))
    task.done("a", result="kept")
    added = task.goal_add("Extra", parent="b", reason="a gap")["id"]
    edited = task.goal_edit("a", title="Renamed")
    task.goal_drop("c", reason="not needed")
    assert (edited["status"], edited["result"]) == ("done", "kept")
    assert statuses(task) == {"a": "done", "b": "todo", added: "todo", "c": "dropped"}
    assert ready(task) == [added]
    reasons = [each["reason"] for each in events_named(task, "plan_changed")]
    assert reasons == ["a gap", None, "not needed"]
    task.done(added)
    assert task.is_completed
    task.goal_reopen("c")
    assert ready(task) == ["c"] and not task.is_completed


def test_a_refused_change_changes_nothing(make):
    task = make([{"id": "a", "goals": goals("a1")}, {"id": "b", "needs": ["a"]}])
    before = task.describe()
    for message, change in {
        "cycle": lambda: task.goal_edit("a", title="Lost", needs=["b"]),
        "under itself": lambda: task.goal_edit("a", parent="a1"),
        "no goal 'z'": lambda: task.goal_add("New", needs=["z"]),
        "still open": lambda: task.goal_reopen("a"),
        "Nothing to change": lambda: task.goal_edit("a"),
        "empty": lambda: task.goal_add(" "),
    }.items():
        with pytest.raises(LongTermTaskError, match=message):
            change()
    assert task.describe() == before


def test_a_claim_survives_an_edit_but_not_a_drop_or_a_split(make):
    task = make(goals("a", "b", "c"))
    token = claim(task)
    task.goal_edit("a", title="Renamed", acceptance="It works")
    task.goal_add("Later")
    assert task.done(claim=token)["status"] == "done"
    for change in (lambda: task.goal_drop("b"), lambda: task.goal_add("Part", parent="c")):
        token = claim(task)
        change()
        with pytest.raises(LongTermTaskError):
            task.done(claim=token, findings=["Too late."])
    assert task.finding_list() == [] and task.current_goal == "Part"


@pytest.mark.parametrize("reopened", [False, True])
def test_finished_work_that_is_dropped_leaves_with_the_cycle_unless_reopened(make, reopened):
    task = make([{"id": "p", "goals": goals("a", "b")}, {"id": "c"}])
    task.done("a")
    task.goal_drop("p")
    assert statuses(task)["a"] == "done" and ready(task) == ["c"]
    if reopened:
        task.goal_reopen("p")
    task.run()
    task.run(step=True, again=True)
    live = [name for name, status in statuses(task).items() if status != "dropped"]
    assert live == (["p", "a", "b", "c"] if reopened else ["c"])


@pytest.mark.parametrize("order", ["sequence", "free"])
def test_a_goal_put_before_another_holds_it_up_also_after_apply(make, cli, order):
    plan = [*goals("build"), {"id": "release", "needs": ["build"]}]
    task = make(plan, order=order)
    task.done("build")
    fix = cli.json("goal", "add", "job", "Fix", "--before", "release", "--check", "false")["id"]
    review = cli.json("goal", "add", "job", "Review", "--after", fix, "--approval")["id"]
    for _ in range(2):
        assert list(statuses(task)) == ["build", fix, review, "release"]
        assert ready(task) == [fix]
        make(plan, order=order)
    assert "`false`" in cli("done", "job", fix, code=1).err
    cli("goal", "edit", "job", fix, "--check", "")
    task.done(fix)
    assert ready(task) == [review]


def test_a_new_worker_replaces_the_old_one_and_bad_options_change_nothing(make, cli):
    task = make([{"id": "a", "call": "steps:a"}, *goals("b")])
    for option, kind in (("--agent=codex", "agent"), ("--run=true", "run"), ("--run=", "caller")):
        assert cli.json("goal", "edit", "job", "a", option)["kind"] == kind
    for options in (
        ["--agent=gpt"],
        ["--run=x", "--approval"],
        ["--before=a"],
        ["--after=b", "--parent=b"],
    ):
        cli("goal", "edit", "job", "a", *options, code=1)
    cli("goal", "edit", "job", "a", "--after=b")
    assert [(each["id"], each["kind"]) for each in task.describe()["goals"]] == [
        ("b", "caller"),
        ("a", "caller"),
    ]


def test_apply_does_not_revive_a_finished_goal_that_was_dropped(make):
    task = make(goals("a", "b"))
    task.done("a")
    task.goal_drop("a")
    for _ in range(2):
        make(goals("a", "b"))
        task.done("b")
        task.run(again=True)
        assert statuses(task) == {"a": "dropped", "b": "todo"}


def test_a_goal_that_is_redone_adds_its_goals_once(make):
    task = make([{"id": "draft"}, {"id": "ok", "approval": True, "redo": "draft"}])

    def draft(tx, row, goal):
        output = attempts.Output(goals=[GoalSpec("Proofread")])
        attempts.complete(tx, row, attempts.begin(tx, row, goal), output)

    for _ in range(2):
        on_goal(task, "draft", draft)
        task.done("Proofread")
        task.fail("ok", error="Too long.")
    assert list(statuses(task)) == ["draft", "g1", "ok"]


def test_reopening_after_a_no_asks_for_the_rework_and_the_inbox_recalls_the_no(make, manager):
    task = make([{"id": "draft"}, {"id": "ok", "approval": True}])
    task.done("draft")
    task.fail("ok", error="Too long.")
    task.goal_reopen("draft")
    assert row_of(task).intent == "end"
    task.done("draft")
    assert manager.inbox()["needs_you"][0]["last_no"] == "Too long."


def test_an_agent_can_be_given_as_a_list(make, cli):
    task = make(goals("a"))
    cli("goal", "edit", "job", "a", "--agent", "[python3, 'my agent.py', 1.10]")
    assert on_goal(task, "a", lambda *args: args[2].spec.agent) == [
        "python3",
        "my agent.py",
        "1.10",
    ]
    cli("goal", "edit", "job", "a", "--agent", "[a, [b]", code=2)
