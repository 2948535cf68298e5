"""Recovering from a clock that was set back.

The ledger remembers when it was last written to. If the clock is well before that, the deadlines
that were worked out from the old time are worked out again. Nothing shows which of the two times
is the wrong one, so events, findings, briefs and finished attempts keep their dates.
"""

from __future__ import annotations

from sqlalchemy import event, select, update

from long_term_task.ledger import outbox
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Attempt, Delivery, Event, Goal, QueueItem, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import attempts, caps
from long_term_task.ledger.lifecycle import cycles, slots
from long_term_task.ledger.resume import sessions
from long_term_task.ledger.times import parse_duration

_LAST_WRITE = "last_write_at"
_PRECISION_SECONDS = 5
# A smaller step, as NTP makes, is ignored.
_SMALL_STEP_SECONDS = 300
# 2026-01-01. An earlier time comes from a clock that was reset, and is no correction.
_EARLIEST = 1_767_225_600
_TIME_TO_RENEW_SECONDS = 600
_LONGEST_RELATIVE_WAIT_SECONDS = 86_400


def was_set_back(tx: Transaction) -> bool:
    return _EARLIEST <= tx.now < _last_write(tx) - _SMALL_STEP_SECONDS


def catch_up(tx: Transaction) -> None:
    if not was_set_back(tx):
        return
    step = _last_write(tx) - tx.now
    tx.log("clock_rewound", seconds=round(step))
    for task in tx.scalars(select(Task)).all():
        slots.rewind(tx, task)
        _rewind_progress(tx, task)
        _rewind_leases(tx, task, step)
    _rewind_retries(tx)
    caps.reconsider(tx)
    _rewind_outbox(tx)
    locks.rewind(tx, step)
    sessions.rewind(tx)
    # Or newer items would overtake these, and they would never count as stale.
    waiting = update(QueueItem).where(QueueItem.state.in_(("queued", "active")))
    tx.execute(waiting.where(QueueItem.created_at > tx.now).values(created_at=tx.now))
    _set_last_write(tx)


@event.listens_for(Transaction, "before_commit")
def _note_write(tx: Transaction) -> None:
    """Any writer may store a deadline, including those that don't come through `catch_up.py`."""
    if tx.now > _last_write(tx) + _PRECISION_SECONDS:
        _set_last_write(tx)


def _last_write(tx: Transaction) -> float:
    return float(tx.setting(_LAST_WRITE) or 0)


def _set_last_write(tx: Transaction) -> None:
    tx.set_setting(_LAST_WRITE, str(tx.now))


def _rewind_progress(tx: Transaction, task: Task) -> None:
    """These times are compared with later ones, to see a stall or where a cycle ended."""
    cycle = cycles.current(tx, task)
    if cycle.completed_at and cycle.completed_at > tx.now:
        cycle.completed_at = tx.now if cycles.has_ended(tx, task) else tx.now - 1
    cycle.opened_at = min(cycle.opened_at, tx.now)
    cycle.started_at = cycle.started_at and min(cycle.started_at, tx.now)
    cycle.progress_at = cycle.progress_at and min(cycle.progress_at, tx.now)
    task.last_end = task.last_end and min(task.last_end, tx.now)
    cycles.report_within(tx, task, parse_duration(task.spec.report_every))


def _rewind_leases(tx: Transaction, task: Task, step: float) -> None:
    """A claim or a run keeps the time that it had left."""
    for attempt in attempts.open_attempts(tx, task):
        if attempt.started_at > tx.now:
            attempt.started_at = tx.get_one(Goal, attempt.goal_key).updated_at = tx.now
            attempt.lease_until = attempt.lease_until and attempt.lease_until - step
    if task.run_id is not None:
        run = tx.get_one(Run, task.run_id)
        # Its executor may have renewed by the new time already, and must not be lost for that.
        soonest = min(run.lease_until, tx.now + _TIME_TO_RENEW_SECONDS)
        run.lease_until = max(run.lease_until - step, soonest)


def _rewind_retries(tx: Transaction) -> None:
    """A backoff starts again. So does a short `retry_after`, which was most likely a duration."""
    for goal in tx.scalars(select(Goal).where(Goal.retry_at > tx.now)).all():
        tries = select(Attempt).filter_by(task_id=goal.task_id, goal_key=goal.key)
        last = tx.scalar(tries.order_by(Attempt.id.desc()).limit(1))
        if last and goal.retry_at and goal.updated_at > tx.now:
            wait = goal.retry_at - goal.updated_at
            if last.outcome == "failed" or wait <= _LONGEST_RELATIVE_WAIT_SECONDS:
                goal.retry_at, goal.updated_at = tx.now + wait, tx.now


def _rewind_outbox(tx: Transaction) -> None:
    """Retry deliveries that were given up on only because the clock was ahead."""
    is_recent = select(Event.id).where(
        Event.id == Delivery.event_id, Event.at.between(tx.now - outbox.GIVE_UP_SECONDS, tx.now)
    )
    given_up = update(Delivery).where(Delivery.gave_up_at > tx.now, is_recent.exists())
    tx.execute(given_up.values(gave_up_at=None))
    waiting = update(Delivery).filter_by(gave_up_at=None)
    tx.execute(waiting.where(Delivery.next_at > tx.now).values(next_at=tx.now))
    tx.execute(waiting.where(Delivery.tried_at > tx.now).values(tried_at=tx.now))
