"""Runs: an executor's lease on a task. Only this module writes `Task.run_id`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, func, select, update

from long_term_task.ledger import events, machine, processes
from long_term_task.ledger.db.models import RUN_BY_LTT, Attempt, Goal, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import (
    AlreadyRunningError,
    LeaseLostError,
    PausedError,
    RefusedError,
)
from long_term_task.ledger.event_types import LastProgress
from long_term_task.ledger.execution import agents, attempts, places, runaway
from long_term_task.ledger.lifecycle import cycles, intent, slots, task_tree, tasks, waiting
from long_term_task.ledger.plans import graph
from long_term_task.ledger.times import iso_or_none

Stop = Literal["interrupted", "cancelled", "shutdown", "lost"]
"""Why a run ends early: Ctrl-C, Cancel in Prefect, the service stopping, or a dead starter."""

Outcome = Literal["completed", "stepped", "waiting", "paused", "failed", Stop]

LONGEST_WAIT_SECONDS = 30
GRACE_SECONDS = 10
"""How long a live executor on this machine has to renew, once it is seen to be overdue."""
_IN_GRACE = 0.0
"""The `lease_until` of such a run. A renewal overwrites it, whichever release makes that."""


@dataclass(frozen=True)
class RunRequest:
    """A request for work."""

    task_id: str
    step: bool = False
    after_cycle: int | None = None
    """If the task is in this cycle and has completed it, open the next."""
    is_wake_up: bool = False
    """It asks for nothing new: only what was asked for before is to be done."""
    failed: bool = False
    """First reopen what `on_failure: continue` passed over."""


def request(tx: Transaction, task: Task, asked: RunRequest) -> None:
    """Store the intent, and reset failed goals' retries. Refused if paused or running."""
    require_free(tx, task)
    _lose_subtasks(tx, task)
    if asked.is_wake_up:
        if task.due_slot_at:
            _reset_with_subtasks(tx, task)
        elif not task.intent:
            raise RefusedError(f"Nobody has asked for task {task.id} to be continued.")
        return
    if task.cycle == asked.after_cycle and cycles.can_open_next(tx, task):
        cycles.open_next(tx, task)
    if not task.is_complete:
        _reset_with_subtasks(tx, task)
        intent.request(tx, task, step=asked.step)
        for each in (task, *task_tree.unfinished_descendants(tx, task)):
            agents.try_at_once(tx, each)
            for goal in tx.scalars(graph.put_off_for_long(tx).filter_by(task_id=each.id)).all():
                goal.retry_at = goal.deferred_for = None


def _reset_with_subtasks(tx: Transaction, task: Task) -> None:
    """Reset the retries of the task and of its subtasks, and request the subtasks' work."""
    attempts.reset_retries(tx, task)
    for child in task_tree.unfinished_descendants(tx, task):
        attempts.reset_retries(tx, child)
        intent.request(tx, child)
        if not (child.run_id or child.paused_by):
            wait(tx, child)  # One that begins with an approval gets no run that could say so.


def require_free(tx: Transaction, task: Task) -> None:
    if task.paused_by:
        raise PausedError(f"Task {task.id} is paused. Run `ltt resume {task.id}` first.")
    if task.run_id is not None:
        pid = tx.get_one(Run, task.run_id).starter["pid"]
        raise AlreadyRunningError(
            f"Task {task.id} is already running (process {pid}). Follow it with "
            f"`ltt events {task.id} --follow`, or stop it with `ltt pause {task.id}`."
        )


def begin(
    tx: Transaction,
    task: Task,
    starter_pid: int,
    flow_run_id: str | None,
    lease: float,
    *,
    is_unattended: bool = False,
) -> Run:
    require_free(tx, task)
    run = Run(
        task_id=task.id,
        flow_run_id=flow_run_id,
        starter=processes.identify(starter_pid),
        executor=processes.identify(os.getpid()),
        started_at=tx.now,
        lease_until=tx.now + lease,
        renew_by=machine.awake_seconds() + lease,
        is_unattended=is_unattended,
    )
    tx.add(run)
    tx.flush()
    task.run_id = run.id
    if not is_unattended:
        places.leave_queue(task)
    tx.log("run_begun", task=task.id, run=run.id, flow_run=flow_run_id)
    cycles.set_orphaned(task, False)
    slots.record_ran(tx, task)
    if task.deployment is None and task.parent_id is None:
        tasks.note_deployment_change(tx)
    return run


def require_lease(tx: Transaction, run: Run) -> Task:
    """The run's task. Raises `LeaseLostError` if the run no longer holds the lease."""
    task = tx.get(Task, run.task_id)
    if task is None or task.run_id != run.id:
        raise LeaseLostError(
            f"This run no longer holds task {run.task_id}: its process was killed or silent "
            f"for too long, or the task is gone. `ltt status {run.task_id}` shows where it stands."
        )
    return task


