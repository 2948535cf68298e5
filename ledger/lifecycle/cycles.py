"""Passes through a plan, and the events that mark their progress."""

from __future__ import annotations

from sqlalchemy import func, select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import (
    DONE_BY_OTHERS,
    SETTLED,
    Attempt,
    Cycle,
    Goal,
    Task,
)
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.event_types import GoalCompleted, GoalReady, Milestone, TaskCompleted
from long_term_task.ledger.execution import failures, novelty
from long_term_task.ledger.knowledge import briefs
from long_term_task.ledger.lifecycle import intent, slots, task_tree, waiting
from long_term_task.ledger.plans import batches, graph, later
from long_term_task.ledger.resume import queue
from long_term_task.ledger.times import parse_duration
from long_term_task.ledger.types import Progress


def current(tx: Transaction, task: Task) -> Cycle:
    # The session holds rows only weakly, and would read this one again for each question.
    cycle = tx.info["cycle"] = tx.get_one(Cycle, (task.id, task.cycle))
    return cycle


def open_first(tx: Transaction, task: Task) -> None:
    task.cycle = 1
    _add_cycle(tx, task)


def _add_cycle(tx: Transaction, task: Task) -> None:
    tx.add(Cycle(task_id=task.id, number=task.cycle, opened_at=tx.now))
    tx.log("cycle_opened", task=task.id, cycle=task.cycle)


def can_open_next(tx: Transaction, task: Task) -> bool:
    """The cycle is complete, or it was and has since been given goals that nobody has begun."""
    return task.is_complete or (not task.is_running and has_ended(tx, task))


def has_ended(tx: Transaction, task: Task) -> bool:
    """The cycle was completed, and no goal has been tried since."""
    completed_at = current(tx, task).completed_at
    return completed_at is not None and (task.last_end or 0) <= completed_at


def open_next(tx: Transaction, task: Task) -> None:
    """Start the plan over. The caller has made sure that no attempt is open."""
    for left_behind in task_tree.unfinished_descendants(tx, task):
        intent.withdraw(tx, left_behind, "parent_restarted")
    if not current(tx, task).completed_at:
        novelty.close_cycle(tx, task, is_complete=False)
    later.retire_done(tx, task)
    graph.reset(tx, task)
    task.cycle += 1
    graph.relink(tx, task)
    batches.advance(tx, task)
    task.retry_count, task.orphaned = 0, False
    task.last_error = task.report_due_at = None
    waiting.end(tx, task)
    _add_cycle(tx, task)
    update_parent(tx, task)


def set_orphaned(task: Task, orphaned: bool) -> None:
    """A task is orphaned from the loss of its worker until the next run, work or cycle."""
    task.orphaned = orphaned


def record_work(tx: Transaction, task: Task) -> None:
    """Start the cycle if need be, count a due slot as run, and end any wait."""
    slots.record_ran(tx, task)
    cycle = current(tx, task)
    if cycle.started_at is None:
        cycle.started_at = cycle.progress_at = tx.now
        events.emit(tx, task, task_started={"total_steps": task.total_steps})
    task.orphaned = False
    waiting.end(tx, task)
    task.report_due_at = task.report_due_at or tx.now + parse_duration(task.spec.report_every)


def record_progress(tx: Transaction, task: Task, *, nothing_new: bool = False) -> None:
    """Emit milestones. If the task is complete, close the cycle and publish the brief."""
    batches.advance(tx, task)
    cycle = current(tx, task)
    cycle.progress_at = tx.now
    for milestone in task.spec.milestones:
        if cycle.milestone < milestone <= task.percent and not nothing_new:
            cycle.milestone = milestone
            reached: Milestone = {
                "milestone_percent": milestone,
                "current_percent": round(task.percent, 1),
                "current_step": task.current_step,
                "current_goal": _current_title(tx, task),
            }
            events.emit(tx, task, progress_milestone=reached)
    if not task.is_complete:
        return
    task.is_failing, task.report_due_at = False, None
    intent.withdraw(tx, task, "completed")
    # A goal added to a completed cycle makes it end twice; the event is still sent once.
    first_time, cycle.completed_at = cycle.completed_at is None, tx.now
    queue.finish_with_task(tx, task)
    novelty.close_cycle(tx, task, is_complete=True)
    failed = len(failures.to_tell(tx, task))
    if (
        task.findings_clock
        or failed
        or briefs.last_had_failures(tx, task)
        or briefs.has_news(tx, task)
    ):
        briefs.publish(tx, task)
    if first_time:
        totals: TaskCompleted = {
            "elapsed_seconds": elapsed_seconds(tx, task),
            "total_steps": task.total_steps,
            "completed_steps": task.current_step,
            "failed": failed,
            "nothing_new": nothing_new,
        }
        events.emit(tx, task, task_completed=totals)
    update_parent(tx, task, has_finished=True)


