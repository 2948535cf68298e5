"""The log of state changes."""

import logging
import os

import pytest

from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.resume import queue


@pytest.fixture
def logged(caplog, monkeypatch):
    """Gives the actions since the last call. An earlier command may have redirected the log."""
    logger = logging.getLogger("long_term_task.actions")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.INFO, logger.name)

    def take():
        found = [(each.action, each.ids) for each in caplog.records if hasattr(each, "action")]
        caplog.clear()
        return found

    return take


def test_work_is_logged_with_ids_and_without_the_users_text(make, logged):
    task = make([{"id": "a", "title": "private"}])
    task.fail("a", error="private")
    task.done("a", result="private")
    lines = logged()
    assert [action for action, _ in lines[:2]] == ["task_created", "cycle_opened"]
    assert [ids["outcome"] for name, ids in lines if name == "attempt_ended"] == ["failed", "done"]
    assert ("goal_completed", {"task": task.id, "cycle": 1, "goal": "a"}) in lines
    assert "private" not in str(lines)


def test_a_run_and_its_intent_are_logged(make, store, logged):
    task = make(["a"])
    logged()
    with catch_up.writing(store, task.id) as (tx, row):
        runs.request(tx, row, runs.RunRequest(task.id))
        run = runs.begin(tx, row, os.getpid(), None, 60)
        runs.end(tx, row, "cancelled")
    assert logged() == [
        ("intent_requested", {"task": task.id, "intent": "end"}),
        ("run_begun", {"task": task.id, "run": run.id, "flow_run": None}),
        ("run_ended", {"task": task.id, "run": run.id, "outcome": "cancelled"}),
        ("intent_withdrawn", {"task": task.id, "reason": "cancelled"}),
        ("run_cancelled", {"task": task.id, "cycle": 1, "goal": None}),
    ]


def test_deleting_and_queueing_are_logged(make, store, logged):
    task = make(["a"])
    logged()
    with catch_up.writing(store, task.id) as (tx, row):
        tasks.soft_delete(tx, row)
        tasks.restore(tx, row)
        tasks.erase(tx, row)
        queue.cancel(tx, queue.create(tx, queue.Work("title", "context")).id)
    assert [ids.get("state", action) for action, ids in logged()] == [
        *("task_deleted", "task_restored", "task_deleted", "task_erased"),
        *("queued", "cancelled"),
    ]


def test_slots_and_a_clock_that_is_set_back_are_logged(make, store, clock, logged):
    task = make(["a"], schedule="0 * * * *")
    clock.advance(2 * 3600)
    task.done("a")
    outcomes = [ids["outcome"] for action, ids in logged() if action == "slot_recorded"]
    assert outcomes == ["merged", "ran"]
    clock.advance(-3600)
    catch_up.catch_up_all(store)
    assert "clock_rewound" in dict(logged())


def test_a_change_that_is_rolled_back_logs_nothing(manager, make, store, logged):
    task = make(["a"])
    logged()
    with catch_up.writing(store, task.id) as (tx, row):
        tasks.pause(tx, row)
        tx.rollback()
    with pytest.raises(ZeroDivisionError), catch_up.writing(store, task.id) as (tx, row):
        tasks.pause(tx, row) / 0
    assert logged() == []
    manager.pause_task(task.id)
    assert [action for action, _ in logged()] == ["task_paused"]