def renew(tx: Transaction, run: Run, lease: float) -> None:
    task = require_lease(tx, run)
    row = tx.get_one(Run, run.id)
    row.lease_until, row.renew_by = tx.now + lease, machine.awake_seconds() + lease
    cycles.report_if_due(tx, task)


def may_start_goals(task: Task) -> bool:
    return bool(task.intent) and not (task.paused_by or task.deleted_at)


def is_worth_waiting_for(tx: Transaction, goal: Goal) -> bool:
    """A longer delay ends the run, so that it doesn't hold a worker for nothing."""
    return goal.status == "todo" and (goal.retry_at or 0) - tx.now <= LONGEST_WAIT_SECONDS


def outcome_if_over(tx: Transaction, task: Task) -> Outcome | None:
    """How a run with no goal in flight ends, or None if it has more to do."""
    if task.is_complete:
        return "completed"
    if task.paused_by or task.deleted_at:
        return "paused"
    if not task.intent:
        return "failed" if task.failed_goals else "stepped"
    if graph.ready(tx, task, RUN_BY_LTT, limit=1) or runnable_subtasks(tx, task):
        return None
    if (delayed := graph.delayed(tx, task)) and is_worth_waiting_for(tx, delayed):
        return None
    return "failed" if task.failed_goals or task_tree.failure_below(tx, task) else "waiting"


def end(tx: Transaction, task: Task, outcome: Outcome) -> None:
    """Release the task. After a pause, a wait or a shutdown, the request for work stands."""
    if outcome == "lost":
        _end_as_lost(tx, task)
        return
    for attempt in _attempts_of_run(tx, task):
        attempts.stop(tx, task, attempt)
    run = _close(tx, task, outcome)
    if outcome == "failed" and not task.failed_goals:
        task.last_error = task_tree.failure_below(tx, task)
    if outcome == "cancelled" or (outcome == "failed" and not graph.delayed(tx, task)):
        intent.withdraw(tx, task, outcome)
    if outcome == "cancelled":
        events.emit(tx, task, run_cancelled={"flow_run_id": run.flow_run_id, "slot": None})
        for child in task_tree.unfinished_descendants(tx, task):
            intent.withdraw(tx, child, outcome)
    if outcome == "interrupted" and not task.is_complete:
        tasks.pause(tx, task, by="interrupt")
    if outcome in ("failed", "completed"):
        pause_if_failing(tx, task)
    waiting.hand_over(tx, task)


def stop_goals(tx: Transaction, task: Task) -> None:
    """Also its subtasks'. Their executors see that, and end the commands."""
    for each in (task, *task_tree.unfinished_descendants(tx, task)):
        for attempt in _attempts_of_run(tx, each):
            attempts.stop(tx, each, attempt)


def pause_if_failing(tx: Transaction, task: Task) -> None:
    if not task.paused_by and runaway.has_failed_too_often(tx, task):
        tasks.pause(tx, task, by="failing")


def cancel_unstarted(tx: Transaction, task: Task, flow_run_id: str, cancelled_at: float) -> None:
    """A continuation was cancelled before it began. That counts once, unless overtaken by work."""
    since = (Run.flow_run_id == flow_run_id) | (Run.started_at > cancelled_at)
    is_old = tx.scalar(select(Run.id).where(Run.task_id == task.id, since).limit(1))
    if is_old or task.run_id or task.paused_by or (task.due_slot_at or 0) > cancelled_at:
        return
    slots.cancel_due(tx, task)
    begin(tx, task, os.getpid(), flow_run_id, 0)
    end(tx, task, "cancelled")


def leave_in_prefect(tx: Transaction, flow_run_id: str) -> None:
    """The run has ended here, but Prefect doesn't show that yet."""
    tx.execute(update(Run).filter_by(flow_run_id=flow_run_id).values(left_in_prefect=True))


def wait(tx: Transaction, task: Task) -> None:
    """There is nothing that ltt can run now: record that, and tell whoever is awaited."""
    waiting.hand_over(tx, task)
    if task.due_slot_at and waiting.awaited(tx, task):
        slots.record_ran(tx, task)
    cycles.announce_ready(tx, task)


def stalled(tx: Transaction, *only: ColumnElement[bool]) -> list[Task]:
    """The tasks that need a run. A subtask doesn't while its parent has one to start it."""
    found = _unattended(tx, *only)
    return [task for task in found if not _has_running_parent(tx, task)]


def runnable_subtasks(tx: Transaction, task: Task) -> list[Task]:
    """The subtasks for this task's run to start, including those below one that has no run."""
    without_run, below = [], task_tree.unfinished(tx, task)
    while below:
        if (child := below.pop()).run_id is None:
            without_run.append(child.id)
            below += task_tree.unfinished(tx, child)
    found = _unattended(tx, Task.id.in_(without_run)) if without_run else []
    return sorted(found, key=lambda child: child.created_at)


