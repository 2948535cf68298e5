"""What a source's change is for others: a value for later goals, and news for the owner."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any, NotRequired, TypedDict

from sqlalchemy import bindparam, select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import Goal, Source, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.event_types import SourceChanged
from long_term_task.ledger.execution import comparison, sources
from long_term_task.ledger.execution.comparison import Line, Run
from long_term_task.ledger.plans import graph
from long_term_task.text import label_of, shorten

_LINES_IN_AN_EVENT, _LINE_CHARS = 20, 1000
_CHANGES = (
    select(Goal.id, Goal.item_id, Source.change_json)
    .join(Source, (Goal.task_id == Source.task_id) & (Goal.id == Source.goal_id))
    .where(Source.task_id == bindparam("task"), Source.cycle == bindparam("cycle"))
    .where(Goal.result_json.is_not(None), Source.broken_since.is_(None))
    .order_by(Goal.position)
)


class Change(TypedDict):
    source: str
    added: list[Any]
    """Lines, or a list's items."""
    removed: list[str]
    baseline: bool
    """There was nothing to compare with, so all of it is `added`."""
    diff: NotRequired[list[Line]]
    """For lines. Later goals' input is without it."""


def of_lines(row: Source, diff: list[Line]) -> Change:
    added, removed = ([text for sign, text in diff if sign == each] for each in "+-")
    return {"source": row.name, "added": added, "removed": removed, "baseline": False, "diff": diff}


def of_additions(row: Source, added: list[Any], *, is_baseline: bool) -> Change:
    return {"source": row.name, "added": added, "removed": [], "baseline": is_baseline}


def keep(row: Source, change: Change) -> None:
    row.is_baseline = change["baseline"]
    row.change_json = limits.require_json(change, "The result")


def seen_by(tx: Transaction, task: Task, goal: Goal | None) -> dict[str, Change]:
    """By goal id, in plan order. As in `results`, an item has its own steps and no other item's."""
    query, own = _CHANGES, goal and goal.item_id
    if goal and own:
        in_batch = Goal.id.startswith(f"{graph.batch_id(goal)}.", autoescape=True)
        query = query.where(~in_batch | (Goal.item_id == own))
    return {
        goal_id.removeprefix(f"{own}.") if item_id == own else goal_id: json.loads(change)
        for goal_id, item_id, change in tx.execute(query, {"task": task.id, "cycle": task.cycle})
        if change
    }


def as_input(tx: Transaction, task: Task, goal: Goal) -> dict[str, dict[str, Any]]:
    return {
        goal_id: {name: value for name, value in change.items() if name != "diff"}
        for goal_id, change in seen_by(tx, task, goal).items()
    }


def announce(tx: Transaction, task: Task, goal: Goal, change: Change, *, is_taken_up: bool) -> None:
    words = by_word(change)
    changed: SourceChanged = {
        **sources.named(goal),
        "added": _first(change["added"]),
        "removed": _first(change["removed"]),
        "words": words[:_LINES_IN_AN_EVENT],
        "more": max(len(words) - _LINES_IN_AN_EVENT, 0),
        "taken_up": is_taken_up,
    }
    events.emit(tx, task, source_changed=json.loads(limits.require_json(changed, "The change")))


def by_word(change: Change) -> list[list[Run]]:
    if "diff" in change:
        return list(comparison.by_word(change["diff"]))
    return [[("added", headline(each))] for each in change["added"]]


def headline(item: Any) -> str:
    link = isinstance(item, dict) and (item.get("link") or item.get("url"))
    if isinstance(item, str):
        return shorten(item, _LINE_CHARS)
    return f"{label_of(item)} <{link[:_LINE_CHARS]}>" if isinstance(link, str) else label_of(item)


def _first(values: Sequence[Any]) -> list[str]:
    return list(map(headline, islice(values, _LINES_IN_AN_EVENT)))
