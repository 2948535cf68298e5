"""Spending that achieves nothing ends by itself."""

import os

import pytest

from long_term_task.ledger.db.models import RUN_BY_LTT
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import attempts, runs
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs.spec import GoalSpec
from tests.ledger.execution.turns import on_goal
from tests.ledger.helpers import ready, statuses
from tests.support import events_named

AGENT = {"id": "a", "agent": ["agent"], "retries": 0}


def slot(task, clock, *, fails, agent_runs=1):
    """An hour later, what the flow does in the ledger. False if the task was not run."""
    clock.advance(3600)
    with task._workspace.writing(task.id) as (tx, row):
        if not row.due_slot_at:
            return False
        runs.request(tx, row, runs.RunRequest(row.id, is_wake_up=True))
        run = runs.begin(tx, row, os.getpid(), None, 60)
        (goal,) = graph.ready(tx, row, RUN_BY_LTT)
        attempt = attempts.begin(tx, row, goal, run_id=run.id, agent_runs=agent_runs)
        if fails:
            attempts.fail(tx, row, attempt, "No such file.")
        else:
            attempts.complete(tx, row, attempt, attempts.Output())
        runs.end(tx, row, runs.outcome_if_over(tx, row))
    return True


def finish(task, goal_id, *titles):
    output = attempts.Output(goals=[GoalSpec(title) for title in titles])
    on_goal(task, goal_id, lambda *at: attempts.complete(*at[:2], attempts.begin(*at), output))


def put_off(task, seconds):
    def act(tx, row, goal):
        attempt = attempts.begin(tx, row, goal, agent_runs=1)
        attempts.defer(tx, row, attempt, tx.now + seconds, "requested")

    on_goal(task, "a", act)


def kinds(cli):
    return [each["kind"] for each in cli.json("inbox")["needs_you"]]


@pytest.mark.parametrize("settings", [{}, {"on_failure": "continue"}, {"unfinished": "restart"}])
def test_three_failed_slots_pause_the_task_until_the_owner_resumes_it(
    clock, make, cli, manager, settings
):
    task = make([AGENT], schedule="hourly", **settings)
    for _ in range(2):
        assert [slot(task, clock, fails=True) for _ in range(5)] == [True] * 3 + [False] * 2
        (need,) = cli.json("inbox")["needs_you"]
        assert (need["kind"], need["text"]) == ("failing", "No such file.")
        assert task.check()["needs_attention"]
        cli(*need["command"].split()[1:])
    assert [each["by"] for each in events_named(task, "task_paused")] == ["failing"] * 2


def test_a_success_in_between_or_a_failure_that_costs_nothing_pauses_nothing(clock, make):
    task = make([AGENT], schedule="hourly")
    assert all(slot(task, clock, fails=each) for each in [True, True, False] * 2)
    assert all(slot(task, clock, fails=True, agent_runs=None) for _ in range(5))


def test_a_goal_that_an_agent_adds_again_is_refused(make, cli):
    task = make([AGENT], agent=["agent"])
    finish(task, "a", "Keep going")
    finish(task, ready(task)[0], "keep  going.")
    assert task.is_completed and task.total_steps == 2
    assert "tried to add again “keep going.”, and was refused" in cli("inbox").out


@pytest.mark.parametrize("order", ["sequence", "free"])
@pytest.mark.parametrize("answer", ["yes", "No"])
def test_after_twenty_added_goals_the_owner_is_asked(make, cli, order, answer):
    task = make([AGENT], agent=["agent"], order=order)
    finish(task, "a", *(f"Step {n}" for n in range(23)))
    for _ in range(20):
        finish(task, ready(task)[0])
    assert ready(task) == [] and kinds(cli) == ["question"]
    with pytest.raises(InvalidInputError, match="yes or no"):
        task.answer("q1", "perhaps")
    task.answer("q1", answer)
    while ready(task):
        finish(task, ready(task)[0])
    assert task.is_completed and task.total_steps == (24 if answer == "yes" else 21)


def test_a_command_may_fan_out(make):
    task = make([{"id": "a", "run": "true"}], order="free")
    finish(task, "a", *(f"Step {n}" for n in range(23)))
    assert len(ready(task)) == 23


@pytest.mark.parametrize(("answer", "then"), [("yes", "todo"), ("no", "failed")])
def test_a_paid_goal_that_keeps_putting_itself_off_asks_the_owner(clock, make, cli, answer, then):
    task = make([AGENT])
    for _ in range(30):
        assert ready(task) == ["a"]
        put_off(task, 60)
        clock.advance(61)
    assert ready(task) == [] and kinds(cli) == ["question"]
    task.answer("q1", answer)
    assert statuses(task) == {"a": then}
    if answer == "yes":
        put_off(task, 60)
        assert kinds(cli) == []


def test_a_wait_of_over_a_week_needs_the_owner_and_its_slots_do_not_count_as_run(clock, make, cli):
    task = make([AGENT], schedule="hourly")
    put_off(task, 70 * 365 * 86_400)
    assert not any(slot(task, clock, fails=False) for _ in range(5))
    assert (task.describe()["slots"]["ran"], task.describe()["slots"]["merged"]) == (0, 5)
    assert kinds(cli) == ["put_off"] and cli("check", task.id, code=2)
    assert events_named(task, "goal_deferred")[0]["needs_owner"]
    with task._workspace.writing(task.id) as (tx, row):
        runs.request(tx, row, runs.RunRequest(row.id))
    assert ready(task) == ["a"]
