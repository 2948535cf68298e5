"""Fitting new goal specs into a stored plan.

A finished goal stays finished while it is the same work, in the same place, behind no new gate.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal, cast

from long_term_task.ledger.db.models import RUN_BY_LTT, SETTLED, Cycle, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, RefusedError
from long_term_task.ledger.event_types import PlanChanged
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import kinds, spec
from long_term_task.ledger.specs.spec import GoalSpec

GATES = ("check", "verify", "approval")
_COMMANDS = kinds.keys_of("command")


def replace(tx: Transaction, task: Task, specs: list[GoalSpec]) -> PlanChanged:
    """Replace the task file's goals. Returns the ids that were added, changed and dropped."""
    goals = graph.all_goals(tx, task)
    entries = list(spec.walk(specs, patterns=False))
    matched, moved = _match(goals, [(entry, parent) for entry, parent, _ in entries])
    unmatched = set(goals) - set(matched.values())
    if any(isinstance(entry, spec.ChecklistGoal) for entry in specs):
        _require_gates_kept(task, unmatched)
    # A new item that is ticked may be one of these, reworded by the agent that ticked it.
    loses_gate = any(
        g.has_gate and g.origin == "file" and g.status not in SETTLED for g in unmatched
    )
    for entry, _, _ in entries:
        if (goal := matched.get(id(entry))) and _is_another_batch(goal, entry, goal in moved):
            goals = remove(tx, goals, [g for g in goals if g.parent_id == goal.id and g.item_id])
            reopen(tx, goal)
    finished = [goal for goal in goals if goal.status == "done"]
    groups = [goal for goal in finished if goal.kind == "group" and not goal.result_json]
    followers = _followers(goals)
    fresh_ids = _unused_ids(goals, specs)
    changes: dict[str, list[str]] = defaultdict(list)
    renamed: dict[str, str] = {}
    placed: dict[int, Goal] = {}
    for position, (entry, parent, _) in enumerate(entries):
        goal = matched.get(id(entry))
        if goal is None:
            goal = new_goal(tx, task, entry, entry.id or next(fresh_ids), "file")
            goals.append(goal)
            changes["added"].append(goal.id)
        else:
            if entry.id and entry.id != goal.id:
                renamed[goal.id] = entry.id
                goal.id = entry.id
            if goal.origin == "cycle" and goal.status == "dropped":
                graph.set_statuses([goal], "todo")
                changes["added"].append(goal.id)
            if goal in moved and (goal.status == "in_progress" or goal.result_json):
                reopen(tx, goal)
                changes["changed"].append(goal.id)
            if revise(tx, goal, _as_revision(goal, entry), from_file=True):
                changes["changed"].append(goal.id)
        goal.origin, goal.position = "file", position
        goal.comes_before = goal.comes_after = goal.added_by = None
        goal.written_keys = [*_settings(entry)] if isinstance(entry, spec.ChecklistGoal) else None
        if _tick(goal, entry, is_suspect=loses_gate and id(entry) not in matched):
            changes["changed"].append(goal.id)
        goal.parent_id = placed[id(parent)].id if parent else None
        placed[id(entry)] = goal

    in_file = set(placed.values())
    others = [goal for goal in goals if goal not in in_file]
    changes["dropped"] = _keep_or_retire(others, renamed, after=len(entries))
    for goal, (leader, count) in followers.items():
        if leader in in_file and goal not in in_file:
            goal.parent_id, goal.position = leader.parent_id, leader.position + count / (count + 1)
    _keep_placed(goals)
    try:
        _require_known_needs(placed.values(), [goal for goal in goals if goal.origin != "cycle"])
        graph.link(tx, task, goals)
    except graph.PlanError as error:
        paths = {placed[id(entry)].id: (*path, "needs") for entry, _, path in entries}
        error.path = paths.get(error.goal_id, ())
        raise
    # A group was done because its children were. Without them it is work that nobody has done.
    while emptied := [goal for goal in groups if goal.kind != "group" and not goal.result_json]:
        groups = [goal for goal in groups if goal.kind == "group"]
        for goal in emptied:
            graph.set_statuses([goal], "dropped" if goal.origin == "cycle" else "todo")
        graph.link(tx, task, goals)
    changes["reopened"] = [g.id for g in finished if g.status == "todo" and g.kind != "group"]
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
        goal = new_goal(tx, task, entry, entry.id or next(fresh_ids), origin)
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


