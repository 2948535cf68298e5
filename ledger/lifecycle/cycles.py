"""Passes through a plan, and the events that mark their progress."""

from __future__ import annotations

from typing import Any

from sqlalchemy import delete, func, select, update

from long_term_task.ledger import events
from long_term_task.ledger.db.models import (
    DONE_BY_OTHERS,
    RUN_BY_LTT,
    SETTLED,
    Attempt,
    Cycle,
    Goal,
    Run,
    Slot,
    Task,
)
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.knowledge import briefs
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.resume import queue
from long_term_task.ledger.times import parse_duration


def current(tx: Transaction, task: Task) -> Cycle:
    # The session holds rows only weakly, and would read this one again for each question.
    cycle = tx.info["cycle"] = tx.get_one(Cycle, (task.id, task.cycle))
    return cycle


def open_first(tx: Transaction, task: Task) -> None:
    task.cycle = 1
    tx.add(Cycle(task_id=task.id, number=1, opened_at=tx.now))


def can_be_left(tx: Transaction, task: Task) -> bool:
    """The cycle is complete, or it was and has since been given goals that nobody has begun."""
    return task.is_complete or (not task.is_running and has_ended(tx, task))


def has_ended(tx: Transaction, task: Task) -> bool:
    """The cycle was completed, and no goal has been tried since."""
    completed_at = current(tx, task).completed_at
    return completed_at is not None and (task.last_end or 0) <= completed_at


def open_next(tx: Transaction, task: Task) -> None:
    """Start the plan over. The caller has made sure that no attempt is open."""
    for left_behind in task_tree.unfinished_descendants(tx, task):
        left_behind.intent = None
    tx.execute(delete(Goal).filter_by(task_id=task.id, origin="cycle"))
    tx.execute(
        update(Goal)
        .where(Goal.task_id == task.id, Goal.status != "dropped")
        .values(
            status="todo",
            previous_json=func.coalesce(Goal.result_json, Goal.previous_json),
            result_json=None,
            handed_in=False,
            announced=False,
            attempts=0,
            failures=0,
            retry_at=None,
            last_error=None,
        )
        .execution_options(synchronize_session="fetch")
    )
    task.cycle += 1
    graph.link(tx, task, graph.all_goals(tx, task))
    task.retry_count, task.orphaned = 0, False
    task.last_error = task.waiting_for = task.report_due_at = None
    tx.add(Cycle(task_id=task.id, number=task.cycle, opened_at=tx.now))
    recount_parent(tx, task)


def note_slot_ran(tx: Transaction, task: Task) -> None:
    """Whoever takes the task up while a slot is due has run that slot."""
    if task.due_slot_at is not None:
        tx.add(Slot(task_id=task.id, due_at=task.due_slot_at, outcome="ran", cycle=task.cycle))
        task.due_slot_at = None


def note_work(tx: Transaction, task: Task) -> None:
    """Someone is working on the task."""
    note_slot_ran(tx, task)
    cycle = current(tx, task)
    if cycle.started_at is None:
        cycle.started_at = cycle.progress_at = tx.now
        events.emit(tx, task, "task_started", total_steps=task.total_steps)
    task.orphaned, task.waiting_for = False, None
    task.report_due_at = task.report_due_at or tx.now + parse_duration(task.spec.report_every)


def note_progress(tx: Transaction, task: Task) -> None:
    """Goals were finished, added or dropped: send what that has brought about."""
    cycle = current(tx, task)
    cycle.progress_at = tx.now
    for milestone in task.spec.milestones:
        if cycle.milestone < milestone <= task.percent:
            cycle.milestone = milestone
            events.emit(
                tx,
                task,
                "progress_milestone",
                milestone_percent=milestone,
                current_percent=round(task.percent, 1),
                current_step=task.current_step,
            )
    if not task.is_complete:
        return
    task.is_failing = False
    task.intent = task.report_due_at = task.waiting_for = None
    # A goal added to a completed cycle makes it end twice; the event is still sent once.
    first_time, cycle.completed_at = cycle.completed_at is None, tx.now
    queue.finish_with_task(tx, task)
    if task.findings_clock:
        briefs.publish(tx, task)
    if first_time:
        events.emit(
            tx,
            task,
            "task_completed",
            elapsed_seconds=elapsed_seconds(tx, task),
            total_steps=task.total_steps,
            completed_steps=task.current_step,
        )
    recount_parent(tx, task, has_finished=True)


def recount_parent(tx: Transaction, task: Task, *, has_finished: bool = False) -> None:
    """A subtask has finished, come or gone. The last of a goal's to finish continues the parent."""
    if (parent := task_tree.waiting_parent(tx, task)) is None:
        return
    if has_finished:
        events.emit(tx, parent, "subtask_completed", subtask_id=task.id, subtask_name=task.name)
    goal = tx.get(Goal, task.parent_goal_key) if task.parent_goal_key else None
    was_open = goal is not None and goal.status not in SETTLED
    was_waiting = goal is not None and goal.open_children > 0
    graph.link(tx, parent, graph.all_goals(tx, parent))
    for above in task_tree.waiting_ancestors(tx, task):
        if not above.retry_count:
            above.last_error = task_tree.failure_below(tx, above)
    if goal and was_open and (has_finished or (was_waiting and not goal.open_children)):
        if has_finished:
            note_work(tx, parent)
        if goal.status == "done":
            note_goal_done(tx, parent, goal, None)
        if not goal.open_children:
            _continue_after_subtasks(tx, parent, goal, may_start=has_finished)
        if has_finished or goal.status == "done":
            note_progress(tx, parent)
    note_waiting(tx, parent)


