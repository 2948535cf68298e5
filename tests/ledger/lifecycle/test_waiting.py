"""When a task is `waiting`, and when it is only `idle`."""

from long_term_task.ledger.execution import attempts, runs
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.plans import graph

APPROVAL = {"id": "ok", "approval": True}


def state(task):
    return task.status, task.state["waiting_for"]


def test_a_fresh_task_is_idle_even_if_it_begins_with_an_approval(make):
    assert state(make([APPROVAL, {"id": "a"}])) == ("idle", None)


def test_a_task_waits_for_the_caller_from_the_hand_over_until_their_report(manager, make):
    task = make([{"id": "a"}, APPROVAL, {"id": "b"}, {"id": "c"}])
    task.done("a")
    assert state(task) == ("waiting", "approval")
    task.approve("ok")
    manager.pause_task(task.id)
    manager.resume_task(task.id)
    assert state(task) == ("waiting", "caller")
    task.done("b")
    assert state(task) == ("idle", None)


def test_a_wait_for_a_retry_outlasts_its_time_and_unrelated_changes(manager, make, store, clock):
    task = make([{"id": "a", "run": "true"}])
    with catch_up.writing(store, task.id) as (tx, row):
        attempt = attempts.begin(tx, row, graph.find(tx, row, "a"))
        attempts.defer(tx, row, attempt, tx.now + 600, "requested")
        runs.wait(tx, row)
    clock.advance(3600)
    manager.pause_task(task.id)
    manager.resume_task(task.id)
    assert state(task) == ("waiting", "retry")


def test_a_restored_parent_waits_for_its_subtask_again(make, manager):
    parent = make(["Split"])
    manager.create_subtask(parent.id, "Part")
    manager.delete_task(parent.id)
    manager.restore_task(parent.id)
    assert (parent.status, parent.state["waiting_for"]) == ("waiting", "subtasks")
