"""The rules for subtasks, which need no Prefect."""

import os

import pytest

from long_term_task import LongTermTaskError
from long_term_task.ledger.execution import attempts, runs
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.plans import graph
from tests.ledger.execution.turns import prompt_of
from tests.support import events_named


@pytest.fixture
def fan_out(manager, store):
    """As a run would: the task's next goal makes subtasks, and hands in the result "split"."""

    def fan_out(task, *goals, step=False):
        with catch_up.writing(store, task.id) as (tx, row):
            runs.request(tx, row, runs.RunRequest(task.id, step))
            token = attempts.begin(tx, row, graph.current(tx, row)).token
        children = [manager.create_subtask(task.id, goal) for goal in goals]
        with catch_up.writing(store, task.id) as (tx, row):
            attempts.complete(tx, row, attempts.require_open(tx, token), attempts.Output("split"))
        return children

    return fan_out


def fail_for_good(task):
    while not task.is_failed:
        task.fail(error="no disk")


def test_a_goal_waits_for_its_subtasks_and_the_last_one_announces_it(make, manager):
    parent = make(["Merge", "Send"])
    first, second = (manager.create_subtask(parent.id, title) for title in "AB")
    assert parent.state["subtasks"] == [first.id, second.id]
    first.done(result=1)
    assert parent.state["waiting_for"] == "subtasks" and parent.next() == []
    with pytest.raises(LongTermTaskError, match="waits for its subtasks"):
        parent.done("Merge")
    second.done(result=2)
    assert len(events_named(parent, "subtask_completed")) == 2
    assert [each["title"] for each in events_named(parent, "goal_ready")] == ["Merge"]
    assert [each["result"] for each in parent.describe()["subtasks"]] == [1, 2]


def test_exec_on_a_callers_parent_reports_only_the_current_goal_after_the_subtasks(make, manager):
    parent = make(["One", "Two", "Three"])
    child = manager.create_subtask(parent.id, "A")
    assert parent.run()["outcome"] == "waiting" and not child.is_completed
    assert child.run()["status"] == "completed" and parent.current_step == 0
    assert parent.run()["current_step"] == 1


def test_a_goal_keeps_its_result_and_is_done_when_its_subtasks_are(make, fan_out):
    parent = make(["Split"])
    (child,) = fan_out(parent, "A")
    (grandchild,) = fan_out(child, "B")
    assert parent.current_step == 0
    grandchild.done()
    assert parent.is_completed and parent.describe()["goals"][0]["result"] == "split"
    assert len(events_named(parent, "goal_completed")) == 1


def test_a_subtask_that_begins_with_an_approval_asks_for_it_once(make, manager, fan_out):
    parent, approval = make(["Split"]), {"title": "Agree", "approval": True}
    (made_in_a_run,) = fan_out(parent, approval)
    assert events_named(made_in_a_run, "goal_ready")
    idle = make(["Merge"], name="idle")
    made_before = manager.create_subtask(idle.id, approval)
    for task, child in ((parent, made_in_a_run), (idle, made_before)):
        assert task.run()["outcome"] == "waiting"
        assert len(events_named(child, "goal_ready")) == 1


def test_a_step_ends_with_the_goal_that_made_the_subtasks(make, fan_out, store):
    parent = make(["Split", {"title": "Merge", "run": "true"}])
    fan_out(parent, "A", step=True)[0].done()
    with store.read() as tx:
        assert parent.current_step == 1 and runs.stalled(tx) == []


@pytest.mark.parametrize(("outcome", "continues"), [("waiting", True), ("cancelled", False)])
def test_the_last_subtask_does_not_undo_a_cancel(make, fan_out, store, outcome, continues):
    parent = make(["Split", {"title": "Merge", "run": "true"}])
    (child,) = fan_out(parent, "A")
    with catch_up.writing(store, parent.id) as (tx, row):
        runs.begin(tx, row, os.getpid(), None, 60)
        runs.end(tx, row, outcome)
    child.done()
    with store.read() as tx:
        assert parent.current_step == 1 and bool(runs.stalled(tx)) == continues


def test_a_failure_reaches_the_top_and_outlasts_a_siblings_success(make, fan_out):
    parent = make(["Split"])
    child, sibling = fan_out(parent, "A", "B")
    (grandchild,) = fan_out(child, "C")
    fail_for_good(grandchild)
    sibling.done()
    assert [e["subtask_id"] for e in events_named(parent, "subtask_failed")] == [grandchild.id]
    assert "no disk" in parent.state["last_error"] and parent.check()["needs_attention"]


def test_deleting_the_last_open_subtask_ends_the_wait(make, manager, fan_out):
    parent = make(["Split", "Merge"])
    (child,) = fan_out(parent, "A")
    fail_for_good(child)
    manager.delete_task(child.id)
    assert [each["title"] for each in events_named(parent, "goal_completed")] == ["Split"]
    assert [each["title"] for each in events_named(parent, "goal_ready")] == ["Merge"]
    assert parent.state["last_error"] is None and not parent.check()["needs_attention"]


def test_the_subtasks_of_a_dropped_goal_are_not_run(make, fan_out, store):
    parent = make(["Split", "Merge"])
    fan_out(parent, {"title": "A", "run": "true"})
    parent.goal_drop("Split")
    assert parent.run()["ran"] is False
    with store.read() as tx:
        assert runs.stalled(tx) == []


def test_pause_reaches_all_levels_and_resume_respects_a_childs_own_pause(make, manager, fan_out):
    parent = make(["Split"])
    child, held = fan_out(parent, "A", "B")
    (grandchild,) = fan_out(child, "C")
    manager.pause_task(held.id)
    manager.pause_task(parent.id)
    late = manager.create_subtask(parent.id, "D")
    assert {each.status for each in (child, grandchild, late)} == {"paused"}
    manager.resume_task(parent.id)
    assert [each.id for each in manager.list_tasks("paused")] == [held.id]


