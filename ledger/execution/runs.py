"""An executor's hold on a task: taking it, keeping it, ending it and losing it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, func, select

from long_term_task.ledger import events, processes
from long_term_task.ledger.db.models import DONE_BY_OTHERS, RUN_BY_LTT, Attempt, Goal, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import (
    AlreadyRunningError,
    LeaseLostError,
    PausedError,
    RefusedError,
)
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.lifecycle import cycles, task_tree, tasks
from long_term_task.ledger.plans import graph
from long_term_task.ledger.times import iso_or_none

Stop = Literal["interrupted", "cancelled", "shutdown", "lost"]
"""Why a run ends early: Ctrl-C, Cancel in Prefect, the service stopping, or a dead starter."""

Outcome = Literal["completed", "stepped", "waiting", "paused", "failed", Stop]

LONGEST_WAIT_SECONDS = 30


@dataclass(frozen=True)
class RunRequest:
    """A request for work."""

    task_id: str
    step: bool = False
    after_cycle: int | None = None
    """If the task is in this cycle and has completed it, open the next."""
    is_wake_up: bool = False
    """It asks for nothing new: only what was asked for before is to be done."""


def request(tx: Transaction, task: Task, order: RunRequest) -> None:
    """Someone asks for work, which also gives a failed task a fresh budget."""
    require_free(tx, task)
    _lose_subtasks(tx, task)
    if order.is_wake_up:
        if task.due_slot_at:
            _refill(tx, task)
        elif not task.intent:
            raise RefusedError(f"Nobody has asked for task {task.id} to be continued.")
        return
    if task.cycle == order.after_cycle and cycles.can_be_left(tx, task):
        cycles.open_next(tx, task)
    if not task.is_complete:
        _refill(tx, task)
        task.intent = "step" if order.step else "end"


def _refill(tx: Transaction, task: Task) -> None:
    """Asking for a task asks for its subtasks too."""
    attempts.refill_retries(tx, task)
    for child in task_tree.unfinished_descendants(tx, task):
        attempts.refill_retries(tx, child)
        child.intent = "end"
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
    tx: Transaction, task: Task, starter_pid: int, flow_run_id: str | None, lease: float
) -> Run:
    require_free(tx, task)
    run = Run(
        task_id=task.id,
        flow_run_id=flow_run_id,
        starter=processes.identify(starter_pid),
        executor=processes.identify(os.getpid()),
        started_at=tx.now,
        lease_until=tx.now + lease,
    )
    tx.add(run)
    tx.flush()
    task.run_id, task.orphaned = run.id, False
    cycles.note_slot_ran(tx, task)
    if task.deployment is None and task.parent_id is None:
        tasks.note_deployment_change(tx)
    return run


def held(tx: Transaction, run: Run) -> Task:
    """The fence: the run's task, as long as the run still holds it."""
    task = tx.get(Task, run.task_id)
    if task is None or task.run_id != run.id:
        raise LeaseLostError(
            f"This run no longer holds task {run.task_id}: its process was killed or silent "
            f"for too long, or the task is gone. `ltt status {run.task_id}` shows where it stands."
        )
    return task


def renew(tx: Transaction, run: Run, lease: float) -> None:
    task = held(tx, run)
    tx.get_one(Run, run.id).lease_until = tx.now + lease
    cycles.report_if_due(tx, task)


def may_start_goals(task: Task) -> bool:
    return bool(task.intent) and not (task.paused_by or task.deleted_at or task.failed_goals)


def is_worth_waiting_for(tx: Transaction, goal: Goal) -> bool:
    """A longer delay ends the run, so that it doesn't hold a worker for nothing."""
    return goal.status == "todo" and (goal.retry_at or 0) - tx.now <= LONGEST_WAIT_SECONDS


def outcome_if_over(tx: Transaction, task: Task) -> Outcome | None:
    """How a run with no goal in flight ends, or None if it has more to do."""
    if task.is_complete:
        return "completed"
    if task.paused_by or task.deleted_at:
        return "paused"
    if task.failed_goals:
        return "failed"
    if not task.intent:
        return "stepped"
    if graph.ready(tx, task, RUN_BY_LTT, limit=1) or runnable_subtasks(tx, task):
        return None
    if task_tree.failure_below(tx, task):
        return "failed"
    delayed = graph.delayed(tx, task)
    return None if delayed and is_worth_waiting_for(tx, delayed) else "waiting"


def end(tx: Transaction, task: Task, outcome: Outcome) -> None:
    """Release the task. After a pause, a wait or a shutdown, the request for work stands."""
    if outcome == "lost":
        lose(tx, task)
        return
    for attempt in _attempts_of_run(tx, task):
        attempts.stop(tx, task, attempt)
    _close(tx, task, outcome)
    if outcome == "failed" and not task.failed_goals:
        task.last_error = task_tree.failure_below(tx, task)
    if outcome in ("cancelled", "failed"):
        task.intent = None
    if outcome == "cancelled":
        for child in task_tree.unfinished_descendants(tx, task):
            child.intent = None
    if outcome == "interrupted" and not task.is_complete:
        tasks.pause(tx, task, by="interrupt")
    cycles.note_waiting(tx, task)


