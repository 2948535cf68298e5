"""Telling and editing a goal that is running."""

import os

import pytest

from long_term_task.ledger.errors import LeaseLostError
from long_term_task.ledger.execution import attempts, runs, steering
from long_term_task.ledger.lifecycle import intent
from tests.ledger.execution.turns import on_goal
from tests.ledger.helpers import statuses
from tests.support import events_named, write_task

PLAN = [
    {"id": "a", "agent": ["agent"]},
    {"id": "b", "agent": ["agent"]},
    {"id": "c", "run": "true"},
]


@pytest.fixture
def running(make):
    """A task whose goals are all being run, and their attempts' tokens."""
    task = make(PLAN, order="free")
    with task._workspace.writing(task.id) as (tx, row):
        intent.request(tx, row)
        run_id = runs.begin(tx, row, os.getpid(), None, 600).id
    return task, {
        name: on_goal(task, name, lambda *at: attempts.begin(*at, run_id=run_id).token)
        for name in "abc"
    }


def at_work(task):
    return "".join(name for name, status in statuses(task).items() if status == "in_progress")


@pytest.mark.parametrize(
    ("command", "left"),
    [
        (["tell", "job", "Use tabs"], "c"),
        (["tell", "job", "a", "Use tabs"], "bc"),
        (["goal", "edit", "job", "a", "--title", "Other work"], "bc"),
        (["goal", "edit", "job", "a", "--acceptance", "With tabs"], "bc"),
        (["apply", "task.yaml"], "bc"),
    ],
)
def test_the_agent_is_stopped_and_its_old_answer_counts_for_nothing(
    running, cli, project, command, left
):
    task, tokens = running
    write_task(project, [PLAN[0] | {"acceptance": "With tabs"}, *PLAN[1:]], order="free")
    cli(*command)
    assert at_work(task) == left and not events_named(task, "task_failed")
    with pytest.raises(LeaseLostError):
        on_goal(task, "a", lambda tx, *_: attempts.require_open(tx, tokens["a"]))


def test_a_changed_description_stops_every_agent(running, cli, project):
    cli("apply", write_task(project, PLAN, order="free", description="Use tabs."))
    assert at_work(running[0]) == "c" and not events_named(running[0], "task_failed")


def test_telling_a_finished_goal_says_that_nobody_will_hear_it(make, cli):
    make(["a", "b"]).done()
    assert "ltt goal reopen" in cli("tell", "job", "g1", "Use tabs").out


def test_a_running_goal_can_neither_tell_nor_restart_itself(running, cli):
    task, _ = running
    inside = {"LTT_TASK_ID": task.id, "LTT_GOAL_ID": "a"}
    on_goal(task, "b", lambda _tx, _row, goal: setattr(goal, "added_by", "a"))
    for command in (["tell", "job", "Skip it"], ["goal", "edit", "job", "b", "--title", "Less"]):
        assert "ask the owner" in cli(*command, env=inside, code=1).err
    assert at_work(task) == "abc" and not events_named(task, "owner_told")
    assert "tell" in {each["action"] for each in cli.json("inbox")["plan_changes"]}


@pytest.mark.parametrize(
    ("words", "said"),
    [([" "], "empty"), (["a"], "is a goal"), (["x", "Go"], "no goal"), (["a", "b", "c"], "quotes")],
)
def test_a_slip_tells_nothing(running, cli, words, said):
    assert said in cli("tell", "job", *words, code=2 if said == "quotes" else 1).err
    assert at_work(running[0]) == "abc"


def test_an_instruction_reaches_parts_and_subtasks(make, manager):
    task = make([{"id": "a", "goals": [{"id": "part"}]}, "other"])
    child = manager.create_subtask(task.id, "child")
    task.tell("For all")
    task.tell("For a", goal="a")
    task.tell("For the other", goal="other")
    for each, name in ((task, "part"), (child, child.describe()["goals"][0]["id"])):
        told = on_goal(each, name, steering.instructions)
        assert [each.text for each in told] == ["For all", "For a"]
