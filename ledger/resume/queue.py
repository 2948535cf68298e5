"""The resume queue: interrupted work, with its next step. Nothing is ever dropped from it."""

from __future__ import annotations

import hashlib
import os
import unicodedata
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from sqlalchemy import Select, func, select, update

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import QueueItem, QueueState, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, NotFoundError, RefusedError
from long_term_task.ledger.knowledge import judging
from long_term_task.ledger.times import iso_or_none
from long_term_task.ledger.types import QueueItemView, QueueStatus

STALE_SECONDS = 7 * 86_400
_COMPARED = 200


@dataclass
class Work:
    """What someone says about a piece of work. Blank fields leave an item's own as they are."""

    title: str
    context: str = ""
    acceptance: str = ""
    source: str = ""
    session: str = ""
    task_id: str | None = None

    def __post_init__(self) -> None:
        self.title = limits.require_title(self.title, "The title")
        for name in ("context", "acceptance", "source", "session"):
            text = limits.require_text(getattr(self, name) or "", f"The {name}").strip()
            is_long = name in ("context", "acceptance")
            limits.require_within(
                len(text.encode()),
                limits.ENTRY_BYTES if is_long else limits.TITLE_CHARS,
                f"The {name}",
                "bytes (64 KiB)" if is_long else "bytes",
                "Shorten it, or put the detail in a file and name that.",
            )
            setattr(self, name, text)


def queued() -> Select[QueueItem]:
    """In the order in which they come back: the highest priority, and then the oldest."""
    order = (QueueItem.priority.desc(), QueueItem.created_at, QueueItem.key)
    return select(QueueItem).filter_by(state="queued").order_by(*order)


def due(tx: Transaction) -> Select[QueueItem]:
    return queued().where(func.coalesce(QueueItem.not_before, 0) <= tx.now)


def count(tx: Transaction, query: Select[QueueItem]) -> int:
    return tx.scalar(query.with_only_columns(func.count(QueueItem.key)).order_by(None)) or 0


def titled(work: Work) -> Select[QueueItem]:
    """The unfinished items with this title, whatever its case and spacing."""
    return (
        select(QueueItem)
        .filter_by(title_digest=title_digest(work.title))
        .where(QueueItem.state.in_(("queued", "active")))
        .order_by(QueueItem.key.desc())
        .limit(_COMPARED)
    )


def add(tx: Transaction, work: Work) -> tuple[QueueItem, bool]:
    """Returns the item, and whether it is new. A near-identical one keeps its place."""
    if not work.context:
        raise InvalidInputError("The context is empty. Say what was done and what comes next.")
    for item in tx.scalars(titled(work)).all():
        is_ours = item.state == "queued" or item.session == work.session
        if is_ours and judging.same_request(item.context, work.context):
            # Repeating parked work doesn't take it from the conversation that will resume it.
            revise(tx, item, replace(work, session="") if item.is_parked else work)
            set_state(tx, item, "queued")
            return item, False
    return create(tx, work), True


def create(tx: Transaction, work: Work) -> QueueItem:
    require_room(tx)
    tx.add(item := draft(tx, work, _unused_id(tx)))
    tx.flush()
    return item


def draft(tx: Transaction, work: Work, item_id: str) -> QueueItem:
    item = QueueItem(id=item_id, created_at=tx.now)
    set_state(tx, item, "queued")
    revise(tx, item, work)
    return item


def set_state(tx: Transaction, item: QueueItem, state: QueueState) -> None:
    if item.state != state:
        tx.log("queue_item_changed", item=quote(item.id), state=state)  # A file can supply any id.
    item.state, item.updated_at = state, tx.now


def require_room(tx: Transaction, more: int = 1) -> None:
    remedy = "Finish or cancel some; `ltt queue list` shows them."
    size = count(tx, queued()) + more
    limits.require_within(size, limits.QUEUED_ITEMS, "The queue", "items", remedy)


