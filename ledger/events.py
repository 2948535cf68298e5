"""The append-only record of what happened to each task."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from sqlalchemy import bindparam, func, select

from long_term_task.ledger import config, limits, outbox
from long_term_task.ledger.db.models import Event, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import Events, LedgerEvents
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import EventView
from long_term_task.text import shorten

_LARGEST_INTEGER = 2**63 - 1
_REFUSED = "events_refused"
_REFUSED_SHOWN_SECONDS = 3 * 86_400
# Ordered by id, SQLite would read all of the task's events, and this runs for every goal.
_NAMED = (
    select(Event).filter_by(name=bindparam("name"), task_id=bindparam("task")).order_by(Event.at)
)


def emit(tx: Transaction, task: Task, /, **event: Unpack[Events]) -> None:
    """Record an event and queue its deliveries: `emit(tx, task, task_paused={"by": "user"})`."""
    data: Any
    [(name, data)] = event.items()
    tx.log(name, task=task.id, cycle=task.cycle, goal=data.get("goal_id"))
    _append(tx, task, name, data)


def emit_for_all(
    tx: Transaction, to: list[dict[str, Any]] | None = None, /, **event: Unpack[LedgerEvents]
) -> None:
    """An event of no task, for the default receivers or for those of them in `to`."""
    data: Any
    [(name, data)] = event.items()
    tx.log(name)
    tx.add(row := Event(name=name, data=data, at=tx.now))
    receivers = config.default_receivers(config.read(tx)) if to is None else to
    outbox.add(tx, row, [each for each in receivers if name in each.get("events", (name,))])


def emit_reported(tx: Transaction, task: Task, name: str, data: Mapping[str, Any]) -> None:
    """Record an event from a user's own tracker, marked so that `Event.own_name` is None."""
    name = limits.require_title(name, "The event's name", 100)
    if not isinstance(data, Mapping):
        raise InvalidInputError("The event's data must be a mapping, such as {'step': 2}.")
    text = limits.require_json(dict(data), "The event's data")
    limits.require_within(
        len(text.encode()), limits.RESULT_BYTES, "The event", "bytes", "Shorten it."
    )
    tx.log("tracker_event", task=task.id, cycle=task.cycle)
    _append(tx, task, name, json.loads(text) | {"source": "tracker"})


def _append(tx: Transaction, task: Task, name: str, data: Mapping[str, Any]) -> None:
    data = {"cycle": task.cycle, **data, "task_id": task.id, "task_name": task.name}
    tx.add(event := Event(task_id=task.id, name=name, data=data, at=tx.now))
    tx.events.append(event)
    outbox.enqueue(tx, task, event)


def as_json(event: Event) -> EventView:
    return {"id": event.id, "event": event.name, "data": event.data, "timestamp": iso(event.at)}


def recent(tx: Transaction, task: Task, limit: int) -> list[EventView]:
    """The last events, oldest first."""
    limit = min(max(limit, 0), 2**31 - 1)
    query = select(Event).filter_by(task_id=task.id).order_by(Event.id.desc()).limit(limit)
    return [as_json(event) for event in tx.scalars(query)][::-1]


def after(tx: Transaction, task: Task, event_id: int) -> Iterable[Event]:
    event_id = min(max(event_id, 0), _LARGEST_INTEGER)
    query = select(Event).where(Event.task_id == task.id, Event.id > event_id).order_by(Event.id)
    return tx.scalars(query.execution_options(yield_per=1000))


def last_id(tx: Transaction) -> int:
    return tx.scalar(select(func.max(Event.id))) or 0


def note_refused(tx: Transaction, event: Event, cause: str) -> None:
    """Prefect would not take this event. The latest few are kept for `ltt doctor`."""
    cause = shorten(" ".join(cause.split()), 200)
    noted = [*_refused(tx), (tx.now, f"event {event.id} of task {event.task_id} ({cause})")]
    tx.set_setting(_REFUSED, json.dumps(noted[-5:]))


def recently_refused(tx: Transaction) -> list[str]:
    return [text for at, text in _refused(tx) if abs(tx.now - at) < _REFUSED_SHOWN_SECONDS]


def _refused(tx: Transaction) -> list[tuple[float, str]]:
    return list(json.loads(tx.setting(_REFUSED) or "[]"))


def named(tx: Transaction, task: Task, name: str) -> list[Event]:
    """All that ltt has emitted under a name, oldest first."""
    found = tx.scalars(_NAMED, {"name": name, "task": task.id})
    return sorted((each for each in found if each.own_name), key=lambda each: each.id)
