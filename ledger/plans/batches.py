"""`for_each`: a goal that becomes one ordinary goal for each item, once it is no longer blocked.

The batch's own settings, with its children, are the pattern. Item 3 of `notes` is the goal
`notes.3`, and its child `draft` is `notes.3.draft`. They end with the cycle.
"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

from sqlalchemy import select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import GoalCompleted
from long_term_task.ledger.plans import graph, reconcile
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.spec import GoalSpec


def of_task(tx: Transaction, task: Task) -> list[Goal]:
    query = select(Goal).filter_by(task_id=task.id, kind="batch")
    return list(tx.scalars(query)) if task.has_batches else []


def feeds_one(tx: Transaction, task: Task, goal: Goal) -> bool:
    live = (each for each in of_task(tx, task) if each.status != "dropped")
    return not goal.item_id and any(each.settings["for_each"] == goal.id for each in live)


def as_list(goal: Goal, result: Any) -> list[Any]:
    """Text, such as a command's output, may be a JSON list, or have one item a line."""
    if isinstance(listed := list_in(result), list):
        return listed
    is_text = isinstance(result, str) and not result.lstrip().startswith(("[", "{"))
    if not is_text or goal.kind in ("agent", "fetch"):
        raise InvalidInputError(
            f"The result of {goal.id} feeds a `for_each`, so it must be a list, such as "
            f'["a", "b"]. It is: {json.dumps(result, ensure_ascii=False)[:200]}'
        )
    return [line.strip() for line in result.splitlines() if line.strip()]


def list_in(result: Any) -> Any:
    """The list that this text is the JSON of, or else the result as it is."""
    try:
        return (
            json.loads(result) if isinstance(result, str) and result.lstrip()[:1] == "[" else result
        )
    except (ValueError, RecursionError):
        return result


def advance(tx: Transaction, task: Task) -> None:
    """Make the items of each batch that can start, and finish each whose items have ended."""
    while due := next(filter(_is_due, of_task(tx, task)), None):
        if due.handed_in:
            _finish(tx, task, due)
        else:
            _expand(tx, task, due)


def refresh(tx: Transaction, task: Task) -> None:
    """After a change to the file: the items that are yet to succeed get the new pattern."""
    if not (expanded := [each for each in of_task(tx, task) if each.handed_in]):
        return
    goals = {goal.id: goal for goal in graph.all_goals(tx, task)}
    for batch in expanded:
        for item in _items(list(goals.values()), batch):
            for entry, _, _ in spec.walk([_pattern(batch, item.id)]):
                goal = goals.get(entry.id or "")
                if goal and (goal.status != "done" or item.has_failed):
                    reconcile.revise(tx, goal, entry)
    graph.link(tx, task, list(goals.values()))


def _is_due(batch: Goal) -> bool:
    has_open_items = batch.handed_in and batch.open_children
    return batch.status == "todo" and not (batch.blockers or has_open_items)


def _expand(tx: Transaction, task: Task, batch: Goal) -> None:
    if isinstance(items := batch.settings["for_each"], str):
        source = graph.by_id(tx, task, items)
        # One that failed, or was skipped or dropped, has no result.
        items = as_list(source, source.result) if source and source.result_json else []
    goals = graph.all_goals(tx, task)
    # A batch that has been reopened still has the items that it had.
    earlier = [goal for goal in graph.with_descendants(batch, goals) if goal.item_id]
    for goal in earlier:
        tx.delete(goal)
    tx.flush()
    steps = sum(1 for _ in spec.walk([batch.spec]))
    spec.require_size(len(goals) - len(earlier) + steps * len(items))
    batch.handed_in = True
    entries = [_pattern(batch, f"{batch.id}.{n}") for n in range(1, len(items) + 1)]
    added = iter(reconcile.insert(tx, task, entries, origin="cycle", parent_id=batch.id))
    for entry, item in zip(entries, items, strict=True):
        for goal in (next(added) for _ in range(steps)):
            goal.item_id, goal.item_json = entry.id, limits.require_json(item, "An item")
            goal.revision, goal.last_error = batch.revision, batch.last_error
    batch.last_error = None
    tx.log("batch_expanded", task=task.id, goal=batch.id, items=len(items))


def _pattern(batch: Goal, item_id: str) -> GoalSpec:
    """The title stays as it was written, since a title is an instruction and an item is data."""
    root = batch.spec
    steps = [each for each, _, _ in spec.walk(root.goals)]
    names = {id(each): f"{item_id}.{each.id or n}" for n, each in enumerate(steps, start=1)}
    renamed = {each.id: names[id(each)] for each in steps if each.id}

    def copy(step: GoalSpec) -> GoalSpec:
        return replace(
            step,
            id=names[id(step)],
            needs=step.needs and [renamed.get(need, need) for need in step.needs],
            redo=step.redo and renamed.get(step.redo, step.redo),
            goals=list(map(copy, step.goals)),
        )

    redo = root.redo and renamed.get(root.redo, root.redo)
    children = list(map(copy, root.goals))
    return replace(root, id=item_id, for_each=None, needs=[], redo=redo, goals=children)


def _finish(tx: Transaction, task: Task, batch: Goal) -> None:
    """An item's result is its goal's own, or else its last step's. A failed item's is null."""
    goals = graph.all_goals(tx, task)
    last: dict[str | None, str] = defaultdict(lambda: "null")
    last |= {goal.item_id: goal.result_json for goal in goals if goal.result_json}
    results = (
        "null" if item.has_failed else item.result_json or last[item.id]
        for item in _items(goals, batch)
    )
    batch.result_json = f"[{', '.join(results)}]"
    graph.set_status(tx, task, batch, "done")
    graph.link(tx, task, goals)
    completed: GoalCompleted = {
        "goal_id": batch.id,
        "title": batch.title,
        "agent_id": None,
        "result_key": None,
        "current_step": task.current_step,
        "total_steps": task.total_steps,
    }
    events.emit(tx, task, goal_completed=completed)


def _items(goals: list[Goal], batch: Goal) -> list[Goal]:
    return [goal for goal in goals if goal.parent_id == batch.id and goal.item_id == goal.id]
