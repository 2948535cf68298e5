"""Events on their way to receivers. They enter in the transaction that makes the event.

Each receiver gets its events in order, so only its oldest is ever tried. A delivered one is
deleted, and one whose time has run out is kept.
"""

from __future__ import annotations

import hashlib
import os
import random
from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import func, select, update

from long_term_task.backoff import backoff
from long_term_task.ledger import config, limits, processes
from long_term_task.ledger.db.models import Delivery, Event, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.specs import targets
from long_term_task.ledger.specs.config import ConfigSpec
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import Undelivered

GIVE_UP_SECONDS = 24 * 3600
# After a long sleep, a laptop makes its first tries before the network is back.
FEWEST_TRIES = 10
_LONGEST_BACKOFF_SECONDS = 600
_SENDING_SECONDS = 60
_SHOWN_SECONDS = 7 * 86_400
_GONE = (
    "it answered 410, so nothing more is sent to it; change its address, or pause and resume the "
    "task to try it again"
)
_FOR_PEOPLE = (
    "brief_published", "executor_orphaned", "schedule_missed", "subtask_failed", "budget_warning",
    "budget_exceeded", "question_asked", "item_given_up", "source_broken", "source_recovered",
    "edit_undone",
)  # fmt: skip

# With a digest, these still reach the default receivers at once, as work waits for a person.
_URGENT = (
    "goal_ready", "question_asked", "task_failed_final", "subtask_failed", "task_paused",
    "budget_exceeded",
)  # fmt: skip


def enqueue(tx: Transaction, task: Task, event: Event) -> None:
    settings = config.read(tx)
    listed = list(_targets(tx, task, event, settings))
    if event.own_name == "task_resumed":
        named = listed if task.settings.get("notify") else config.default_receivers(settings)
        disabled = update(Delivery).where(Delivery.receiver.in_([*map(receiver_of, named)]))
        tx.execute(disabled.filter_by(error=_GONE).values(error="it answered 410"))
    wanting = [each for each in listed if _wants(each, task, event)]
    if wanting and _repeats_progress(tx, event):
        wanting = [each for each in wanting if "webhook" in each]
    if is_decision(event):  # Whoever else hears of it, this is where it can be answered.
        wanting += config.chat_targets(settings)
    add(tx, event, wanting)


def is_decision(event: Event) -> bool:
    is_approval = event.own_name == "goal_ready" and event.data["kind"] == "approval"
    return is_approval or event.own_name == "question_asked"


def add(tx: Transaction, event: Event, receivers: list[dict[str, Any]]) -> None:
    for receiver, target in {receiver_of(each): each for each in receivers}.items():
        tx.flush()  # For the event's id.
        delivery = Delivery(
            event_id=event.id,
            receiver=receiver,
            task_id=event.task_id,
            target=target,
            next_at=tx.now,
        )
        if _is_disabled(tx, receiver):  # It is still recorded, so that `check` keeps saying so.
            delivery.gave_up_at, delivery.error = tx.now, _GONE
        else:
            tx.has_deliveries = True
        tx.add(delivery)


def next_deliveries(tx: Transaction, receiver: str | None = None) -> list[Delivery]:
    """The oldest delivery of each receiver, or of one, unless someone is sending it now."""
    first = select(Delivery.receiver, func.min(Delivery.event_id)).filter_by(gave_up_at=None)
    if receiver:
        first = first.filter_by(receiver=receiver)
    found = [
        tx.get_one(Delivery, (name, event_id))
        for name, event_id in tx.execute(first.group_by(Delivery.receiver)).all()
    ]
    return [each for each in found if not _is_being_sent(tx, each)]


def take(tx: Transaction, delivery: Delivery) -> None:
    """Count the try before sending, so that the backoff applies even if the sender dies."""
    delivery.tries += 1
    delivery.tried_at, delivery.sender = tx.now, processes.identify(os.getpid())
    delivery.next_at = tx.now + _backoff(delivery)


def settle(
    tx: Transaction,
    taken: Delivery,
    error: str | None,
    *,
    is_final: bool = False,
    retry_after: float = 0,
) -> None:
    """Record a try's result: delete the delivery, schedule its retry, or give up on it."""
    if (delivery := tx.get(Delivery, (taken.receiver, taken.event_id))) is None:
        return
    if error is None:
        tx.delete(delivery)
        return
    delivery.error, delivery.sender = limits.storable(error)[: limits.ERROR_CHARS], None
    delivery.next_at = tx.now + max(_backoff(delivery), min(retry_after, GIVE_UP_SECONDS))
    if is_final:
        delivery.gave_up_at = tx.now
    elif delivery.tries >= FEWEST_TRIES:
        # All that are too old go together, so that a backlog behind a dead receiver ends too.
        is_old = select(Event.id).where(
            Event.id == Delivery.event_id, Event.at < tx.now - GIVE_UP_SECONDS
        )
        waiting = update(Delivery).filter_by(receiver=delivery.receiver, gave_up_at=None)
        tx.execute(waiting.where(is_old.exists()).values(gave_up_at=tx.now, error=delivery.error))
    if retry_after:  # It holds for the receiver, so also for the next event if this one is dropped.
        behind = update(Delivery).filter_by(receiver=delivery.receiver, gave_up_at=None)
        tx.execute(behind.values(next_at=delivery.next_at))


