"""The moments at which a schedule is due. Each ends up as ran, merged or skipped.

The ledger works these out from the clock, so they are right even if nothing was running. A
scheduled Prefect run is only a wake-up.
"""

from __future__ import annotations

from typing import Any, Literal

from sqlalchemy import Select, delete, func, insert, select, update

from long_term_task.ledger import events
from long_term_task.ledger.db.models import DONE_BY_OTHERS, Run, Slot, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.lifecycle import cycles
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.times import iso, parse_duration

Reason = Literal["not_running", "still_running", "max_lateness", "paused"]

# Put before the reason of a slot that was on record before its time. Such a slot doesn't count.
_EARLY = "early:"
_IS_EARLY = func.coalesce(Slot.reason, "").startswith(_EARLY)
# A slot that has run isn't run again unless the clock goes back to more than this before it.
_NO_REPEAT_SECONDS = 3600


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
        _settle_early(tx, task, task.next_slot_at)
        # If the clock was set back, a new schedule can start before slots that are on record.
        recorded = tx.scalar(_latest(task).limit(1))
        after = max(
            task.next_slot_at - 1, recorded.due_at if recorded else 0, task.due_slot_at or 0
        )
        moments = schedule.slots_between(settings.schedule, task.timezone, after, tx.now)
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


def rewind(tx: Transaction, task: Task) -> None:
    """The clock went back: the slots that now lie ahead are still to come."""
    has_run = _latest(task).filter_by(outcome="ran")
    ran = tx.scalar(has_run.where(Slot.due_at <= tx.now + _NO_REPEAT_SECONDS).limit(1))
    after = max(tx.now, ran.due_at if ran else 0)
    ahead = update(Slot).where(Slot.task_id == task.id, Slot.due_at > after, ~_IS_EARLY)
    tx.execute(ahead.values(reason=_EARLY + func.coalesce(Slot.reason, "")))
    if task.next_slot_at and task.next_slot_at > after:
        task.next_slot_at = schedule.next_slot(task.spec.schedule, task.timezone, after)
    if task.due_slot_at and task.due_slot_at > tx.now:
        task.due_slot_at = None
        last = tx.scalar(_latest(task).limit(1))
        if last and (last.reason, last.cycle) == ("not_running", task.cycle):
            task.due_slot_at = last.due_at  # It has really come, and was merged into that one.
            tx.delete(last)
        elif not _was_under_way(tx, task):
            task.intent = None


def describe(tx: Transaction, task: Task) -> dict[str, Any]:
    outcomes = select(Slot.outcome, func.count()).filter_by(task_id=task.id).group_by(Slot.outcome)
    return {
        **dict.fromkeys(("ran", "merged", "skipped"), 0),
        **{str(outcome): count for outcome, count in tx.execute(outcomes.where(~_IS_EARLY))},
        "due": iso(task.due_slot_at) if task.due_slot_at else None,
        "recent": [
            {"at": iso(s.due_at), "outcome": s.outcome, "reason": s.reason, "cycle": s.cycle}
            for s in tx.scalars(_latest(task).limit(10))
        ][::-1],
    }


def skipped_last(tx: Transaction, task: Task) -> Slot | None:
    """The latest slot, if it was too late to run and nothing has been done since."""
    slot = tx.scalar(_latest(task).limit(1))
    is_missed = slot and slot.reason == "max_lateness" and (task.last_end or 0) < slot.due_at
    return slot if is_missed else None


def _latest(task: Task) -> Select[Slot]:
    return select(Slot).where(Slot.task_id == task.id, ~_IS_EARLY).order_by(Slot.due_at.desc())


def _settle_early(tx: Transaction, task: Task, first_due: float) -> None:
    """An early record makes way for the real slot when that comes.

    But if the clock passes the last of them in one leap, it was behind, and they were true.
    """
    early = (Slot.task_id == task.id, Slot.due_at >= first_due, _IS_EARLY)
    if (last := tx.scalar(select(func.max(Slot.due_at)).where(*early))) is None:
        return
    if first_due < last <= tx.now:
        reason = func.nullif(func.substr(Slot.reason, len(_EARLY) + 1), "")
        tx.execute(update(Slot).where(*early).values(reason=reason))
    else:
        tx.execute(delete(Slot).where(*early, Slot.due_at <= tx.now))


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
    awaited = graph.ready(tx, task, DONE_BY_OTHERS, limit=100)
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
