"""The results of every cycle, and which of them are delivered."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Attempt, Finding, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import NotFoundError
from long_term_task.ledger.knowledge import scopes
from long_term_task.ledger.plans import graph
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import Delivered, StoredResult
from long_term_task.text import readable, text_or_json

_DELIVERED_SHOWN, _DELIVERED_CHARS = 20, 12_000


def describe(tx: Transaction, task: Task, goal: Goal, attempt: Attempt) -> None:
    """Note on a finished attempt what its goal can't tell once the cycle is over."""
    attempt.is_delivered = is_delivered(tx, task, goal) or None
    if goal.item_id:
        attempt.item = limits.storable(goal.item_label)
        attempt.item_key = _item_key(tx, task, goal) if goal.kind == "agent" else None


def with_results() -> Select[Attempt]:
    return (
        select(Attempt).filter_by(outcome="done").where(Attempt.result_json.not_in(("null", '""')))
    )


def last_of(tx: Transaction, task: Task, goal: Goal) -> Any:
    """The goal's result in an earlier cycle; in a batch, that for the same item."""
    if not goal.item_id:
        return json.loads(goal.previous_json or "null")
    same = with_results().filter_by(task_id=task.id, item_key=_item_key(tx, task, goal))
    last = tx.scalar(same.where(Attempt.cycle < task.cycle).order_by(Attempt.id.desc()).limit(1))
    return last and json.loads(last.result_json or "null")


def find(tx: Transaction, task: Task, name: str | None, cycle: int | None) -> list[StoredResult]:
    """With no cycle, the latest that has any. With no goal either, what is delivered goes first."""
    if name is not None:
        rows = _of_goal(tx, task, limits.require_text(name, "The goal"), cycle)
    else:
        rows = [] if cycle is not None else _latest(tx, task, None, Attempt.is_delivered.is_(True))
        rows = rows or _latest(tx, task, cycle)
    if not rows:
        whose = f"Task {task.id}" if name is None else f"Goal {name!r} of task {task.id}"
        when = "yet" if cycle is None else f"in cycle {cycle}"
        raise NotFoundError(
            f"{whose} has no result {when}. `ltt status {task.id}` shows the goals and the cycle."
        )
    return [
        {
            "task_id": task.id,
            "cycle": row.cycle,
            "goal_id": row.goal_id,
            "title": row.goal_title,
            "item": row.item,
            "finished_at": iso(row.ended_at or row.started_at),
            "result": json.loads(row.result_json or "null"),
        }
        for row in rows
    ]


def delivered(tx: Transaction, task: Task, cycle: int | None) -> list[Attempt]:
    """Those of one cycle, or of the latest that has any."""
    return _latest(tx, task, cycle, Attempt.is_delivered.is_(True), Attempt.result_json != "[]")


def fitted(tx: Transaction, rows: Sequence[Attempt]) -> list[Delivered]:
    """The first few, each cut after a line or a word to its share of the room."""
    shown: list[Delivered] = []
    for row in rows[:_DELIVERED_SHOWN]:
        whole = text = readable(as_text(json.loads(row.result_json or "null"))).strip()
        if len(whole) > (room := _DELIVERED_CHARS // len(rows[:_DELIVERED_SHOWN])):
            ends = (whole.rfind(mark, room * 3 // 4, room) for mark in ("\n", "。", " "))
            text = whole[: next((end + 1 for end in ends if end > 0), room)].rstrip()
        shown.append(
            {
                "goal_id": row.goal_id,
                "title": row.goal_title,
                "item": row.item,
                "text": limits.storable(text),
                "left_out": len(whole) - len(text),
            }
        )
        if _gave_not_found(tx, row):
            shown[-1]["not_found"] = True
    return shown


def _gave_not_found(tx: Transaction, row: Attempt) -> bool:
    """In that cycle, or in an earlier one if it still stands. A batch's ids last only a cycle."""
    own = select(Finding.number).filter_by(task_id=row.task_id, goal_id=row.goal_id)
    counts = Finding.cycle == row.cycle
    if row.item is None:
        counts |= (Finding.cycle < row.cycle) & (Finding.status == "standing")
    return tx.scalar(own.filter_by(evidence="not_found").where(counts).limit(1)) is not None


def as_text(result: Any) -> str:
    """For a person: a list has a paragraph for each entry, and a mapping a line for each key."""
    if isinstance(result, list) and result:
        return "\n\n".join(map(as_text, result))
    if isinstance(result, dict) and result:
        return "\n".join(f"{key}: {text_or_json(each)}" for key, each in result.items())
    return text_or_json(result)


def _latest(
    tx: Transaction, task: Task, cycle: int | None, *chosen: ColumnElement[bool]
) -> list[Attempt]:
    """Each goal's last result in the cycle, since a goal may have been done again."""
    query = with_results().filter_by(task_id=task.id).where(*chosen)
    if cycle is None:
        cycle = tx.scalar(query.with_only_columns(func.max(Attempt.cycle)))
    if not (cycle and 0 < cycle <= task.cycle):
        return []
    rows = tx.scalars(query.where(Attempt.cycle == cycle).order_by(Attempt.id))
    last = {row.goal_id: row for row in rows}
    return sorted(last.values(), key=lambda row: row.goal_key)


def _of_goal(tx: Transaction, task: Task, name: str, cycle: int | None) -> list[Attempt]:
    """A goal that has left the plan is found too. A batch gives the last result of each item."""
    titled = select(Goal).filter_by(task_id=task.id, title=name.strip(), item_id=None)
    goal = graph.by_id(tx, task, name) or tx.scalar(titled.limit(1))
    name = goal.id if goal else name
    if own := _latest(tx, task, cycle, Attempt.goal_id == name):
        return own
    items = {}
    below = _latest(tx, task, cycle, Attempt.goal_id.startswith(f"{name}.", autoescape=True))
    for row in sorted(below, key=lambda row: row.id):
        number = re.match(r"\d+(?=\.|$)", row.goal_id[len(name) + 1 :])
        items[number[0] if number else row.goal_id] = row
    if items or not goal:
        by_title = Attempt.goal_title == name.strip()
        return sorted(items.values(), key=lambda row: row.goal_key) or _latest(
            tx, task, cycle, by_title
        )
    family = [each.id for each in graph.with_descendants(goal, graph.all_goals(tx, task))]
    return _latest(tx, task, cycle, Attempt.goal_id.in_(family))


def is_delivered(tx: Transaction, task: Task, goal: Goal) -> bool:
    """A group's result is that of its last step. Each item has its batch's `deliver`."""
    while not goal.settings.get("deliver"):
        if goal.id == goal.item_id or not goal.parent_id or goal.added_by:
            return False
        steps = select(Goal.key).filter_by(task_id=task.id, parent_id=goal.parent_id, added_by=None)
        parent = graph.by_id(tx, task, goal.parent_id)
        if not (parent and parent.kind == "group" and (parent.parent_id or parent.spec.deliver)):
            return False
        if tx.scalar(steps.where(Goal.position > goal.position, Goal.status != "dropped").limit(1)):
            return False
        goal = parent
    return True


def _item_key(tx: Transaction, task: Task, goal: Goal) -> str:
    return f"{scopes.of_goal(tx, task, goal)}{goal.id.removeprefix(goal.item_id or '')}"