def disable(tx: Transaction, taken: Delivery) -> None:
    """The receiver is gone. Give up on what waits for it, and on later events too."""
    waiting = update(Delivery).filter_by(receiver=taken.receiver, gave_up_at=None)
    tx.execute(waiting.values(gave_up_at=tx.now, error=_GONE, sender=None))


def undelivered(tx: Transaction, task: Task | None = None) -> list[Undelivered]:
    """For each failing receiver: how many events wait, how many were given up on, and why."""
    is_recent = func.coalesce(Delivery.gave_up_at, tx.now) > tx.now - _SHOWN_SECONDS
    chosen = [is_recent, *([Delivery.task_id == task.id] if task else [])]
    counts = select(Delivery.receiver, func.count(), func.count(Delivery.gave_up_at)).where(*chosen)
    troubles: list[Undelivered] = []
    for receiver, total, given_up in tx.execute(counts.group_by(Delivery.receiver)).all():
        own = select(Delivery).filter_by(receiver=receiver).where(is_recent)
        last = tx.scalars(
            own.order_by(Delivery.tried_at.desc().nulls_last(), Delivery.event_id).limit(1)
        ).one()
        is_late = tx.now - tx.get_one(Event, last.event_id).at > _SENDING_SECONDS
        if last.error or given_up or is_late:
            troubles.append(
                {
                    "receiver": targets.describe(last.target),
                    "waiting": total - given_up,
                    "given_up": given_up,
                    "error": last.error
                    or ("no answer" if last.tries else "nothing has tried to send it"),
                    "last_try": iso(last.tried_at) if last.tried_at else None,
                }
            )
    return troubles


def in_words(trouble: Undelivered) -> str:
    return "Events for {receiver}: {waiting} waiting, {given_up} given up on ({error}).".format(
        **trouble
    )


def _targets(
    tx: Transaction, task: Task, event: Event, settings: ConfigSpec
) -> Iterator[dict[str, Any]]:
    """The task's receivers or the default ones, and also its parent's when a subtask is blocked."""
    if own := task.settings.get("notify"):
        if task.paused_by != "import":  # The user has not yet trusted its receivers.
            yield from own
    elif not task.parent_id:
        is_for_digest = settings.digest and not _is_urgent(task, event)
        for target in config.default_receivers(settings):
            wakes_agent = "openclaw" in target and event.own_name == "goal_ready"
            if not is_for_digest or "events" in target or wakes_agent:
                yield target
    is_blocked = event.own_name in ("goal_ready", "question_asked", "executor_orphaned")
    if is_blocked and task.parent_id and (parent := tx.get(Task, task.parent_id)):
        yield from _targets(tx, parent, event, settings)


def _is_urgent(task: Task, event: Event) -> bool:
    is_urgent = event.own_name in _URGENT and event.data.get("paused", True)
    return bool(is_urgent) and _wants({}, task, event)


def _wants(target: Mapping[str, Any], task: Task, event: Event) -> bool:
    name, data = event.name, event.data
    if "webhook" in target and "events" not in target:  # It keeps a copy of the whole log.
        return True
    if name == "brief_published" and not (data.get("changes") or data.get("delivered")):
        return False
    if name == "task_completed" and data.get("nothing_new"):
        return False
    if "events" in target:
        return name in target["events"]
    if event.own_name is None:
        return False
    if name == "goal_ready":
        return "openclaw" in target or data["kind"] == "approval"
    if name == "task_completed":
        return task.spec.schedule == "manual" or bool(data.get("failed"))
    if name == "task_failed_final":
        return not task.is_failing
    if name == "task_paused":
        return data.get("by") == "failing"
    if name == "source_changed":
        return not data["taken_up"]
    if name == "goal_deferred":
        return bool(data.get("needs_owner"))
    return name in _FOR_PEOPLE


def _repeats_progress(tx: Transaction, event: Event) -> bool:
    """One step can pass several milestones, and their messages would all read the same."""
    if event.name != "progress_milestone":
        return False
    same = select(Event).filter_by(name=event.name, task_id=event.task_id).order_by(Event.id.desc())
    before = tx.scalar(same.offset(1).limit(1))
    keys = ("cycle", "current_percent", "milestone_percent")
    now, then = ([each.data.get(key) for key in keys] for each in (event, before or event))
    return now[:2] == then[:2] and now != then


def receiver_of(target: Mapping[str, Any]) -> str:
    address = sorted((key, value) for key, value in target.items() if key != "events")
    return hashlib.sha256(ascii(address).encode()).hexdigest()[:16]


def _is_disabled(tx: Transaction, receiver: str) -> bool:
    errors = select(Delivery.error).filter_by(receiver=receiver)
    return tx.scalar(errors.order_by(Delivery.event_id.desc()).limit(1)) == _GONE


def _backoff(delivery: Delivery) -> float:
    return backoff(1, delivery.tries, _LONGEST_BACKOFF_SECONDS) * random.uniform(0.8, 1)


def _is_being_sent(tx: Transaction, delivery: Delivery) -> bool:
    is_fresh = tx.now - (delivery.tried_at or 0) < _SENDING_SECONDS
    return bool(delivery.sender and is_fresh and not processes.is_dead(delivery.sender))
