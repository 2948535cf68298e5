"""The moments at which a schedule is due. Each ends up as ran, merged or skipped.

The ledger works these out from the clock, so they are right even if nothing was running. A
scheduled Prefect run is only a wake-up. Only this module writes `next_slot_at` and `due_slot_at`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from sqlalchemy import Select, delete, func, insert, select, update

from long_term_task.ledger import events
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Cycle, Slot, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.event_types import ScheduleMissed
from long_term_task.ledger.lifecycle import intent
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.times import iso, parse_duration
from long_term_task.ledger.types import SlotsView

Reason = Literal["not_running", "still_running", "max_lateness", "paused", "cancelled", "waiting"]

# Prefixes the reason of a slot that lies in the future after a clock step. Such a slot is ignored.
_EARLY = "early:"
_IS_EARLY = func.coalesce(Slot.reason, "").startswith(_EARLY)
# A slot that has run isn't run again unless the clock goes back to more than this before it.
_NO_REPEAT_SECONDS = 3600
# How long the service has to ask Prefect whether a slot was cancelled or switched off.
_CHECK_SECONDS = 60


def is_behind(tx: Transaction, task: Task, *, is_checked: bool = False) -> bool:
    """While the service is up, a slot that has just come waits until it `is_checked` in Prefect."""
    due = task.next_slot_at
    has_come = due is not None and due <= tx.now
    if due and has_come and task.deployment_id and not is_checked:
        awake_since = locks.held_since(tx, locks.SERVICE)
        has_come = awake_since is None or tx.now - max(due, awake_since) >= _CHECK_SECONDS
    # A run that has finished its cycle is about to end; the slot then opens the next cycle.
    is_run_ending = task.is_complete and task.run_id is not None
    return (has_come and not is_run_ending) or _is_too_late(tx, task, task.due_slot_at)


def reschedule(tx: Transaction, task: Task, after: float | None = None) -> None:
    task.next_slot_at = schedule.next_slot(task.spec.schedule, task.timezone, after or tx.now)


def unschedule(task: Task) -> None:
    task.next_slot_at = task.due_slot_at = None


def collect_due(tx: Transaction, task: Task, cancelled: Mapping[float, str] | None) -> list[float]:
    """Record the slots up to now that can't run, and return the others for `set_due`.

    `cancelled` has the slots whose flow runs were cancelled, with the runs' ids. It is None if
    Prefect was not asked.
    """
    if cancelled and task.due_slot_at and task.due_slot_at in cancelled:
        _emit_cancel(tx, task, task.due_slot_at, cancelled)
        cancel_due(tx, task)
    if not is_behind(tx, task, is_checked=cancelled is not None):
        return []
    settings, moments = task.spec, []
    if task.next_slot_at is not None and task.next_slot_at <= tx.now:
        _settle_early(tx, task, task.next_slot_at)
        # If the clock was set back, a new schedule can start before slots that are on record.
        recorded = tx.scalar(_latest(task).limit(1))
        after = max(
            task.next_slot_at - 1, recorded.due_at if recorded else 0, task.due_slot_at or 0
        )
        moments = schedule.slots_between(settings.schedule, task.timezone, after, tx.now)
        reschedule(tx, task)
    if cancelled and (skipped := [moment for moment in moments if moment in cancelled]):
        _record(tx, task, skipped, "skipped", "cancelled")
        for moment in skipped:
            _emit_cancel(tx, task, moment, cancelled)
        if not (moments := [moment for moment in moments if moment not in cancelled]):
            return []
    was_due = [task.due_slot_at] if task.due_slot_at else []
    task.due_slot_at = None
    if not (moments := was_due + moments):
        return []
    if task.paused_by:
        _record(tx, task, moments, "skipped", "paused")
    elif task.is_running:
        _record(tx, task, moments, "merged", "still_running")
    elif _is_too_late(tx, task, moments[-1]):
        _record(tx, task, moments, "skipped", "max_lateness")
        if was_due and not _was_under_way(tx, task):
            intent.withdraw(tx, task, "slot_not_run")
    else:
        return moments
    return []


def set_due(tx: Transaction, task: Task, moments: list[float]) -> None:
    """Only the latest slot runs. The earlier ones merge into it."""
    task.due_slot_at = moments[-1]
    tx.log("slot_due", task=task.id, at=iso(moments[-1]))
    _record(tx, task, moments[:-1], "merged", "not_running")


def merge_into_wait(tx: Transaction, task: Task, moments: list[float]) -> None:
    _record(tx, task, moments, "merged", "waiting")


def last_run(tx: Transaction, task: Task, count: int) -> list[float]:
    """When the last slots that ran were due, oldest first."""
    ran = _latest(task).filter_by(outcome="ran").with_only_columns(Slot.due_at)
    return sorted(tx.scalars(ran.limit(count)))


def cancel_due(tx: Transaction, task: Task) -> None:
    if task.due_slot_at is not None:
        _record(tx, task, [task.due_slot_at], "skipped", "cancelled")
        task.due_slot_at = None
        if not _was_under_way(tx, task):
            intent.withdraw(tx, task, "slot_not_run")


def _emit_cancel(tx: Transaction, task: Task, moment: float, runs: Mapping[float, str]) -> None:
    events.emit(tx, task, run_cancelled={"flow_run_id": runs[moment], "slot": iso(moment)})


def record_ran(tx: Transaction, task: Task) -> None:
    """Any work that begins while a slot is due counts as that slot's run."""
    if task.due_slot_at is not None:
        _record(tx, task, [task.due_slot_at], "ran", None)
        task.due_slot_at = None


