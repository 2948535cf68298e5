"""Work can't loosen its own gates."""

import shlex

import pytest

from long_term_task.handlers.group import ProcessGroup
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.lifecycle import tasks
from tests.ledger.execution.turns import on_goal
from tests.ledger.helpers import ready, statuses
from tests.support import LTT, events_named, write_task

PLAN = [
    {"id": "fix", "run": "true", "check": "false"},
    {"id": "docs", "run": "true"},
    {"id": "review", "approval": True},
    {"id": "release", "run": "true"},
]
REFUSED = {
    "goal edit job fix --check true": "edit",
    "goal edit job review --run true": "edit",
    "goal edit job release --needs ''": "edit",
    "goal drop job review": "drop",
    "goal drop job docs": "drop",
    "goal add job Shortcut --before release --needs ''": "reorder",
    "approve job review": "approve",
    "fail job review --error No": "reject",
    "done job docs": "done",
    "fail job docs --error No": "fail",
    "apply task.yaml": "apply",
    "delete job": "delete",
    "delete job --hard": "delete",
    "restore job": "restore",
    "env": "env",
}


@pytest.fixture
def running(make):
    """A task whose first goal is being run, in the process group that comes with it."""
    task = make(PLAN)
    with ProcessGroup() as group:
        on_goal(task, "fix", lambda *at: attempts.begin(*at, process_group=group.leader))
        yield task, group


@pytest.mark.parametrize(("command", "action"), REFUSED.items())
def test_it_is_refused_and_the_owner_sees_the_try(running, cli, command, action):
    task, _ = running
    before = task.describe()["goals"]
    inside = {"LTT_TASK_ID": task.id, "LTT_GOAL_ID": "fix"}
    assert "ask the owner" in cli(*shlex.split(command), env=inside, code=1).err
    assert task.describe()["goals"] == before
    (change,) = cli.json("inbox")["plan_changes"]
    assert (change["by"], change["action"], change["refused"]) == ("fix", action, True)


def test_adding_still_works_and_work_may_take_back_what_it_added(running, cli):
    task, _ = running
    inside = {"LTT_TASK_ID": task.id, "LTT_GOAL_ID": "fix"}
    added = cli.json("goal", "add", "job", "Tidy up", "--before", "docs", env=inside)["id"]
    cli("goal", "drop", "job", added, env=inside)
    cli("finding", "add", "job", "It leaks.", env=inside)
    cli("board", "job", "--agent", "me", "--data", "1", env=inside)
    cli("create", "--name", "part", "--goal", "Part", "--parent", "job", env=inside)
    assert not events_named(task, "change_refused")


def test_a_caller_is_known_by_its_ancestry_with_no_variable(running, cli):
    task, group = running
    # As an agent's shell does, it runs in a session of its own.
    line = f"setsid -w {LTT} goal drop job review; exit $?"
    assert group.start(["/bin/sh", "-c", line]).wait() == 1
    assert [each["by"] for each in events_named(task, "change_refused")] == ["fix"]
    cli("goal", "drop", "job", "review")


AGENT = {"id": "a", "agent": ["agent"]}


def within(task, goal_id="a"):
    return {"LTT_TASK_ID": task.id, "LTT_GOAL_ID": goal_id}


def refusals(task):
    return [each["action"] for each in events_named(task, "change_refused")]


def finish(task, goal_id, **output):
    ending = attempts.Output(**output)
    on_goal(task, goal_id, lambda *at: attempts.complete(*at[:2], attempts.begin(*at), ending))


@pytest.mark.parametrize(
    "gated",
    [
        {"run": "true", "check": "false"},
        {"approval": True},
        {"for_each": [1], "goals": [{"id": "step", "approval": True}]},
    ],
)
def test_an_agent_cannot_skip_a_gate(make, cli, gated):
    task = make([AGENT, {"id": "gated", **gated}])
    finish(task, "a", skip_rest=True)
    assert statuses(task)["gated"] == "todo" and refusals(task) == ["skip"]
    assert "tried to skip" in cli("inbox").out


