"""Fitting new goal specs into a stored plan. Whatever changes, finished work stays finished."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal, cast

from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import PlanChanged
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.spec import GoalSpec


def replace(tx: Transaction, task: Task, specs: list[GoalSpec]) -> PlanChanged:
    """Replace the task file's goals. Returns the ids that were added, changed and dropped."""
    goals = graph.all_goals(tx, task)
    entries = list(spec.walk(specs, patterns=False))
    matched = _match(goals, [(entry, parent) for entry, parent, _ in entries])
    fresh_ids = _unused_ids(goals, specs)
    changes: dict[str, list[str]] = defaultdict(list)
    renamed: dict[str, str] = {}
    placed: dict[int, Goal] = {}
    for position, (entry, parent, _) in enumerate(entries):
        goal = matched.get(id(entry))
        if goal is None:
            goal = _new_goal(tx, task, entry, entry.id or next(fresh_ids), "file")
            goals.append(goal)
            changes["added"].append(goal.id)
        else:
            if entry.id and entry.id != goal.id:
                renamed[goal.id] = entry.id
                goal.id = entry.id
            if goal.origin == "cycle" and goal.status == "dropped":
                graph.set_statuses([goal], "todo")
                changes["added"].append(goal.id)
            if revise(tx, goal, _as_revision(goal, entry)):
                changes["changed"].append(goal.id)
        goal.origin, goal.position = "file", position
        goal.comes_before = goal.comes_after = None
        if _tick(goal, entry):
            changes["changed"].append(goal.id)
        goal.parent_id = placed[id(parent)].id if parent else None
        placed[id(entry)] = goal

    in_file = set(placed.values())
    others = [goal for goal in goals if goal not in in_file]
    changes["dropped"] = _keep_or_retire(others, renamed, after=len(entries))
    _keep_placed(goals)
    try:
        _require_known_needs(placed.values(), [goal for goal in goals if goal.origin != "cycle"])
        graph.link(tx, task, goals)
    except graph.PlanError as error:
        paths = {placed[id(entry)].id: (*path, "needs") for entry, _, path in entries}
        error.path = paths.get(error.goal_id, ())
        raise
    for entry, _, path in entries:
        if entry.redo is not None and not entry.for_each:
            with spec.located(*path, "redo"):
                require_before(task, goals, entry.redo, placed[id(entry)])
    tx.add_all(goals)
    changes["changed"] = [
        each for each in dict.fromkeys(changes["changed"]) if each not in changes["added"]
    ]
    return cast("PlanChanged", {change: ids for change, ids in changes.items() if ids})


def insert(
    tx: Transaction,
    task: Task,
    specs: list[GoalSpec],
    *,
    origin: Literal["added", "cycle"],
    parent_id: str | None = None,
    after: Goal | None = None,
) -> list[Goal]:
    """Add goals under a parent: behind the sibling `after`, or else last."""
    spec.validate_goals(specs, task.spec)
    goals = graph.all_goals(tx, task)
    taken = {goal.id for goal in goals}
    fresh_ids = _unused_ids(goals, specs)
    start = after.position if after else len(goals)
    placed: dict[int, Goal] = {}
    for count, (entry, parent, _) in enumerate(spec.walk(specs, patterns=False), start=1):
        if entry.id in taken:
            raise InvalidInputError(f"The plan already has a goal {entry.id!r}. Use another id.")
        goal = _new_goal(tx, task, entry, entry.id or next(fresh_ids), origin)
        goal.parent_id = placed[id(parent)].id if parent else parent_id
        goal.position = start + count / (count + 1)
        placed[id(entry)] = goal
    added = list(placed.values())
    if (above := next((g for g in goals if g.id == parent_id), None)) and above.item_id:
        for goal in added:
            goal.item_id, goal.item_json = above.item_id, above.item_json
    _require_known_needs(added, goals + added)
    graph.link(tx, task, goals + added)
    tx.add_all(added)
    return added


def require_before(task: Task, goals: list[Goal], goal_id: str, approval: Goal) -> None:
    """An approval that didn't wait for the goal to redo would ask again before the rework."""
    earlier = [each.id for each in graph.preceding(task, goals, approval)]
    if goal_id not in earlier:
        raise InvalidInputError(
            f"The approval {approval.title!r} doesn't wait for a goal {goal_id!r}, so it can't "
            f"have that redone. Use one of: {', '.join(earlier[-20:]) or 'none; add `needs`'}."
        )


def revise(tx: Transaction, goal: Goal, entry: GoalSpec) -> bool:
    settings = _settings(entry)
    if (goal.title, goal.settings) == (entry.title, settings):
        return False
    if goal.settings.get("for_each") and not settings.get("for_each"):
        goal.handed_in = False
    goal.title, goal.settings, goal.updated_at = entry.title, settings, tx.now
    goal.revision += 1
    goal.retry_at = None
    return True


def _as_revision(goal: Goal, entry: GoalSpec) -> GoalSpec:
    """A checklist can't name a check or a worker, so it keeps those that `goal edit` set."""
    if not isinstance(entry, spec.ChecklistGoal):
        return entry
    kept = goal.spec
    kept.title, kept.acceptance = entry.title, entry.acceptance
    return kept