def rewind(tx: Transaction, task: Task) -> None:
    """The clock went back: the slots that now lie ahead are still to come."""
    has_run = _latest(task).filter_by(outcome="ran")
    ran = tx.scalar(has_run.where(Slot.due_at <= tx.now + _NO_REPEAT_SECONDS).limit(1))
    after = max(tx.now, ran.due_at if ran else 0)
    ahead = update(Slot).where(Slot.task_id == task.id, Slot.due_at > after, ~_IS_EARLY)
    tx.execute(ahead.values(reason=_EARLY + func.coalesce(Slot.reason, "")))
    if task.next_slot_at and task.next_slot_at > after:
        task.next_slot_at = schedule.next_slot(task.spec.schedule, task.timezone, after)
    if (due := task.due_slot_at) and due > tx.now:
        task.due_slot_at = None
        # An earlier step back made it due. If the later records count again, so must it.
        if tx.scalar(
            select(Slot.due_at).where(Slot.task_id == task.id, Slot.due_at > due).limit(1)
        ):
            merged = {"outcome": "merged", "reason": f"{_EARLY}not_running", "cycle": task.cycle}
            tx.merge(Slot(task_id=task.id, due_at=due, **merged))
        last = tx.scalar(_latest(task).limit(1))
        if last and (last.reason, last.cycle) == ("not_running", task.cycle):
            task.due_slot_at = last.due_at  # It has really come, and was merged into that one.
            tx.delete(last)
        elif not _was_under_way(tx, task):
            intent.withdraw(tx, task, "slot_not_run")


def describe(tx: Transaction, task: Task) -> SlotsView:
    outcomes = select(Slot.outcome, func.count()).filter_by(task_id=task.id).group_by(Slot.outcome)
    counts = {row[0]: row[1] for row in tx.execute(outcomes.where(~_IS_EARLY))}
    return {
        "ran": counts.get("ran", 0),
        "merged": counts.get("merged", 0),
        "skipped": counts.get("skipped", 0),
        "due": iso(task.due_slot_at) if task.due_slot_at else None,
        "recent": [
            {"at": iso(s.due_at), "outcome": s.outcome, "reason": s.reason, "cycle": s.cycle}
            for s in reversed(tx.scalars(_latest(task).limit(10)).all())
        ],
    }


def skipped_last(tx: Transaction, task: Task) -> Slot | None:
    """The latest slot, if it was too late to run and nothing has been done since."""
    slot = tx.scalar(_latest(task).limit(1))
    is_missed = slot and slot.reason == "max_lateness" and (task.last_end or 0) < slot.due_at
    return slot if is_missed else None


def _latest(task: Task) -> Select[Slot]:
    return select(Slot).where(Slot.task_id == task.id, ~_IS_EARLY).order_by(Slot.due_at.desc())


def _settle_early(tx: Transaction, task: Task, first_due: float) -> None:
    """Resolve the records that `rewind` marked as early, now that their time has come.

    Normally each is deleted, so that its slot can run. But if the clock jumps past all of them at
    once, the rewind was the mistake, and they count again.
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
    limit = None if task.is_queued else task.settings.get("max_lateness")
    return bool(moment and limit and tx.now - moment > parse_duration(limit))


def _was_under_way(tx: Transaction, task: Task) -> bool:
    """Whether the cycle was to go on anyway, without the slot that has just been skipped."""
    if tx.get_one(Cycle, (task.id, task.cycle)).started_at is None or task.spec.per_slot == "step":
        return False
    return intent.last_run_outcome(tx, task) not in ("cancelled", "stepped", "failed")


def _record(
    tx: Transaction,
    task: Task,
    moments: list[float],
    outcome: Literal["ran", "merged", "skipped"],
    reason: Reason | None,
) -> None:
    if not moments:
        return
    cycle = None if outcome == "skipped" else task.cycle
    common = {"task_id": task.id, "outcome": outcome, "reason": reason, "cycle": cycle}
    tx.connection().execute(insert(Slot), [common | {"due_at": moment} for moment in moments])
    tx.log("slot_recorded", task=task.id, outcome=outcome, reason=reason, count=len(moments))
    if reason and reason not in ("paused", "cancelled", "waiting"):  # The user knows of those.
        missed: ScheduleMissed = {
            "count": len(moments),
            "reason": reason,
            "outcome": outcome,
            "first": iso(moments[0]),
            "last": iso(moments[-1]),
        }
        events.emit(tx, task, schedule_missed=missed)