def update_parent(tx: Transaction, task: Task, *, has_finished: bool = False) -> None:
    """Call when a subtask changes. When a goal's last subtask finishes, the parent continues."""
    if (parent := task_tree.waiting_parent(tx, task)) is None:
        return
    if has_finished:
        events.emit(
            tx, parent, subtask_completed={"subtask_id": task.id, "subtask_name": task.name}
        )
    goal = tx.get(Goal, task.parent_goal_key) if task.parent_goal_key else None
    was_open = goal is not None and goal.status not in SETTLED
    was_waiting = goal is not None and goal.open_children > 0
    graph.relink(tx, parent)
    for above in task_tree.waiting_ancestors(tx, task):
        if not above.retry_count:
            above.last_error = task_tree.failure_below(tx, above)
    if goal and was_open and (has_finished or (was_waiting and not goal.open_children)):
        if has_finished:
            record_work(tx, parent)
        if goal.status == "done":
            emit_goal_completed(tx, parent, goal, None)
        if not goal.open_children:
            _continue_after_subtasks(tx, parent, goal, may_start=has_finished)
        if has_finished or goal.status == "done":
            record_progress(tx, parent)
    waiting.hand_over(tx, parent)


def _continue_after_subtasks(tx: Transaction, task: Task, goal: Goal, *, may_start: bool) -> None:
    """Deleting a subtask ends the wait too, but asks for no work that wasn't asked for."""
    goal.retry_at = None  # If the goal deferred itself, it did so for these subtasks.
    by_step = task.intent == "step" or (not task.intent and task.spec.per_slot == "step")
    if by_step and goal.status == "done":
        intent.withdraw(tx, task, "step_done")
        return
    # A subtask with a run of its own outlives a Cancel of its parent, and must not undo it.
    if may_start and intent.last_run_outcome(tx, task) != "cancelled":
        intent.request(tx, task, step=by_step)
    announce_ready(tx, task)


def emit_goal_completed(tx: Transaction, task: Task, goal: Goal, attempt: Attempt | None) -> None:
    completed: GoalCompleted = {
        "goal_id": goal.id,
        "title": goal.title,
        "agent_id": attempt.agent if attempt else None,
        "result_key": attempt.idempotency_key if attempt else None,
        "current_step": task.current_step,
        "total_steps": task.total_steps,
    }
    if goal.item_json:
        completed["item"] = goal.item_label
    events.emit(tx, task, goal_completed=completed)


def report_within(tx: Transaction, task: Task, seconds: float) -> None:
    """Bring the next progress report forward, if one is scheduled."""
    task.report_due_at = task.report_due_at and min(task.report_due_at, tx.now + seconds)


def report_if_due(tx: Transaction, task: Task) -> None:
    if task.report_due_at is None or task.report_due_at > tx.now:
        return
    title = _current_title(tx, task)
    events.emit(tx, task, progress_periodic={**progress(tx, task), "current_goal": title})
    if task.waiting_for == "approval" and not task.paused_by:
        announce(tx, task, graph.ready(tx, task, ("approval",), limit=100))
    interval = parse_duration(task.spec.report_every)
    task.report_due_at = tx.now + interval if task.is_running else None


def _current_title(tx: Transaction, task: Task) -> str | None:
    goal = None if task.is_complete else graph.current(tx, task)
    return goal.title if goal else None


def progress(tx: Transaction, task: Task) -> Progress:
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
    """Each open goal takes its usual time, or the average goal's if it has never finished.

    None where that says nothing: the work has stopped, a person has to decide first, or a goal
    has already taken longer.
    """
    if task.is_complete:
        return 0.0
    if task.status not in ("idle", "running") or task.failed_goals or graph.asking(tx, task):
        return None
    settings = task.spec
    work = (Goal.task_id == task.id, Goal.kind.not_in(("group", "batch")))
    running = graph.with_status(tx, task, "in_progress")
    average = tx.scalar(select(func.avg(Goal.usual_seconds)).where(*work))
    if average is None:
        if not settings.estimate:
            return None
        left = parse_duration(settings.estimate) * (1 - task.percent / 100)
        left -= max((tx.now - goal.updated_at for goal in running), default=0)
        return round(left, 1) if left > 0 else None
    total, count, approvals = tx.execute(
        select(
            func.sum(func.coalesce(Goal.usual_seconds, average)),
            func.count(),
            func.count().filter(Goal.kind == "approval"),
        ).where(*work, Goal.status.in_(("todo", "in_progress")))
    ).one()
    times = [(tx.now - goal.updated_at, goal.usual_seconds or average) for goal in running]
    if approvals or any(spent > usual for spent, usual in times):
        return None
    lanes = max(min(settings.parallel, count), 1)
    shared = ((total or 0) - sum(spent for spent, _ in times)) / lanes
    return round(max([shared, *(usual - spent for spent, usual in times)]), 1)


def announce(tx: Transaction, task: Task, goals: list[Goal]) -> None:
    """Emit `goal_ready`, once a goal, for each approval and for the first of the caller's goals."""
    callers = [goal for goal in goals if goal.kind == "caller"]
    for goal in callers[:1] + [goal for goal in goals if goal.kind == "approval"]:
        if not goal.announced:
            goal.announced = True
            ready: GoalReady = {"goal_id": goal.id, "title": goal.title, "kind": goal.kind}
            if goal.kind == "approval":
                ready["seen"] = graph.token_of(tx, task, goal)
            events.emit(tx, task, goal_ready=ready)


def announce_ready(tx: Transaction, task: Task) -> None:
    announce(tx, task, graph.ready(tx, task, DONE_BY_OTHERS, limit=100))
