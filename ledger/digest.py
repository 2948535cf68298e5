"""The digest: the inbox as one event, on a schedule.

Its state is in the ledger and changes in the transaction that queues it, so any number of services
send it once.
"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import delete, select

from long_term_task.ledger import config, events, outbox
from long_term_task.ledger.db.models import Delivery, Event, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.specs.config import ConfigSpec
from long_term_task.ledger.views import inbox
from long_term_task.ledger.views.health import Say

_SETTING = "digest"
_FIRST_SPAN_SECONDS = 86_400
_SLOTS_KEPT = 100
# After a sleep, the tasks' own slots get this long to start, or each would be reported as missed.
_SETTLING_SECONDS = 120
_DIGESTS = select(Event).filter_by(name="digest", task_id=None)


@dataclass
class _State:
    since: float
    """Where the next digest's span begins."""
    planned_at: float = 0
    due_at: float = 0
    is_settling: bool = False
    sent: list[float] = field(default_factory=list)
    """The latest slots that had a digest, which a clock that is set back passes again."""


def next_at(tx: Transaction) -> float | None:
    """When `send_if_due` next has something to do. None if there is no digest."""
    if (state := _load(tx)) is None:
        return None
    return tx.now if tx.now < state.planned_at else state.due_at


def reschedule(tx: Transaction, before: ConfigSpec) -> None:
    """Call when the settings have been replaced."""
    settings = config.read(tx)
    if not settings.digest:
        tx.set_setting(_SETTING, "null")
    elif (settings.digest, settings.timezone) != (before.digest, before.timezone):
        _plan(tx, _load(tx) or _State(since=tx.now - _FIRST_SPAN_SECONDS), settings)


def send_if_due(tx: Transaction, say: Say) -> None:
    """One digest stands for all the slots that have passed."""
    if (state := _load(tx)) is None or state.planned_at <= tx.now < state.due_at:
        return
    settings = config.read(tx)
    if tx.now < state.planned_at:  # The clock was set back. Better to say a thing twice than never.
        state.since = min(state.since, tx.now)
    elif tx.now - state.due_at > _SETTLING_SECONDS and not state.is_settling and _has_due_slots(tx):
        state.due_at, state.is_settling = tx.now + _SETTLING_SECONDS, True
        tx.set_setting(_SETTING, json.dumps(asdict(state)))
        return
    else:
        _send(tx, state.since, settings, say)
        passed = schedule.slots_between(*_schedule(settings), state.planned_at, tx.now)
        state.since, state.sent = tx.now, (state.sent + passed[-1:])[-_SLOTS_KEPT:]
    _plan(tx, state, settings)


def _send(tx: Transaction, since: float, settings: ConfigSpec, say: Say) -> None:
    """A receiver that never got its last digest gets, in place of that, one that covers it."""
    earlier = {each.id: each for each in tx.scalars(_DIGESTS)}
    missed = {
        each.receiver: datetime.fromisoformat(earlier[each.event_id].data["since"]).timestamp()
        for each in tx.scalars(select(Delivery).where(Delivery.event_id.in_(earlier)))
    }
    by_start = defaultdict[float, list[dict[str, Any]]](list)
    for target in config.default_receivers(settings):
        by_start[min(missed.get(outbox.receiver_of(target), since), since)].append(target)
    views = {start: inbox.build(tx, start, say) for start in by_start}
    for start, receivers in by_start.items():
        events.emit_for_all(tx, receivers, digest=views[start])
    tx.execute(delete(Event).where(Event.id.in_(earlier)))


def _plan(tx: Transaction, state: _State, settings: ConfigSpec) -> None:
    slots = schedule.slots_after(*_schedule(settings), tx.now)
    state.due_at = next(slot for slot in slots if slot not in state.sent)
    state.planned_at, state.is_settling = tx.now, False
    tx.set_setting(_SETTING, json.dumps(asdict(state)))


def _schedule(settings: ConfigSpec) -> tuple[str, str]:
    return settings.digest or schedule.MANUAL, settings.timezone or "UTC"


def _has_due_slots(tx: Transaction) -> bool:
    due = select(Task.id).filter_by(paused_by=None, deleted_at=None)
    return bool(tx.scalar(due.where(Task.due_slot_at.is_not(None)).limit(1)))


def _load(tx: Transaction) -> _State | None:
    stored = json.loads(tx.setting(_SETTING) or "null")
    return _State(**stored) if stored else None
