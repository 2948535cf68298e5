"""Whether a task needs someone's attention, and what they should do."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from long_term_task.ledger import events, outbox
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import approvals, failures, runaway
from long_term_task.ledger.lifecycle import cycles, slots, task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import Health
from long_term_task.ledger.views import decisions, hints
from long_term_task.text import format_duration, one_line, shorten

STALLED_SECONDS = 24 * 3600
_DELIVERY_REMEDY = "Check the receiver. The service, or `ltt watchdog`, tries each event for a day."
_SLOT_GRACE_SECONDS = 300
_WAITS_SHOWN = 5


def check(tx: Transaction, task: Task) -> Health:
    found = list(problems(tx, task))
    # These are shown, but the work itself is not in trouble because of them.
    undelivered = outbox.undelivered(tx, task)
    listed = found + [(outbox.in_words(each), _DELIVERY_REMEDY) for each in undelivered]
    return {
        "task_id": task.id,
        "task_name": task.name,
        "checked_at": iso(tx.now),
        "status": task.status,
        "issues": [issue for issue, _ in listed],
        "recommendations": [remedy for _, remedy in listed],
        "undelivered": undelivered,
        "needs_attention": bool(found),
        "is_orphan": _is_orphan(task),
        "retry_count": task.retry_count,
        "cycle": task.cycle,
        "recent_events": events.recent(tx, task, 10),
        "progress": {
            "current_step": task.current_step,
            "total_steps": task.total_steps,
            "percent": round(task.percent, 1),
            "retry_count": task.retry_count,
        },
    }


def schedule_warning(tx: Transaction, task: Task) -> str | None:
    if task.next_slot_at is None or locks.is_held(tx, locks.SERVICE):
        return None
    return (
        f"Its next slot is at {iso(task.next_slot_at)}, but nothing would run it: the service is "
        "not up. Run `ltt up`, or `ltt deploy` if you have workers of your own."
    )


def waits_for_person(tx: Transaction, task: Task) -> list[tuple[str, str]]:
    """Pairs of what the task or its subtasks wait for, and the command for it. None is a fault."""
    ids = [task.id, *(each.id for each in task_tree.unfinished_descendants(tx, task))]
    found = decisions.open_decisions(tx, Task.id.in_(ids))
    waits = []
    for each in found[:_WAITS_SHOWN]:
        goal = f"Goal {each.goal.title!r}"
        if each.task.id != task.id:
            goal += f" of subtask {each.task.name!r}"
        asked = each.question and shorten(one_line(each.question.text), 300)
        what = f"an answer: {asked}" if asked else "approval."
        waited = format_duration(max(tx.now - each.since, 0))
        waits.append(
            (f"{goal} has waited {waited} for {what}", f"Run `{command_to_decide(tx, each)}`.")
        )
    if more := len(found[_WAITS_SHOWN:]):
        waits.append((f"{more} more wait for a person.", "See `ltt inbox --format md`."))
    if tally := failures.short_tally(tx, task):
        text = f"This cycle has {tally['done']} done, {tally['failed']} failed."
        waits.append((text, f"See `ltt status {task.id}`, and run `ltt exec {task.id} --failed`."))
    if task.status == "waiting" and task.waiting_for == "caller":
        waits.append(("It waits for a goal that ltt doesn't run.", f"See `ltt next {task.id}`."))
    return waits


def command_to_decide(tx: Transaction, decision: decisions.Decision) -> str:
    task = decision.task
    if decision.question:
        return f"ltt answer {task.id} {decision.question.id} TEXT"
    return approvals.matter_of(tx, task, decision.goal).command


def unrun_slot(tx: Transaction, task: Task) -> float | None:
    """The slot that has come, unless the service is about to run it."""
    if not (due := task.due_slot_at):
        return None
    is_late = tx.now - due > _SLOT_GRACE_SECONDS and not task.is_queued
    return due if is_late or not locks.is_held(tx, locks.SERVICE) else None


def _is_orphan(task: Task) -> bool:
    return task.orphaned and task.status in ("orphaned", "failed")


def problems(tx: Transaction, task: Task) -> Iterator[tuple[str, str]]:
    """Pairs of an issue and its remedy."""
    if task.paused_by == "interrupt":
        yield (
            "The task is paused because its run was interrupted.",
            f"Run `ltt resume {task.id}`, or `ltt pause {task.id}` to keep it paused.",
        )
    if task.paused_by == "budget":
        yield (
            "The task is paused because this cycle has spent its budget.",
            f"Raise `budget` in its task file, apply that, and run `ltt resume {task.id}`.",
        )
    if task.paused_by == "failing":
        yield (
            f"The task is paused because it failed in {runaway.FAILED_SLOTS} slots in a row.",
            f"See `ltt logs {task.id}`, fix the cause, and run `ltt resume {task.id}`.",
        )
    if task.paused_by:
        return
    for goal in tx.scalars(graph.put_off_for_long(tx).filter_by(task_id=task.id).limit(5)):
        yield (
            f"Goal {goal.title!r} has put itself off until {iso(goal.retry_at or 0)}.",
            f"Run `ltt exec {task.id}` to have it tried now.",
        )
    command = partial(hints.command_to_continue, tx, task)
    if task.status == "orphaned":
        yield (
            "Whoever was working on the task is gone.",
            f"Run `{command()}` to carry on from where it stopped.",
        )
    for goal in graph.with_status(tx, task, "failed")[:5] if task.failed_goals else ():
        yield (
            f"Goal {goal.title!r} failed for good: {goal.last_error}",
            hints.after_failure(task, goal),
        )
    failed_below = [
        each for each in task_tree.unfinished_descendants(tx, task) if each.failed_goals
    ]
    for child in failed_below[:5]:
        yield (
            f"Subtask {child.name!r} failed: {child.last_error}",
            f"See `ltt logs {child.id}`, fix the cause, and run `{command()}`.",
        )
    if due := unrun_slot(tx, task):
        yield (
            f"The slot at {iso(due)} has come, and nothing has run it.",
            f"Run `{command()}` now, and `ltt up` to have slots run by themselves.",
        )
    elif task.next_slot_at and (slot := slots.skipped_last(tx, task)):
        yield (
            f"The slot at {iso(slot.due_at)} was skipped, as nothing ran it within max_lateness.",
            f"Keep `ltt up` running. To do the work late, run `ltt exec {task.id} --again`.",
        )
    progress_at = cycles.current(tx, task).progress_at
    if task.is_complete or not progress_at or tx.now - progress_at <= STALLED_SECONDS:
        return
    if (quiet := tx.now - last_progress(tx, task)) > STALLED_SECONDS:
        yield (
            f"There has been no progress for {format_duration(quiet)}.",
            f"See what is open with `ltt next {task.id}`, or `ltt pause {task.id}` if it can wait.",
        )


def last_progress(tx: Transaction, task: Task) -> float:
    """Its own, or that of any subtask below it."""
    below = (last_progress(tx, child) for child in task_tree.of_this_cycle(tx, task))
    return max([cycles.current(tx, task).progress_at or 0, *below])
