"""`for_each`: a goal that becomes one ordinary goal for each item, once it is no longer blocked.

The batch's own settings, with its children, are the pattern. Item 3 of `notes` is the goal
`notes.3`, and its child `draft` is `notes.3.draft`. They end with the cycle. If the list changes,
an item that remains keeps its goals and its number, and a new one gets the next number.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from sqlalchemy import func, select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import SETTLED, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import GoalCompleted
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph, reconcile
from long_term_task.ledger.specs import kinds, spec
from long_term_task.ledger.specs.spec import GoalSpec

# JSON that is broken or no list, unlike a line such as "[2024] song.wav".
_MEANT_AS_JSON = re.compile(
    r"""\s*[\[{]\s*(?: $ | ["'\[\]{}] | [-\d.]+ \s*, [^\]]* (?: \]\s*$ | \Z) )""",
    re.MULTILINE | re.VERBOSE,
)


def of_task(tx: Transaction, task: Task) -> list[Goal]:
    if not task.has_batches:
        return []
    return list(tx.scalars(select(Goal).filter_by(task_id=task.id, kind="batch")))


def fed_by(tx: Transaction, task: Task, goal: Goal) -> list[Goal]:
    """The batches whose list is this goal's result."""
    live = (each for each in of_task(tx, task) if each.status != "dropped")
    return [] if goal.item_id else [each for each in live if each.settings["for_each"] == goal.id]


def room_for_items(tx: Transaction, task: Task, source: Goal) -> int | None:
    """How long a list its batches can take. None if it feeds none."""
    fed = [each for each in of_task(tx, task) if each.settings["for_each"] == source.id]
    if not (steps := sum(1 for batch in fed for _ in spec.walk([batch.spec]))):
        return None
    others = select(func.count()).select_from(Goal).filter_by(task_id=task.id)
    for batch in fed:
        others = others.where(~Goal.id.startswith(f"{batch.id}.", autoescape=True))
    return max((limits.GOALS - (tx.scalar(others) or 0)) // steps, 1)


def as_list(goal: Goal, result: Any) -> list[Any]:
    """Text, such as a command's output, may be a JSON list, or have one item a line."""
    if isinstance(listed := list_in(result), list):
        return listed
    is_text = isinstance(result, str) and not _MEANT_AS_JSON.match(result)
    if not is_text or not kinds.KINDS[goal.kind].gives_lines:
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
    """Give each batch that can start the items of its list, and finish each whose items ended."""
    while True:
        for batch in (batches := of_task(tx, task)):
            if batch.handed_in and batch.status != "dropped":
                _follow_list(tx, task, batch)
        if not (due := next(filter(_is_due, batches), None)):
            return
        if due.handed_in:
            _finish(tx, task, due)
        else:
            _expand(tx, task, due)


def refresh(tx: Transaction, task: Task) -> None:
    """After a change to the file: the items that are yet to succeed get the new pattern.

    So do the finished ones that would otherwise have passed a new gate.
    """
    if not (expanded := [each for each in of_task(tx, task) if each.handed_in]):
        return
    goals = graph.all_goals(tx, task)
    steps: dict[str | None, dict[str, Goal]] = defaultdict(dict)
    for goal in goals:
        if goal.item_id and f"{goal.id}.".startswith(f"{goal.item_id}."):  # Not one that it added.
            steps[goal.item_id][goal.id] = goal
    unwanted: list[Goal] = []
    for batch in expanded:
        for item in _items(goals, batch):
            unwanted += _refresh_item(tx, task, item, _pattern(batch, item.id), steps[item.id])
    graph.link(tx, task, reconcile.remove(tx, graph.all_goals(tx, task), unwanted))


def _refresh_item(
    tx: Transaction, task: Task, item: Goal, pattern: GoalSpec, steps: dict[str, Goal]
) -> list[Goal]:
    """Returns the steps that the pattern no longer has."""
    entries = [(entry.id or "", entry, parent) for entry, parent, _ in spec.walk([pattern])]
    has_new_gate = any(
        reconcile.gains_gate(steps.get(name) or Goal(settings={}), entry)
        for name, entry, _ in entries
    )
    if item.status in SETTLED and not (item.has_failed or (has_new_gate and item.status == "done")):
        return []
    is_reshaped = list(steps) != [name for name, _, _ in entries]
    for count, (name, entry, parent) in enumerate(entries):
        if not (goal := steps.pop(name, None)):
            goal = reconcile.new_goal(tx, task, entry, name, "cycle")
            goal.item_id, goal.item_json, goal.position = item.id, item.item_json, item.position
            tx.add(goal)
        elif is_reshaped or not goal.result_json or reconcile.gains_gate(goal, entry):
            reconcile.revise(tx, goal, entry, from_file=True)
        if parent and is_reshaped:
            goal.parent_id, goal.position = parent.id, item.position + count / len(entries)
    return list(steps.values())


def _is_due(batch: Goal) -> bool:
    has_open_items = batch.handed_in and batch.open_children
    return batch.status == "todo" and not (batch.blockers or has_open_items)


def _list_of(tx: Transaction, task: Task, batch: Goal) -> list[Any] | None:
    """None while its source has no result, as one that failed, or was skipped or dropped."""
    if not isinstance(listed := batch.settings["for_each"], str):
        return list(listed)
    source = graph.by_id(tx, task, listed)
    return as_list(source, source.result) if source and source.result_json else None


def _expand(tx: Transaction, task: Task, batch: Goal) -> None:
    # A batch that has been reopened still has the items that it had.
    goals = graph.all_goals(tx, task)
    reconcile.remove(tx, goals, _items(goals, batch))
    batch.handed_in = True
    _add_items(tx, task, batch, _list_of(tx, task, batch) or [], first=1)
    batch.last_error = None


def _follow_list(tx: Transaction, task: Task, batch: Goal) -> None:
    """It runs after every goal, so it reads only a list that this transaction may have changed."""
    changed_at = batch.updated_at
    if isinstance(source := batch.settings["for_each"], str):
        of_source = select(Goal.updated_at).filter_by(task_id=task.id, id=source)
        changed_at = max(changed_at, tx.scalar(of_source) or 0)
    if changed_at < tx.now:
        return
    if (listed := _list_of(tx, task, batch)) is None and (batch.blockers or batch.status == "done"):
        return
    goals = graph.all_goals(tx, task)
    items, listed = _items(goals, batch), listed or []
    had: dict[str, list[Goal]] = defaultdict(list)
    for item in reversed(items):
        had[_identity(json.loads(item.item_json or "null"))].append(item)
    kept = [same.pop() if (same := had[_identity(each)]) else None for each in listed]
    if kept == items:
        return
    reconcile.remove(tx, goals, [item for same in had.values() for item in same])
    if batch.status == "done":
        reconcile.reopen(tx, batch)
        batch.handed_in = True
    new = [each for each, item in zip(listed, kept, strict=True) if item is None]
    last = max((int(item.id.rpartition(".")[2]) for item in items), default=0)
    added = iter(_add_items(tx, task, batch, new, first=last + 1))
    for count, each in enumerate(kept, start=1):
        (each or next(added)).position = batch.position + count / (len(kept) + 1)
    graph.relink(tx, task)
    task_tree.withdraw_unawaited(tx, task)


def _identity(item: Any) -> str:
    return limits.storable(json.dumps(item, sort_keys=True, ensure_ascii=False))


def _add_items(
    tx: Transaction, task: Task, batch: Goal, items: list[Any], first: int
) -> list[Goal]:
    """Returns each item's own goal."""
    steps = sum(1 for _ in spec.walk([batch.spec]))
    spec.require_size(steps * len(items))
    entries = [_pattern(batch, f"{batch.id}.{first + n}") for n in range(len(items))]
    added = reconcile.insert(tx, task, entries, origin="cycle", parent_id=batch.id)
    for index, (entry, item) in enumerate(zip(entries, items, strict=True)):
        for goal in added[index * steps : (index + 1) * steps]:
            goal.item_id, goal.item_json = entry.id, limits.require_json(item, "An item")
            goal.revision, goal.last_error = batch.revision, batch.last_error
    tx.log("batch_expanded", task=task.id, goal=batch.id, items=len(items))
    return added[::steps]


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
