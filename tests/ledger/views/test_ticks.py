"""Each tick says whose word it is."""

import pytest

from long_term_task.ledger.errors import LeaseLostError
from long_term_task.ledger.execution import attempts
from tests.ledger.execution.turns import on_goal
from tests.ledger.helpers import ready

PLAN = [
    {"id": "group", "goals": [{"id": "tested", "check": "true"}, {"id": "said"}]},
    {"id": "ran", "run": "true"},
    {"id": "review", "approval": True},
]
TALLY = "4 done: 1 checked, 1 approved, 1 on the agent's word, 1 on the command's word"


def confirmed(task):
    return {each["id"]: each["confirmed_by"] for each in task.describe()["goals"]}


def test_status_the_report_and_the_inbox_tell_ticks_apart(make, cli):
    task = make(PLAN)
    shown = cli("status", task.id).out
    assert "[tested]  (has a check)" in shown and "[review]  (approval)" in shown
    for goal in ("tested", "said", "ran"):
        task.done(goal)
    task.approve("review")
    assert confirmed(task) == dict.fromkeys(["group", "said", "ran"]) | {
        "tested": "check",
        "review": "person",
    }
    for view in (cli("status", task.id).out, task.report(), cli("inbox").out):
        assert TALLY in view
    assert "[said]  (the agent's word)" in cli("status", task.id).out
    assert "1 checked, 1 approved" in task.report("html")
    task.goal_reopen("tested")
    assert confirmed(task)["tested"] is None


@pytest.mark.parametrize(
    ("goal", "settings", "word"),
    [
        ({"run": "true"}, {}, "command"),
        ({}, {"handler": "true"}, "command"),
        ({}, {"agent": "claude"}, "agent"),
    ],
)
def test_a_goal_that_made_subtasks_is_still_its_own_workers_word(
    make, manager, cli, goal, settings, word
):
    task = make([{"id": "a", **goal}], **settings)
    token = on_goal(task, "a", lambda *at: attempts.begin(*at).token)
    subtask = manager.create_subtask(task.id, "part")
    with task._workspace.writing(task.id) as (tx, row):
        attempts.complete(tx, row, attempts.require_open(tx, token), attempts.Output())
    subtask.done("part")
    shown = cli("status", task.id).out
    assert f"1 done: 1 on the {word}'s word" in shown and f"[a]  (the {word}'s word)" in shown


def test_a_check_that_is_added_while_its_goal_runs_is_not_taken_as_passed(make):
    task = make([{"id": "a", "run": "true"}])
    token = on_goal(task, "a", lambda *at: attempts.begin(*at, run_id=1).token)
    task.goal_edit("a", check="false")
    with task._workspace.writing(task.id) as (tx, row), pytest.raises(LeaseLostError):
        attempts.complete(tx, row, attempts.require_open(tx, token), attempts.Output())
    assert ready(task) == ["a"]


def test_a_list_that_is_reported_as_text_is_said_to_be_kept(make, cli):
    task = make([{"id": "list"}, {"id": "each", "for_each": "list"}])
    for _ in range(2):
        assert "not kept" not in cli("done", task.id, "list", "--result", '["a", "b"]').out
    assert "not kept" in cli("done", task.id, "list", "--result", '["c"]').out


def test_plan_changes_show_with_their_author(make, cli):
    task = make(PLAN)
    task.goal_drop("said")
    inside = {"LTT_TASK_ID": task.id, "LTT_GOAL_ID": "ran"}
    cli("goal", "add", task.id, "Tidy up", env=inside)
    shown = cli("inbox").out
    assert "goal ran added 1: “Tidy up”" in shown and "you dropped 1: “said”" in shown