def revise(tx: Transaction, goal: Goal, entry: GoalSpec, *, from_file: bool = False) -> bool:
    """Give a goal its new spec, and reopen it if its report no longer counts. `link` follows.

    `goal edit --title` renames this very goal. In a file, its id may have gone to other work.
    """
    settings = _settings(entry)
    if (goal.title, goal.settings) == (entry.title, settings):
        return False
    if _outdates_report(goal, entry if from_file else dataclasses.replace(entry, title=goal.title)):
        reopen(tx, goal)
    elif _is_reworded_at_work(goal, entry):
        graph.stop_attempt(tx, goal)
        graph.set_statuses([goal], "todo")
    if _standard(goal.own_spec) != _standard(entry):
        goal.confirmed_by = None
    goal.title, goal.settings, goal.updated_at = entry.title, settings, tx.now
    goal.revision += 1
    goal.retry_at = None
    return True


def _is_reworded_at_work(goal: Goal, entry: GoalSpec) -> bool:
    """Its agent has been given the old text. The next attempt resumes it with the new."""
    is_reworded = (goal.title, goal.spec.acceptance) != (entry.title, entry.acceptance)
    return is_reworded and (goal.kind, goal.status) == ("agent", "in_progress")


def outdate_sessions(tx: Transaction, task: Task) -> None:
    """The task's instructions have changed, so its agents resume with the new. `link` follows."""
    for goal in graph.all_goals(tx, task):
        if goal.kind == "agent" and goal.attempts and goal.status not in SETTLED:
            graph.stop_attempt(tx, goal)
            goal.revision += 1
            if goal.status == "in_progress":
                graph.set_statuses([goal], "todo")


def gains_gate(goal: Goal, entry: GoalSpec) -> bool:
    return any(getattr(entry, gate) and not goal.settings.get(gate) for gate in GATES)


def reopen(tx: Transaction, goal: Goal) -> None:
    """Forget the goal's report, or end the attempt that would make one. `link` follows."""
    task = tx.get_one(Task, goal.task_id)
    outdated = [goal]
    if goal.settings.get("only_new"):  # What it finds now needs the later goals to work on it.
        later = graph.following(task, graph.all_goals(tx, task), goal)
        outdated += [each for each in later if each.status in ("done", "in_progress")]
    for each in outdated:
        forget_report(tx, task, each)


def forget_report(tx: Transaction, task: Task, goal: Goal) -> None:
    """Like `reopen`, for this goal alone."""
    has_ended = tx.get_one(Cycle, (task.id, task.cycle)).completed_at is not None
    graph.stop_attempt(tx, goal)
    if has_ended and goal.result_json:  # The next cycle may open before it is done again.
        goal.previous_json = goal.result_json
    if goal.status in ("done", "in_progress"):
        graph.set_statuses([goal], "todo")
    goal.revision += 1
    goal.failures, goal.announced, goal.handed_in = 0, False, False
    goal.result_json = goal.confirmed_by = goal.is_ticked = goal.has_failed = None


def remove(tx: Transaction, goals: list[Goal], unwanted: Iterable[Goal]) -> list[Goal]:
    """Delete goals with their children, and return the rest. Their attempts stay in the history."""
    gone: set[str | None] = {goal.id for goal in unwanted}
    for goal in goals:
        if goal.id in gone or goal.parent_id in gone:
            gone.add(goal.id)
            graph.stop_attempt(tx, goal)
            tx.delete(goal)
    tx.flush()
    return [goal for goal in goals if goal.id not in gone]


