"""Work can't loosen its own gates."""

import shlex

import pytest

from long_term_task.handlers.group import ProcessGroup
from long_term_task.ledger.execution import attempts
from tests.ledger.execution.turns import on_goal
from tests.support import LTT, events_named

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
    assert "password" in cli("env", env=inside, code=1).err


def test_a_caller_is_known_by_its_ancestry_with_no_variable(running, cli):
    task, group = running
    # As an agent's shell does, it runs in a session of its own.
    line = f"setsid -w {LTT} goal drop job review; exit $?"
    assert group.start(["/bin/sh", "-c", line]).wait() == 1
    assert [each["by"] for each in events_named(task, "change_refused")] == ["fix"]
    cli("goal", "drop", "job", "review")
