"""The moments at which a schedule is due. Each ends up as ran, merged or skipped.

The ledger works these out from the clock, so they are right even if nothing was running. A
scheduled Prefect run is only a wake-up.
"""

from __future__ import annotations

from itertools import takewhile
from typing import Any, Literal

from sqlalchemy import func, insert, select

from long_term_task.ledger import attempts, cycles, events, plan, schedule
from long_term_task.ledger.models import DONE_BY_OTHERS, Run, Slot, Task
from long_term_task.ledger.store import Transaction
from long_term_task.ledger.times import iso, parse_duration

Reason = Literal["not_running", "still_running", "max_lateness", "paused"]


def is_behind(tx: Transaction, task: Task) -> bool:
    has_come = task.next_slot_at is not None and task.next_slot_at <= tx.now
    # A run that has finished its cycle is about to let go, and then the slot gets the next one.
    is_letting_go = task.is_complete and task.run_id is not None
    return (has_come and not is_letting_go) or _is_too_late(tx, task, task.due_slot_at)


def catch_up(tx: Transaction, task: Task) -> None:
    """Account for the slots up to now. Only the latest can still run; the others merge into it."""
    if not is_behind(tx, task):
        return
    settings, moments = task.spec, []
    if task.next_slot_at is not None and task.next_slot_at <= tx.now:
        # If the clock was set back, a new schedule can start before slots that are on record.
        recorded = tx.scalar(select(func.max(Slot.due_at)).filter_by(task_id=task.id))
        after = max(task.next_slot_at - 1, recorded or 0, task.due_slot_at or 0)
        coming = schedule.slots_after(settings.schedule, task.timezone, after)
        moments = list(takewhile(lambda moment: moment <= tx.now, coming))
        task.next_slot_at = schedule.next_slot(settings.schedule, task.timezone, tx.now)
    was_due = [task.due_slot_at] if task.due_slot_at else []
    task.due_slot_at = None
    if not (moments := was_due + moments):
        return
    if task.paused_by:
        _record(tx, task, moments, "skipped", "paused")
    elif task.is_running:
        _record(tx, task, moments, "merged", "still_running")
    elif _is_too_late(tx, task, moments[-1]):
        _record(tx, task, moments, "skipped", "max_lateness")
        if was_due and not _was_under_way(tx, task):
            task.intent = None
    else:
        _ask_for_work(tx, task)
        task.due_slot_at = moments[-1]
        _record(tx, task, moments[:-1], "merged", "not_running")


def describe(tx: Transaction, task: Task) -> dict[str, Any]:
    outcomes = select(Slot.outcome, func.count()).filter_by(task_id=task.id).group_by(Slot.outcome)
    latest = select(Slot).filter_by(task_id=task.id).order_by(Slot.due_at.desc()).limit(10)
    return {
        **dict.fromkeys(("ran", "merged", "skipped"), 0),
        **{str(outcome): count for outcome, count in tx.execute(outcomes)},
        "due": iso(task.due_slot_at) if task.due_slot_at else None,
        "recent": [
            {"at": iso(s.due_at), "outcome": s.outcome, "reason": s.reason, "cycle": s.cycle}
            for s in tx.scalars(latest)
        ][::-1],
    }


def skipped_last(tx: Transaction, task: Task) -> Slot | None:
    """The latest slot, if it was too late to run and nothing has been done since."""
    slot = tx.scalar(select(Slot).filter_by(task_id=task.id).order_by(Slot.due_at.desc()).limit(1))
    is_missed = slot and slot.reason == "max_lateness" and (task.last_end or 0) < slot.due_at
    return slot if is_missed else None


def _is_too_late(tx: Transaction, task: Task, moment: float | None) -> bool:
    limit = task.settings.get("max_lateness")
    return bool(moment and limit and tx.now - moment > parse_duration(limit))


def _was_under_way(tx: Transaction, task: Task) -> bool:
    """Whether the cycle was to go on anyway, without the slot that has just been skipped."""
    cycle = cycles.current(tx, task)
    if cycle.started_at is None or task.spec.per_slot == "step":
        return False
    in_cycle = select(Run.outcome).where(Run.task_id == task.id, Run.started_at >= cycle.opened_at)
    last_outcome = tx.scalar(in_cycle.order_by(Run.id.desc()).limit(1))
    return last_outcome not in ("cancelled", "stepped", "failed")


def _ask_for_work(tx: Transaction, task: Task) -> None:
    settings = task.spec
    restarts = settings.unfinished == "restart" and cycles.current(tx, task).started_at
    if restarts or cycles.can_be_left(tx, task):
        cycles.open_next(tx, task)
    task.intent = "step" if settings.per_slot == "step" else "end"
    task.waiting_for = None
    # A goal that ltt runs stays failed until the slot's run begins, so that `check` shows it.
    attempts.refill_retries(tx, task, DONE_BY_OTHERS)
    awaited = plan.ready(tx, task, DONE_BY_OTHERS, limit=100)
    for goal in awaited:
        goal.announced = False
    cycles.announce(tx, task, awaited)


def _record(
    tx: Transaction,
    task: Task,
    moments: list[float],
    outcome: Literal["merged", "skipped"],
    reason: Reason,
) -> None:
    if not moments:
        return
    cycle = task.cycle if outcome == "merged" else None
    common = {"task_id": task.id, "outcome": outcome, "reason": reason, "cycle": cycle}
    tx.connection().execute(insert(Slot), [common | {"due_at": moment} for moment in moments])
    if reason != "paused":  # The user asked for that.
        events.emit(
            tx,
            task,
            "schedule_missed",
            count=len(moments),
            reason=reason,
            outcome=outcome,
            first=iso(moments[0]),
            last=iso(moments[-1]),
        )
