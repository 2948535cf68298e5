"""The budget over all tasks. At a cap, agents' goals wait until its day or month is over."""

from __future__ import annotations

import json
from typing import NamedTuple

from sqlalchemy import select

from long_term_task.ledger import config, events
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import spending
from long_term_task.ledger.plans import graph
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import CapView, Spent

REASON = "cap"
"""The `deferred_for` of a goal that waits."""
WARNING_SHARE = 0.8

_TOLD = "caps_told"
_TOLD_KEPT = 100


class Cap(NamedTuple):
    period: spending.Period
    kind: str
    used: float
    limit: float
    until: float
    spent: Spent
    """All that was used in the period."""

    def as_json(self) -> CapView:
        return {
            "period": self.period,
            "kind": self.kind,
            "used": self.used,
            "limit": self.limit,
            "until": iso(self.until),
        }


def in_force(tx: Transaction) -> list[Cap]:
    settings, found = config.read(tx), list[Cap]()
    for period in spending.PERIODS:
        if limits := settings.budget.get(period):
            start, end = spending.span(period, tx.now, settings.timezone or "UTC")
            spent = spending.between(tx, start, end)
            found += (
                Cap(period, kind, spent[kind] or 0, limits[kind], end, spent)
                for kind in spending.MEASURES
                if kind in limits
            )
    return found


def reached(tx: Transaction) -> Cap | None:
    """The one that holds agents up for longest, if any does."""
    full = (cap for cap in in_force(tx) if cap.used >= cap.limit)
    return max(full, key=lambda cap: cap.until, default=None)


def hold_if_reached(tx: Transaction, task: Task, goal: Goal) -> bool:
    """Have the goal wait, without an attempt. So do the task's other agents' goals, at once."""
    if (cap := reached(tx)) is None:
        return False
    for each in (goal, *graph.ready(tx, task, ("agent",))):
        each.retry_at, each.deferred_for, each.updated_at = cap.until, REASON, tx.now
    events.emit(
        tx,
        task,
        goal_deferred={
            "goal_id": goal.id,
            "title": goal.title,
            "reason": REASON,
            "until": iso(cap.until),
            "detail": None,
        },
    )
    announce(tx)
    return True


def reconsider(tx: Transaction) -> None:
    """The caps or the clock have changed, and so may the time at which waiting goals go on."""
    until = cap.until if (cap := reached(tx)) else tx.now
    held = select(Goal).filter_by(status="todo", deferred_for=REASON)
    for goal in tx.scalars(held.where(Goal.retry_at > tx.now)).all():
        goal.retry_at = until
    announce(tx)


def announce(tx: Transaction) -> None:
    """Once for each cap in each period, and again if the cap is changed."""
    for cap in in_force(tx):
        if cap.used >= cap.limit:
            if _is_news(tx, "reached", cap):
                events.emit_for_all(tx, cap_reached=cap.as_json())
        elif cap.used >= WARNING_SHARE * cap.limit and _is_news(tx, "warning", cap):
            events.emit_for_all(tx, cap_warning=cap.as_json())


def _is_news(tx: Transaction, level: str, cap: Cap) -> bool:
    told, news = json.loads(tx.setting(_TOLD) or "[]"), [level, cap.period, cap.kind, cap.limit]
    if (key := [*news, cap.until]) in told:
        return False
    tx.set_setting(_TOLD, json.dumps([*told, key][-_TOLD_KEPT:]))
    return True