def _has_running_parent(tx: Transaction, task: Task) -> bool:
    return any(above.run_id is not None for above in task_tree.waiting_ancestors(tx, task))


def _unattended(tx: Transaction, *only: ColumnElement[bool]) -> list[Task]:
    """Work on them was asked for, ltt could do it now, and nobody is running them."""
    has_work = (
        select(Goal.key)
        .filter_by(task_id=Task.id, status="todo", blockers=0, open_children=0, question=None)
        .where(Goal.kind.in_(RUN_BY_LTT), func.coalesce(Goal.retry_at, 0) <= tx.now)
        .exists()
    )
    query = select(Task).filter_by(run_id=None, paused_by=None, deleted_at=None)
    asked = Task.intent.is_not(None) & has_work
    return list(tx.scalars(query.where(Task.due_slot_at.is_not(None) | asked, *only)))


def held_by(tx: Transaction, executors: list[processes.Identity]) -> list[Run]:
    current = tx.scalars(select(Run).join(Task, Task.run_id == Run.id))
    return [run for run in current if any(processes.is_same(e, run.executor) for e in executors)]


def shut_down(tx: Transaction, executors: list[processes.Identity]) -> None:
    """End the runs of executors that were killed on purpose, so that they spend no retry."""
    for run in held_by(tx, executors):
        end(tx, tx.get_one(Task, run.task_id), "shutdown")
        run.left_in_prefect = True


def is_lost(tx: Transaction, task: Task) -> bool:
    """Whether the executor is dead or overdue. On this machine, only time awake counts."""
    if task.run_id is None:
        return False
    run = tx.get_one(Run, task.run_id)
    if _has_died(run):
        return True
    if processes.is_here(run.executor):
        return (run.renew_by or 0) < machine.awake_seconds()
    return run.lease_until < tx.now


def lose(tx: Transaction, task: Task) -> None:
    """End a run that `is_lost`, unless its executor lives here and has had no grace period yet.

    It may just have been continued along with this process, as in a virtual machine that was
    paused, where the monotonic clock runs on.
    """
    run = tx.get_one(Run, task.run_id)
    if run.lease_until == _IN_GRACE or _has_died(run) or not processes.is_here(run.executor):
        _end_as_lost(tx, task)
    else:
        run.lease_until, run.renew_by = _IN_GRACE, machine.awake_seconds() + GRACE_SECONDS
        tx.log("run_overdue", task=task.id, run=run.id)


def _has_died(run: Run) -> bool:
    return processes.is_dead(run.starter) or processes.is_dead(run.executor)


def _end_as_lost(tx: Transaction, task: Task) -> None:
    """Its handlers are killed before their goals can be retried."""
    abandoned = _attempts_of_run(tx, task)
    for attempt in abandoned:
        if attempt.process_group:
            processes.end_group(attempt.process_group, task.id)
    _close(tx, task, "lost")
    if not task.is_complete:
        orphan(tx, task, abandoned, "The executor was lost while it ran this goal.")
    _lose_subtasks(tx, task)


def _lose_subtasks(tx: Transaction, task: Task) -> None:
    """Subflows die with their parent's process, and nothing else may ever read their tasks."""
    for child in task_tree.unfinished(tx, task):
        if is_lost(tx, child):
            lose(tx, child)
        else:
            _lose_subtasks(tx, child)


def orphan(tx: Transaction, task: Task, abandoned: list[Attempt], error: str) -> None:
    """An abandoned attempt counts as failed, so a goal that kills its executor can't loop."""
    cycles.set_orphaned(task, True)
    last: LastProgress = {
        "current_step": task.current_step,
        "total_steps": task.total_steps,
        "percent": round(task.percent, 1),
        "at": iso_or_none(cycles.current(tx, task).progress_at),
    }
    goal_ids = [attempt.goal_id for attempt in abandoned]
    events.emit(tx, task, executor_orphaned={"last_progress": last, "goal_ids": goal_ids})
    for attempt in abandoned:
        attempts.fail(tx, task, attempt, error, "lost")


def _attempts_of_run(tx: Transaction, task: Task) -> list[Attempt]:
    return [each for each in attempts.open_attempts(tx, task) if each.run_id is not None]


def _close(tx: Transaction, task: Task, outcome: Outcome) -> Run:
    run = tx.get_one(Run, task.run_id)
    run.ended_at, run.outcome = tx.now, outcome
    run.left_in_prefect = outcome == "lost" and run.flow_run_id is not None
    task.run_id = None
    tx.log("run_ended", task=task.id, run=run.id, outcome=outcome)
    places.leave_queue(task)
    return run