def _outdates_report(goal: Goal, entry: GoalSpec) -> bool:
    """Whether what was reported, or is about to be, would pass for something that it is not."""
    before = goal.own_spec
    if before.for_each and entry.for_each:  # Its items have the reports.
        return False
    is_other_work = _work(before) != _work(entry)
    if goal.status == "in_progress":  # A run has read its check already; a caller's comes later.
        return is_other_work or (goal.kind in RUN_BY_LTT and _standard(before) != _standard(entry))
    if goal.result_json:
        return is_other_work or gains_gate(goal, entry)
    if goal.status != "done":
        return False
    if goal.kind == "group":
        return gains_gate(goal, entry) or any(getattr(entry, key) for key in (*_COMMANDS, "agent"))
    return entry.approval and not before.approval  # It was skipped, or has failed.


def _work(goal: GoalSpec) -> object:
    """What is to be done: the command, or where there is none, what the title says."""
    commands = [getattr(goal, key) for key in _COMMANDS]
    return commands if any(commands) else goal.title, goal.approval, bool(goal.for_each)


def _standard(goal: GoalSpec) -> object:
    return goal.check, goal.verify, goal.verify and goal.acceptance, goal.approval


def _is_another_batch(goal: Goal, entry: GoalSpec, has_moved: bool) -> bool:
    """A new command under the same title mends a batch, and so its finished items stand."""
    if goal.kind != "batch":
        return False
    is_renamed = goal.title != entry.title
    return has_moved or not entry.for_each or (is_renamed and _work(goal.spec) != _work(entry))


def _require_gates_kept(task: Task, unmatched: set[Goal]) -> None:
    """A checklist doesn't show the gates that `goal edit` set, so its author can't see one go."""
    for goal in sorted(unmatched, key=lambda goal: goal.position):
        unseen = [gate for gate in (*GATES, "protect") if gate not in (goal.written_keys or ())]
        gate = next(filter(goal.settings.get, unseen), None)
        if gate and goal.origin == "file" and goal.status != "dropped" and not goal.is_leaving:
            raise RefusedError(
                f"The checklist no longer has {goal.title!r}, whose `{gate}` would go with it. "
                f"If you reworded it, run `ltt goal edit {task.id} {goal.id} --title NEW_TITLE`; "
                f"if it is to go, `ltt goal drop {task.id} {goal.id}`. Then apply the file again."
            )


def _as_revision(goal: Goal, entry: GoalSpec) -> GoalSpec:
    """A checklist's item keeps what `goal edit` set, unless the item now says otherwise."""
    if not isinstance(entry, spec.ChecklistGoal):
        return entry
    replaced = {"acceptance", *(goal.written_keys or ())}
    if spec.named_kinds(entry):
        replaced.update(key for row in kinds.KINDS.values() for key in (*row.keys, *row.options))
    kept = {key: value for key, value in goal.settings.items() if key not in replaced}
    return spec.goal_from({**kept, **_settings(entry), "title": entry.title, "id": goal.id})


def _tick(goal: Goal, entry: GoalSpec, *, is_suspect: bool) -> bool:
    """True if a change to its box completes or reopens it. One reopened by hand stays open."""
    is_ticked = isinstance(entry, spec.ChecklistGoal) and entry.is_ticked
    if is_ticked == bool(goal.is_ticked) or goal.status == "dropped":
        return False
    # An agent may tick its own box, which must not pass for a check or a person's yes.
    is_guarded = is_suspect or any(map(goal.settings_in_force.get, GATES))
    if is_ticked and goal.status != "done" and (is_guarded or goal.status == "in_progress"):
        return False
    goal.is_ticked = is_ticked or None
    if is_ticked == (goal.status == "done") or goal.status == "in_progress":
        return False
    graph.set_statuses([goal], "done" if is_ticked else "todo")
    goal.result_json, goal.last_error = "null" if is_ticked else None, None
    goal.confirmed_by = None
    return True


def _followers(goals: list[Goal]) -> dict[Goal, tuple[Goal, int]]:
    """Each goal that work added to this cycle, with the lasting sibling it follows, and how far."""
    found, last = {}, dict[str | None, tuple[Goal, int]]()
    for goal in goals:
        if not (goal.origin == "cycle" and goal.added_by):
            last[goal.parent_id] = goal, 0
        elif before := last.get(goal.parent_id):
            found[goal] = last[goal.parent_id] = before[0], before[1] + 1
    return found