def wait(tx: Transaction, task: Task) -> None:
    """There is nothing that ltt can run now: record that, and tell whoever is awaited."""
    cycles.note_waiting(tx, task)
    if task.waiting_for:
        cycles.note_slot_ran(tx, task)
    cycles.announce(tx, task, graph.ready(tx, task, DONE_BY_OTHERS, limit=100))


def stalled(tx: Transaction, *only: ColumnElement[bool]) -> list[Task]:
    """The tasks that need a run. A subtask doesn't while its parent has one to start it."""
    found = _unattended(tx, *only)
    return [task for task in found if not _has_running_parent(tx, task)]


def runnable_subtasks(tx: Transaction, task: Task) -> list[Task]:
    """Those that this task's run is to start. Below one that has no run, it starts theirs too."""
    waiting, below = [], task_tree.unfinished(tx, task)
    while below:
        if (child := below.pop()).run_id is None:
            waiting.append(child.id)
            below += task_tree.unfinished(tx, child)
    found = _unattended(tx, Task.id.in_(waiting)) if waiting else []
    return sorted(found, key=lambda child: child.created_at)


def _has_running_parent(tx: Transaction, task: Task) -> bool:
    return any(above.run_id is not None for above in task_tree.waiting_ancestors(tx, task))


def _unattended(tx: Transaction, *only: ColumnElement[bool]) -> list[Task]:
    """Work on them was asked for, ltt could do it now, and nobody is running them."""
    has_work = (
        select(Goal.key)
        .filter_by(task_id=Task.id, status="todo", blockers=0, open_children=0)
        .where(Goal.kind.in_(RUN_BY_LTT), func.coalesce(Goal.retry_at, 0) <= tx.now)
        .exists()
    )
    query = select(Task).filter_by(run_id=None, paused_by=None, deleted_at=None)
    asked = Task.intent.is_not(None) & (Task.failed_goals == 0) & has_work
    return list(tx.scalars(query.where(Task.due_slot_at.is_not(None) | asked, *only)))


def held_by(tx: Transaction, executors: list[processes.Identity]) -> list[Run]:
    current = tx.scalars(select(Run).join(Task, Task.run_id == Run.id))
    return [run for run in current if run.executor in executors]


def shut_down(tx: Transaction, executors: list[processes.Identity]) -> None:
    """End the runs of executors that were killed on purpose, so that they spend no retry."""
    for run in held_by(tx, executors):
        end(tx, tx.get_one(Task, run.task_id), "shutdown")
        run.left_in_prefect = True


def is_lost(tx: Transaction, task: Task) -> bool:
    if task.run_id is None:
        return False
    run = tx.get_one(Run, task.run_id)
    return run.lease_until < tx.now or any(map(processes.is_dead, (run.starter, run.executor)))


def lose(tx: Transaction, task: Task) -> None:
    """The executor is gone. Its handlers die before anyone can claim their goals again."""
    abandoned = _attempts_of_run(tx, task)
    for attempt in abandoned:
        if attempt.process_group:
            processes.end_group(attempt.process_group, task.id)
    _close(tx, task, "lost")
    if not task.is_complete:
        orphan(tx, task, abandoned, "The executor was lost while it ran this goal.")
    _lose_subtasks(tx, task)


def _lose_subtasks(tx: Transaction, task: Task) -> None:
    """Subflows die with their parent's process, and nobody may ever look at them by name."""
    for child in task_tree.unfinished(tx, task):
        if is_lost(tx, child):
            lose(tx, child)
        else:
            _lose_subtasks(tx, child)


def orphan(tx: Transaction, task: Task, abandoned: list[Attempt], error: str) -> None:
    """An abandoned attempt counts as failed, so a goal that kills its executor can't loop."""
    task.orphaned = True
    last_progress = {
        "current_step": task.current_step,
        "total_steps": task.total_steps,
        "percent": round(task.percent, 1),
        "at": iso_or_none(cycles.current(tx, task).progress_at),
    }
    goal_ids = [attempt.goal_id for attempt in abandoned]
    events.emit(tx, task, "executor_orphaned", last_progress=last_progress, goal_ids=goal_ids)
    for attempt in abandoned:
        attempts.fail(tx, task, attempt, error, "lost")


def _attempts_of_run(tx: Transaction, task: Task) -> list[Attempt]:
    return [each for each in attempts.open_attempts(tx, task) if each.run_id is not None]


def _close(tx: Transaction, task: Task, outcome: Outcome) -> None:
    run = tx.get_one(Run, task.run_id)
    run.ended_at, run.outcome = tx.now, outcome
    run.left_in_prefect = outcome == "lost" and run.flow_run_id is not None
    task.run_id = None