def _continue_after_subtasks(tx: Transaction, task: Task, goal: Goal, *, may_start: bool) -> None:
    """Deleting a subtask ends the wait too, but asks for no work that wasn't asked for."""
    goal.retry_at = None  # If it said "not now", this is what it was waiting for.
    by_step = task.intent == "step" or (not task.intent and task.spec.per_slot == "step")
    if by_step and goal.status == "done":
        task.intent = None  # That was the step.
        return
    if may_start and not _was_cancelled(tx, task):
        task.intent = "step" if by_step else "end"
    announce(tx, task, graph.ready(tx, task, DONE_BY_OTHERS, limit=100))


def _was_cancelled(tx: Transaction, task: Task) -> bool:
    """A subtask with a run of its own outlives a Cancel, and must not undo it."""
    in_this_cycle = select(Run.outcome).where(
        Run.task_id == task.id, Run.started_at >= current(tx, task).opened_at
    )
    return tx.scalar(in_this_cycle.order_by(Run.id.desc()).limit(1)) == "cancelled"


def note_goal_done(tx: Transaction, task: Task, goal: Goal, attempt: Attempt | None) -> None:
    events.emit(
        tx,
        task,
        "goal_completed",
        goal_id=goal.id,
        title=goal.title,
        agent_id=attempt and attempt.agent,
        result_key=attempt and attempt.idempotency_key,
        current_step=task.current_step,
        total_steps=task.total_steps,
    )


def report_if_due(tx: Transaction, task: Task) -> None:
    if task.report_due_at is None or task.report_due_at > tx.now:
        return
    events.emit(tx, task, "progress_periodic", **progress(tx, task))
    if task.waiting_for == "approval" and not task.paused_by:
        announce(tx, task, graph.ready(tx, task, ("approval",), limit=100))
    interval = parse_duration(task.spec.report_every)
    task.report_due_at = tx.now + interval if task.is_running else None


def progress(tx: Transaction, task: Task) -> dict[str, Any]:
    return {
        "progress_percent": round(task.percent, 1),
        "elapsed_seconds": elapsed_seconds(tx, task),
        "estimated_remaining_seconds": remaining_seconds(tx, task),
        "current_step": task.current_step,
        "total_steps": task.total_steps,
    }


def elapsed_seconds(tx: Transaction, task: Task) -> float:
    cycle = current(tx, task)
    end = (task.is_complete and cycle.completed_at) or tx.now
    return round(end - (cycle.started_at or end), 1)


def remaining_seconds(tx: Transaction, task: Task) -> float | None:
    """Each open goal takes its usual time, or the average goal's if it has never finished."""
    if task.is_complete:
        return 0.0
    settings = task.spec
    work = (Goal.task_id == task.id, Goal.kind != "group")
    average = tx.scalar(select(func.avg(Goal.usual_seconds)).where(*work))
    if average is None:
        if not settings.estimate:
            return None
        return round(parse_duration(settings.estimate) * (1 - task.percent / 100), 1)
    total, count = tx.execute(
        select(func.sum(func.coalesce(Goal.usual_seconds, average)), func.count()).where(
            *work, Goal.status.in_(("todo", "in_progress", "failed"))
        )
    ).one()
    spent = sum(
        min(tx.now - goal.updated_at, goal.usual_seconds or average)
        for goal in graph.with_status(tx, task, "in_progress")
    )
    lanes = max(min(settings.parallel, count), 1)
    return round(max((total or 0) - spent, 0) / lanes, 1)


def announce(tx: Transaction, task: Task, goals: list[Goal]) -> None:
    """Send `goal_ready` for each approval, and for the first of the caller's goals."""
    callers = [goal for goal in goals if goal.kind == "caller"]
    for goal in callers[:1] + [goal for goal in goals if goal.kind == "approval"]:
        if not goal.announced:
            goal.announced = True
            events.emit(tx, task, "goal_ready", goal_id=goal.id, title=goal.title, kind=goal.kind)


def note_waiting(tx: Transaction, task: Task, *, for_caller: bool = True) -> None:
    """Record what the task waits for. To a caller who has just reported, it is merely idle."""
    task.waiting_for = None
    if task.is_complete or graph.ready(tx, task, RUN_BY_LTT, limit=1):
        return
    if awaited := graph.ready(tx, task, DONE_BY_OTHERS, limit=1):
        if awaited[0].kind == "approval":
            task.waiting_for = "approval"
        elif for_caller:
            task.waiting_for = "caller"
    elif task_tree.awaited(tx, task):
        task.waiting_for = "subtasks"
    elif graph.delayed(tx, task):
        task.waiting_for = "retry"