def _keep_placed(goals: list[Goal]) -> None:
    """Move the goals that were put before or after another back to that one's side."""
    by_id = {goal.id: goal for goal in goals}
    placed = [goal for goal in goals if (goal.comes_after or goal.comes_before) in by_id]
    ordered = sorted(goals, key=lambda goal: goal.position)
    last_planned: dict[Goal, Goal] = {}
    for goal in sorted(placed, key=lambda goal: goal.key):
        other = by_id[goal.comes_after or goal.comes_before or ""]
        ordered.remove(goal)
        # Goals that were planned behind the same one keep their order.
        beside = last_planned.get(other, other) if goal.added_by else other
        ordered.insert(ordered.index(beside) + bool(goal.comes_after), goal)
        if goal.added_by and goal.comes_after:
            last_planned[other] = goal
        goal.parent_id = other.parent_id
    for position, goal in enumerate(ordered if placed else ()):
        goal.position = position


def _settings(entry: GoalSpec) -> dict[str, Any]:
    return spec.goal_settings(entry, "id", "title")


def new_goal(tx: Transaction, task: Task, entry: GoalSpec, goal_id: str, origin: str) -> Goal:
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


def _match(
    goals: list[Goal], entries: list[tuple[GoalSpec, GoalSpec | None]]
) -> tuple[dict[int, Goal], set[Goal]]:
    """The stored goal for each entry: by id, by title under the same parent, or by title alone.

    Also returns those of the last kind. "Run the tests" is other work in another section.
    """
    unclaimed = {goal.id: goal for goal in goals if not goal.item_id}
    matched = {id(entry): unclaimed.pop(entry.id) for entry, _ in entries if entry.id in unclaimed}
    by_place: dict[tuple[str, str | None], list[Goal]] = defaultdict(list)
    for goal in reversed(unclaimed.values()):
        by_place[goal.title, goal.parent_id].append(goal)
    # Untitled `fetch` goals share a title, and each has a history that must stay with its source.
    by_source = {_source(goal.title, goal.settings): goal for goal in reversed(unclaimed.values())}
    for entry, parent in entries:
        is_open = entry.fetch and not parent and id(entry) not in matched
        own = by_source.pop(_source(entry.title, _settings(entry)), None) if is_open else None
        if own and not own.parent_id:
            matched[id(entry)] = unclaimed.pop(own.id)
            by_place[own.title, None].remove(own)
    for entry, parent in entries:
        above = matched.get(id(parent))
        same = by_place[entry.title, above.id if above else None]
        if same and id(entry) not in matched and (above or not parent):
            matched[id(entry)] = unclaimed.pop(same.pop().id)
    by_title: dict[str, list[Goal]] = defaultdict(list)
    for goal in reversed(unclaimed.values()):
        by_title[goal.title].append(goal)
    moved = set[Goal]()
    for entry, _ in entries:
        if (same := by_title[entry.title]) and id(entry) not in matched:
            matched[id(entry)] = goal = same.pop()
            if goal.origin != "added":  # That one only now gets its place in the file.
                moved.add(goal)
    return matched, moved


def _source(title: str, settings: dict[str, Any]) -> str:
    return repr([title, *map(settings.get, ("fetch", "for_each", "select"))])


def _keep_or_retire(others: list[Goal], renamed: dict[str, str], after: int) -> list[str]:
    """Order the goals that are not in the file last, and retire those removed from it."""
    retired = set[str]()
    for position, goal in enumerate(others, start=after):
        goal.position = position
        goal.parent_id = renamed.get(goal.parent_id or "", goal.parent_id)
        goal.comes_before = renamed.get(goal.comes_before or "", goal.comes_before)
        goal.comes_after = renamed.get(goal.comes_after or "", goal.comes_after)
        goal.added_by = renamed.get(goal.added_by or "", goal.added_by)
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