def test_restore_brings_back_what_was_deleted_along_and_completes_nothing(make, manager, fan_out):
    parent = make(["Split"])
    finished, unfinished, unwanted = fan_out(parent, "A", "B", "C")
    finished.done()
    manager.delete_task(unwanted.id)
    manager.delete_task(parent.id)
    assert manager.list_tasks() == []
    manager.restore_task(parent.id)
    assert parent.state["subtasks"] == [finished.id, unfinished.id]
    assert not events_named(parent, "task_completed")
    unfinished.done()
    assert parent.is_completed


def test_a_hard_delete_erases_all_levels_and_their_folders(make, manager, fan_out):
    parent = make(["Split"])
    (child,) = fan_out(parent, "A")
    (grandchild,) = fan_out(child, "B")
    folder = grandchild.task_dir
    manager.delete_task(parent.id, soft=False)
    assert not folder.exists()
    assert not any(manager.restore_task(each.id) for each in (parent, child, grandchild))


def test_a_new_cycle_leaves_the_old_subtasks_behind(make, fan_out, clock):
    parent = make(["Split"], schedule="hourly")
    fan_out(parent, "A")[0].done()
    clock.advance(3600)
    status = parent.describe()
    assert (status["cycle"], status["subtasks"], status["current_step"]) == (2, [], 0)
    assert parent.next()[0]["title"] == "Split"


def test_a_retried_goal_gets_the_same_subtasks_back(make, manager, clock):
    parent = make(["Split"])
    goals = [{"title": "Fetch", "run": f"echo {number}"} for number in (1, 2)]
    (claimed,) = parent.next(claim=True)
    first = manager.create_subtask(parent.id, goals[0])
    first.done("Fetch")
    parent.fail(error="crashed half-way", claim=claimed["claim"])
    clock.advance(1)
    parent.next(claim=True)
    again = [manager.create_subtask(parent.id, goal).id for goal in goals]
    assert again[0] == first.id != again[1]


def test_not_now_does_not_wait_for_subtasks_that_have_just_finished(make, manager, store, clock):
    parent = make(["Split"])
    (claimed,) = parent.next(claim=True)
    clock.advance(1)
    manager.create_subtask(parent.id, "A").done()
    with catch_up.writing(store, parent.id) as (tx, row):
        attempts.defer(
            tx, row, attempts.require_open(tx, claimed["claim"]), tx.now + 3600, "requested"
        )
    assert [each["title"] for each in parent.next()] == ["Split"]


def test_subtasks_are_refused_when_nothing_could_wait_or_they_nest_too_deep(make, manager):
    parent = task = make(["Only"])
    with pytest.raises(LongTermTaskError, match="schedule"):
        manager.create_task("n", ["A"], schedule="daily", metadata={"parent_id": parent.id})
    for _ in range(10):
        task = manager.create_subtask(task.id, "Deeper")
    with pytest.raises(LongTermTaskError, match="nesting"):
        manager.create_subtask(task.id, "Deeper")
    task.done()
    with pytest.raises(LongTermTaskError, match="is complete"):
        manager.create_subtask(task.id, "Late")


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_an_agents_prompt_has_the_subtasks_results_within_bounds(make, fan_out, store, lang):
    parent = make(["Split", "Merge"], lang=lang)
    for number, child in enumerate(fan_out(parent, *"ABCD")):
        child.done(result=f"answer {number} " + "x" * 50_000)
    with catch_up.reading(store, parent.id) as (tx, row):
        goal_id = graph.current(tx, row).id
    text = prompt_of(parent, goal_id)
    assert all(f"answer {number}" in text for number in range(4)) and len(text) < 45_000


def test_a_parent_has_not_stalled_while_a_subtask_below_it_makes_progress(make, fan_out, clock):
    parent = make(["Split"])
    (child,) = fan_out(parent, "A")
    first, _ = fan_out(child, "B", "C")
    clock.advance(20 * 3600)
    first.done()
    clock.advance(20 * 3600)
    assert parent.check()["issues"] == []
    clock.advance(5 * 3600)
    assert parent.check()["issues"] == ["There has been no progress for 1d1h."]


def test_a_parent_is_pruned_by_when_its_last_subtask_completed_it(make, manager, fan_out, clock):
    parent = make(["Split"])
    (child,) = fan_out(parent, "A")
    clock.advance(8 * 86_400)
    child.done()
    assert manager.prune() == []
    clock.advance(8 * 86_400)
    assert {each["id"] for each in manager.prune()} == {parent.id, child.id}


def test_an_approval_in_a_subtask_made_during_a_pause_is_asked_for_on_resume(make, manager, store):
    parent = make(["Split"])
    with catch_up.writing(store, parent.id) as (tx, row):
        runs.request(tx, row, runs.RunRequest(parent.id))
    manager.pause_task(parent.id)
    child = manager.create_subtask(parent.id, {"title": "Agree", "approval": True})
    assert not events_named(child, "goal_ready")
    manager.resume_task(parent.id)
    assert len(events_named(child, "goal_ready")) == 1
    assert child.state["waiting_for"] == "approval"


def test_an_interrupt_does_not_let_the_parent_lift_a_childs_own_pause(
    make, manager, fan_out, store
):
    parent = make(["Split"])
    (child,) = fan_out(parent, "A")
    manager.pause_task(child.id)
    for task in (child, parent):
        with catch_up.writing(store, task.id) as (tx, row):
            tasks.pause(tx, row, by="interrupt")
    manager.resume_task(parent.id)
    assert child.status == "paused"