@pytest.mark.parametrize(
    ("first", "last", "settings"),
    [
        (AGENT, {"run": "true"}, {}),
        ({"id": "a", "run": "true"}, {"approval": True}, {}),
        (AGENT, {"approval": True}, {"schedule": "daily"}),
    ],
)
def test_a_command_or_a_quiet_slot_may_skip_the_rest(make, first, last, settings):
    task = make([first, {"id": "last", **last}], **settings)
    finish(task, "a", skip_rest=True)
    assert task.is_completed and not refusals(task)


def test_a_slots_work_does_not_escape_its_check(make):
    task = make([AGENT, AGENT | {"id": "b"}, {"id": "test", "check": "false"}], schedule="daily")
    finish(task, "a")
    finish(task, "b", skip_rest=True)
    assert ready(task) == ["test"]


def test_work_revives_neither_a_dropped_goal_nor_an_approved_one(make, cli):
    pay = {"id": "pay", "run": "true"}
    task = make([{"id": "ok", "approval": True}, pay, AGENT, pay | {"id": "tip"}])
    cli("goal", "drop", "job", "tip")
    task.approve("ok")
    finish(task, "pay")
    before = statuses(task)
    for goal in ("pay", "tip"):
        cli("goal", "reopen", "job", goal, env=within(task), code=1)
    assert statuses(task) == before and refusals(task) == ["revive"] * 2


def test_agents_cannot_reopen_each_other_for_ever(make, cli):
    task = make([AGENT | {"id": "b"}, AGENT])
    for code in [0] * 20 + [1]:
        finish(task, "b")
        cli("goal", "reopen", "job", "b", env=within(task), code=code)
    assert refusals(task) == ["grow"]


def test_agents_cannot_make_subtasks_for_ever(make, cli, manager):
    top = task = make(["Split"], agent=["agent"])
    goals = [f"--goal=Part {n}" for n in range(10)]
    for code in (0, 0, 1):
        line = ("create", "--name", "part", *goals, "--parent", task.id)
        cli(*line, env=within(task, "g1"), code=code)
        if not code:
            task = manager.get_task(task.describe()["state"]["subtasks"][0])
    assert refusals(task) == ["grow"] and not top.is_completed


@pytest.mark.parametrize(
    ("caller", "settings", "code"),
    [
        (AGENT, {}, 1),
        ({"id": "a", "run": "true"}, {"budget": {"runs": 1}}, 1),
        ({"id": "a", "run": "true"}, {}, 0),
    ],
)
def test_work_cannot_spend_outside_its_own_task(make, cli, tmp_path, caller, settings, code):
    task = make([caller], **settings)
    (tmp_path / "other").mkdir()
    file = write_task(tmp_path / "other", [AGENT], name="endless", schedule="hourly")
    cli("apply", file, env=within(task), code=code)
    cli("create", "--name", "notes", "--goal", "Read", env=within(task))
    cli("goal", "add", "notes", "More", "--agent", "claude", env=within(task), code=code)
    cli("create", "--name", "x", "--goal", "X", "--schedule", "daily", env=within(task), code=code)
    assert refusals(task) == ["spend"] * 3 * code


def test_goals_that_an_agent_adds_to_another_task_are_counted_there(make, cli, manager):
    task, other = make([AGENT]), manager.create_task("other", ["One"])
    for n in range(22):
        cli("goal", "add", "other", f"Step {n}", env=within(task))
    other.answer("q1", "no")
    assert other.total_steps == 21


def test_work_cannot_lift_a_pause_by_pausing_again(make, cli, manager):
    task, other = make([AGENT]), manager.create_task("other", ["One"])
    with other._workspace.writing(other.id) as (tx, row):
        tasks.pause(tx, row, by="failing")
    cli("pause", "other", env=within(task))
    cli("resume", "other", env=within(task), code=1)