def revise(tx: Transaction, item: QueueItem, work: Work) -> None:
    item.title, item.title_digest = work.title, title_digest(work.title)
    item.updated_at = tx.now
    for name in ("context", "acceptance", "source", "session"):
        setattr(item, name, getattr(work, name) or getattr(item, name) or "")
    item.task_id = work.task_id or item.task_id


def by_id(tx: Transaction, item_id: str) -> QueueItem | None:
    return tx.scalar(select(QueueItem).filter_by(id=limits.storable(str(item_id))))


def find(tx: Transaction, item_id: str) -> QueueItem:
    if item := by_id(tx, item_id):
        return item
    raise NotFoundError(f"The queue has no item {item_id!r}. `ltt queue list --all` shows the ids.")


def find_unfinished(tx: Transaction, item_id: str) -> QueueItem:
    item = find(tx, item_id)
    if item.state not in ("queued", "active"):
        raise RefusedError(
            f"Item {item.id} is {item.state}. Run `ltt queue restore {item.id}` first."
        )
    item.updated_at = tx.now
    return item


def cancel(tx: Transaction, item_id: str) -> QueueItem:
    item = find(tx, item_id)
    if item.state in ("queued", "active"):
        set_state(tx, item, "cancelled")
    return item


def defer(tx: Transaction, item_id: str, until: float) -> QueueItem:
    item = find_unfinished(tx, item_id)
    set_state(tx, item, "queued")
    item.not_before = until
    return item


def prioritize(tx: Transaction, item_id: str, priority: int) -> QueueItem:
    if not isinstance(priority, int) or abs(priority) > 1_000_000:
        raise InvalidInputError(
            "A priority is a whole number within ±1,000,000. Higher goes first."
        )
    item = find_unfinished(tx, item_id)
    item.priority = priority
    return item


def restore(tx: Transaction, item_id: str) -> QueueItem:
    """Put an item back in its old place, free for anyone and no longer deferred."""
    item = find(tx, item_id)
    require_room(tx, item.state != "queued")
    set_state(tx, item, "queued")
    item.not_before, item.is_parked = None, False
    return item


def clear(tx: Transaction) -> None:
    tx.log("queue_cleared")
    tx.execute(
        update(QueueItem).filter_by(state="queued").values(state="cleared", updated_at=tx.now)
    )


def finish_with_task(tx: Transaction, task: Task) -> None:
    """Mark the items that are linked to the task as done, when its cycle completes."""
    linked = select(QueueItem).filter_by(task_id=task.id)
    for item in tx.scalars(linked.where(QueueItem.state.in_(("queued", "active")))):
        set_state(tx, item, "done")


def stale(tx: Transaction) -> list[QueueItemView]:
    old = due(tx).where(QueueItem.created_at < tx.now - STALE_SECONDS)
    return [as_json(item) for item in tx.scalars(old)]


def status(tx: Transaction) -> QueueStatus:
    def tally(column: Any) -> dict[str, int]:
        counts: dict[str, int] = {}
        query = select(column, func.count()).where(QueueItem.state == "queued").group_by(column)
        for name, number in tx.execute(query):
            counts[name or "unknown"] = counts.get(name or "unknown", 0) + number
        return counts

    return {
        "status": "ok",
        "count": count(tx, queued()),
        "by_source": tally(QueueItem.source),
        "by_session": tally(QueueItem.session),
        "stale": stale(tx),
    }


def as_json(item: QueueItem) -> QueueItemView:
    return {
        "id": item.id,
        "title": item.title,
        "context": item.context,
        "acceptance": item.acceptance,
        "source": item.source,
        "session": item.session,
        "created_at": int(item.created_at),
        "updated_at": int(item.updated_at),
        "state": item.state,
        "priority": item.priority,
        "deferred_until": iso_or_none(item.not_before),
        "task_id": item.task_id,
    }


def title_digest(title: str) -> str:
    plain = "".join(unicodedata.normalize("NFKC", title).casefold().split())
    return hashlib.sha256(plain.encode()).hexdigest()[:24]


def _unused_id(tx: Transaction) -> str:
    while by_id(tx, item_id := f"q{os.urandom(4).hex()[1:]}"):
        pass
    return item_id