def _tick(goal: Goal, entry: GoalSpec) -> bool:
    """True if a change to its box completes or reopens it. One reopened by hand stays open."""
    is_ticked = isinstance(entry, spec.ChecklistGoal) and entry.is_ticked
    if is_ticked == bool(goal.is_ticked) or goal.status == "dropped":
        return False
    # An agent may tick its own box, which must not pass for a check or a person's yes.
    is_guarded = any(map(goal.settings.get, ("check", "verify", "approval")))
    if is_ticked and goal.status != "done" and (is_guarded or goal.status == "in_progress"):
        return False
    goal.is_ticked = is_ticked or None
    if is_ticked == (goal.status == "done") or goal.status == "in_progress":
        return False
    graph.set_statuses([goal], "done" if is_ticked else "todo")
    goal.result_json, goal.last_error = "null" if is_ticked else None, None
    return True


def _keep_placed(goals: list[Goal]) -> None:
    """Move the goals that were put before or after another back to that one's side."""
    by_id = {goal.id: goal for goal in goals}
    placed = [goal for goal in goals if (goal.comes_after or goal.comes_before) in by_id]
    ordered = sorted(goals, key=lambda goal: goal.position)
    for goal in sorted(placed, key=lambda goal: goal.key):
        other = by_id[goal.comes_after or goal.comes_before or ""]
        ordered.remove(goal)
        ordered.insert(ordered.index(other) + bool(goal.comes_after), goal)
        goal.parent_id = other.parent_id
    for position, goal in enumerate(ordered if placed else ()):
        goal.position = position


def _settings(entry: GoalSpec) -> dict[str, Any]:
    return spec.goal_settings(entry, "id", "title")


def _new_goal(tx: Transaction, task: Task, entry: GoalSpec, goal_id: str, origin: str) -> Goal:
    return Goal(
        task_id=task.id,
        id=goal_id,
        title=entry.title,
        settings=_settings(entry),
        origin=origin,
        status="todo",
        created_at=tx.now,
        updated_at=tx.now,
    )


def _match(goals: list[Goal], entries: list[tuple[GoalSpec, GoalSpec | None]]) -> dict[int, Goal]:
    """The stored goal for each entry: by id, by its own and its parent's title, or by title."""
    titles: dict[str | None, str] = {goal.id: goal.title for goal in goals}
    unclaimed = {goal.id: goal for goal in goals if not goal.item_id}
    matched = {id(entry): unclaimed.pop(entry.id) for entry, _ in entries if entry.id in unclaimed}
    for with_parent in (True, False):
        by_title: dict[tuple[str, object], list[Goal]] = defaultdict(list)
        for goal in reversed(unclaimed.values()):
            by_title[goal.title, with_parent and titles.get(goal.parent_id)].append(goal)
        for entry, parent in entries:
            same = by_title[entry.title, with_parent and (parent.title if parent else None)]
            if same and id(entry) not in matched:
                matched[id(entry)] = unclaimed.pop(same.pop().id)
    return matched


def _keep_or_retire(others: list[Goal], renamed: dict[str, str], after: int) -> list[str]:
    """Order the goals that are not in the file last, and retire those removed from it."""
    retired = set[str]()
    for position, goal in enumerate(others, start=after):
        goal.position = position
        goal.parent_id = renamed.get(goal.parent_id or "", goal.parent_id)
        goal.comes_before = renamed.get(goal.comes_before or "", goal.comes_before)
        goal.comes_after = renamed.get(goal.comes_after or "", goal.comes_after)
        if needs := goal.settings.get("needs"):
            goal.settings = goal.settings | {"needs": [renamed.get(need, need) for need in needs]}
        if goal.origin == "file" or goal.parent_id in retired:
            retired.add(goal.id)
            goal.origin, goal.settings = "cycle", goal.settings | {"needs": []}
            if goal.status in ("todo", "failed"):
                graph.set_statuses([goal], "dropped")
    return [goal.id for goal in others if goal.id in retired]


def _unused_ids(goals: list[Goal], specs: list[GoalSpec]) -> Iterator[str]:
    taken = {goal.id for goal in goals} | {entry.id for entry, _, _ in spec.walk(specs)}
    return (name for number in itertools.count(1) if (name := f"g{number}") not in taken)


def _outside_needs(goal: Goal) -> list[str]:
    """Its `needs`. For a batch also its source, and what its steps need besides each other."""
    if not (source := goal.settings.get("for_each")):
        return list(goal.settings.get("needs", ()))
    steps = [each for each, _, _ in spec.walk([goal.spec])]
    own = {each.id for each in steps[1:]}
    needs = [need for each in steps for need in each.needs or () if need not in own]
    return [source, *needs] if isinstance(source, str) else needs


def _require_known_needs(checked: Iterable[Goal], goals: list[Goal]) -> None:
    ids = {goal.id: None for goal in goals}
    for goal in checked:
        for need in _outside_needs(goal):
            if need not in ids:
                raise graph.PlanError(
                    f"Goal {goal.title!r} needs {need!r}, but no goal has that id. Use one of: "
                    f"{', '.join(itertools.islice(ids, 20))}.",
                    goal.id,
                )
