"""Who has changed a plan, or was refused, for the inbox."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sqlalchemy import select

from long_term_task.ledger.db.models import Event, Goal
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.inbox_types import PlanChange
from long_term_task.ledger.times import iso
from long_term_task.ledger.views.roster import Roster

_TITLES_SHOWN = 3
_EVENTS = ("plan_changed", "change_refused")


def since(tx: Transaction, roster: Roster, moment: float) -> list[PlanChange]:
    """Refusals first, then what others than the owner did, and the newest first."""
    folded: dict[object, PlanChange] = {}
    recent = select(Event).where(Event.name.in_(_EVENTS), Event.at >= moment)
    for event in tx.scalars(recent.order_by(Event.id.desc())):
        if not event.own_name or roster.rows[event.its_task_id].deleted_at:
            continue
        data, is_refused = event.data, event.name == "change_refused"
        named, by = roster.named(event.its_task_id), data.get("by") or data.get("via")
        for action, count, titles in _parts(tx, event, data):
            new: PlanChange = {
                **named,
                "at": iso(event.at),
                "by": by,
                "action": action,
                "refused": is_refused,
                "count": 0,
                "titles": [],
            }
            change = folded.setdefault((named["task_id"], by, action, is_refused), new)
            change["count"] += count
            if len(change["titles"]) < _TITLES_SHOWN:
                change["titles"] = [*dict.fromkeys([*change["titles"], *titles])][:_TITLES_SHOWN]
    return sorted(folded.values(), key=lambda each: (not each["refused"], each["by"] is None))


def _parts(
    tx: Transaction, event: Event, data: dict[str, Any]
) -> Iterator[tuple[str, int, Iterator[str]]]:
    """Skipping is left out, since a monitor does it on every quiet day."""
    if event.name == "change_refused":
        yield data["action"], 1, filter(None, [data["title"]])
    for action in ("added", "changed", "dropped", "reopened"):
        if ids := data.get(action):
            yield action, len(ids), (_title(tx, event, each) for each in ids[:_TITLES_SHOWN])


def _title(tx: Transaction, event: Event, goal_id: str) -> str:
    """A goal that left with its cycle is gone, and a later one may have its id."""
    title = select(Goal.title).filter_by(task_id=event.task_id, id=goal_id)
    return tx.scalar(title.where(Goal.created_at <= event.at)) or goal_id
