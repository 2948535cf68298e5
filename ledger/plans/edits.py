"""Single changes to a plan, at any time. Each one is a `plan_changed` event."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from sqlalchemy import select

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Event, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, RefusedError
from long_term_task.ledger.event_types import PlanChanged
from long_term_task.ledger.execution import attempts, failures, novelty, runaway
from long_term_task.ledger.execution.insiders import Insider, OverreachError
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import batches, graph, reconcile
from long_term_task.ledger.specs import kinds, spec
from long_term_task.ledger.specs.spec import GoalSpec


@dataclass(frozen=True)
class Change:
    """What to set on a goal. None leaves a field as it is, and an empty text removes it."""

    title: str | None = None
    parent: str | None = None
    needs: Sequence[str] | None = None
    acceptance: str | None = None
    check: str | None = None
    run: str | None = None
    agent: str | list[str] | None = None
    approval: bool | None = None
    before: str | None = None
    after: str | None = None


def add(
    tx: Transaction,
    task: Task,
    entry: GoalSpec,
    change: Change,
    reason: str | None = None,
    insider: Insider | None = None,
) -> Goal:
    _fill(tx, task, entry, change)
    is_own = insider and insider.task_id == task.id
    adder = graph.by_id(tx, task, insider.goal_id) if insider and is_own else None
    is_agent = insider is not None and insider.is_agent(tx)
    if insider and is_agent and runaway.is_repeat(graph.all_goals(tx, task), adder, entry.title):
        raise OverreachError(insider, "repeat", task, Goal(title=entry.title))
    above, beside = _destination(tx, task, change)
    ends_with_cycle = above is not None and above.origin == "cycle"
    goal, *_ = reconcile.insert(
        tx,
        task,
        [entry],
        origin="cycle" if ends_with_cycle else "added",
        parent_id=above.id if above else None,
    )
    if beside:
        _put_beside(goal, beside, change)
    if adder:
        goal.added_by = adder.added_by or adder.id
    elif insider and is_agent:  # No goal has such an id, so nothing waits for it.
        goal.added_by = f"{insider.task_id}/{insider.goal_id}"
    if beside or adder:
        graph.relink(tx, task)
    if is_agent:
        runaway.count_added(tx, task, [goal])
    _record_change(tx, task, reason, {"added": [goal.id]})
    return goal


def edit(
    tx: Transaction, task: Task, goal: Goal, change: Change, reason: str | None = None
) -> None:
    if change == Change():
        raise InvalidInputError("Nothing to change. Give a title, acceptance, command or place.")
    if goal.item_id:
        raise RefusedError(f"Goal {goal.id} follows its batch. Change the `for_each` goal instead.")
    _fill(tx, task, entry := goal.own_spec, change)
    spec.validate_goals([entry], task.spec)
    reconcile.revise(tx, goal, entry)
    batches.refresh(tx, task)
    goals = graph.all_goals(tx, task)
    above, beside = _destination(tx, task, change)
    if beside or change.parent is not None:
        if graph.with_descendants(goal, goals) & {above, beside}:
            raise InvalidInputError("A goal can't go under itself or its own child. Pick another.")
        if above and above.origin == "cycle" and goal.origin != "cycle":
            raise RefusedError(f"Goal {above.id} ends with this cycle. Pick a lasting parent.")
        if (parent_id := above.id if above else None) != goal.parent_id:
            goal.parent_id, goal.position = parent_id, len(goals)
            goal.comes_before = goal.comes_after = None
    if beside:
        for each in goals:  # What was put beside it stays where it is.
            if goal.id in (each.comes_before, each.comes_after):
                each.comes_before = each.comes_after = None
        _put_beside(goal, beside, change)
    graph.link(tx, task, goals)
    _record_change(tx, task, reason, {"changed": [goal.id]})


def _fill(tx: Transaction, task: Task, entry: GoalSpec, change: Change) -> None:
    if change.title is not None:
        entry.title = limits.require_title(change.title, "A goal's title")
    if change.needs is not None:
        entry.needs = _ids(tx, task, change.needs)
    if change.run or change.agent or change.approval:  # It replaces whoever did the goal.
        blank = GoalSpec(
            approval=bool(change.approval), redo=entry.redo if change.approval else None
        )
        for row in kinds.KINDS.values():
            for key in (*row.keys, *row.options):
                setattr(entry, key, getattr(blank, key))
    for name in ("acceptance", "check", "run", "agent"):
        if (text := getattr(change, name)) is not None:
            setattr(entry, name, text or None)


def _destination(tx: Transaction, task: Task, change: Change) -> tuple[Goal | None, Goal | None]:
    """The parent that the change names or implies, and the sibling that it names."""
    if sum(each is not None for each in (change.parent, change.before, change.after)) > 1:
        raise InvalidInputError("A goal has one place. Give one of parent, before and after.")
    sibling = change.after if change.before is None else change.before
    beside = None if sibling is None else graph.find(tx, task, sibling)
    parent = beside.parent_id if beside else change.parent
    return _live_parent(tx, task, parent) if parent else None, beside


def _put_beside(goal: Goal, other: Goal, change: Change) -> None:
    is_before = change.before is not None
    goal.position = other.position + (-0.5 if is_before else 0.5)
    goal.comes_before, goal.comes_after = (
        (other.id, None) if is_before else (other.comes_before, other.id)
    )


def drop(
    tx: Transaction, task: Task, goal: Goal, reason: str | None = None, *, is_undone: bool = False
) -> None:
    """Drop a goal and its children. What is done stays done, and leaves with this cycle."""
    goals = graph.all_goals(tx, task)
    family = graph.with_descendants(goal, goals)
    if all(each in family or each.status == "dropped" for each in goals):
        raise RefusedError(
            f"That would leave no goal. Add another first, or run `ltt delete {task.id}`."
        )
    _stop_attempts(tx, task, family)
    dismisses_failure = goal.has_failed
    for each in family if dismisses_failure else ():
        each.has_failed = None
        if each.status == "done" and not each.result_json:
            graph.set_status(tx, task, each, "dropped")
    for each in family if is_undone else ():
        graph.set_status(tx, task, each, "dropped")
        each.result_json = each.confirmed_by = None
    has_finished_work = any(each.status == "done" for each in family)
    members = [each for each in goals if each in family]
    change: PlanChanged = {"dropped": [each.id for each in members]}
    removed = set[str | None]()
    for each in members:
        if each.is_coming:
            each.is_coming, each.origin = None, "cycle"
        if each.status != "done":
            graph.set_status(tx, task, each, "dropped")
        if each.origin == "file" and each.parent_id not in removed:
            # It stays in the ledger as dropped, or `apply` would add it again.
            each.is_leaving = each.status == "done" or None
            if each.is_leaving:
                change.setdefault("leaving", []).append(each.id)
            continue
        removed.add(each.id)
        if has_finished_work and each.origin != "cycle":
            each.origin = "cycle"
            change.setdefault("leaving", []).append(each.id)
    graph.link(tx, task, goals)
    _record_change(tx, task, reason, change)
    if dismisses_failure and task.is_complete:  # Its item is not to come back.
        novelty.close_cycle(tx, task, is_complete=True)


def reopen(tx: Transaction, task: Task, goal: Goal, reason: str | None = None) -> bool:
    """Set a done, failed or dropped goal and its children back to `todo`.

    So too the goals that failed after it. If one of those is a rejected approval, it is a `redo`,
    and this returns True.
    """
    goals = graph.all_goals(tx, task)
    by_id = {each.id: each for each in goals}
    was_dropped = goal.status == "dropped"
    undone = ("dropped",) if was_dropped else ("done", "failed")
    reopened = {each for each in graph.with_descendants(goal, goals) if each.status in undone}
    if not reopened:
        raise RefusedError(f"Goal {goal.id} is still open, so there is nothing to reopen.")
    above = goal
    while was_dropped and above.parent_id and (above := by_id[above.parent_id]).status == "dropped":
        reopened.add(above)
    _keep_for_later_cycles(tx, task, graph.with_descendants(goal, goals), by_id)
    later = graph.following(task, goals, goal) if task.failed_goals else []
    failed = [each for each in later if each.status == "failed"]
    rejections = [each.last_error or "" for each in failed if each.kind == "approval"]
    if rejections and not was_dropped:
        redo(tx, task, goal, "\n".join(rejections), reason)
        return True
    _reopen_all(tx, task, goals, reopened.union(failed), reason, named=reopened)
    return False


def redo(tx: Transaction, task: Task, goal: Goal, feedback: str, reason: str | None = None) -> None:
    """Reopen a goal and all that follows it. The feedback is their last failure."""
    goals = graph.all_goals(tx, task)
    outdated = _outdated_by(tx, task, goals, goal)
    for each in outdated | graph.with_descendants(goal, goals):
        each.last_error = feedback
    _reopen_all(tx, task, goals, outdated, reason, named={goal})


def _stop_attempts(tx: Transaction, task: Task, goals: set[Goal]) -> None:
    keys = {goal.key for goal in goals}
    for attempt in attempts.open_attempts(tx, task):
        if attempt.goal_key in keys:
            attempts.stop(tx, task, attempt)


def _outdated_by(tx: Transaction, task: Task, goals: list[Goal], goal: Goal) -> set[Goal]:
    """The finished goals from this one on. Those under way began from old results, and stop."""
    affected = graph.with_descendants(goal, goals).union(graph.following(task, goals, goal))
    _stop_attempts(tx, task, affected)
    # A batch above the goal keeps its items. `link` opens it again.
    above = graph.batch_id(goal)
    return {each for each in affected if each.status in ("done", "failed") and each.id != above}


def retry_failed(tx: Transaction, task: Task) -> None:
    """Reopen what `on_failure: continue` passed over. The steps that had succeeded stay done."""
    if not (ended := failures.of_cycle(tx, task)):
        return
    goals = graph.all_goals(tx, task)
    ids = {each.id for each in ended}
    starved = [each for each in batches.of_task(tx, task) if str(each.settings["for_each"]) in ids]
    left = {each for goal in (*ended, *starved) for each in graph.with_descendants(goal, goals)}
    undone = {each for each in left if each.status == "done" and not each.result_json}
    _reopen_all(tx, task, goals, undone.union(starved), None)


def _reopen_all(
    tx: Transaction,
    task: Task,
    goals: list[Goal],
    reopened: set[Goal],
    reason: str | None,
    named: Set[Goal] = frozenset(),
) -> None:
    by_id = {each.id: each for each in goals}
    # What it finds now would count as seen, with nothing left to work on it.
    for source in [each for each in reopened if each.settings.get("only_new")]:
        reopened |= _outdated_by(tx, task, goals, source)
    dropped = _leaving(tx, task, reopened - named)
    for each in reopened:
        above: Goal | None = each
        while above and above.has_failed:
            above.has_failed, above = None, by_id.get(above.parent_id or "")
        # One that was dropped when it was done has had its last turn.
        is_dropped = each in dropped
        graph.set_status(tx, task, each, "dropped" if is_dropped else "todo")
        each.revision += 1
        each.failures, each.announced, each.handed_in, each.is_coming = 0, False, False, None
        each.retry_at = each.result_json = each.question = each.confirmed_by = None
    graph.link(tx, task, goals)
    ids = [each.id for each in goals if each in reopened and each.status != "dropped"]
    _record_change(tx, task, reason, {"reopened": ids})


def _leaving(tx: Transaction, task: Task, goals: set[Goal]) -> set[Goal]:
    """Those that were dropped when they were done, and have not been reopened by name since."""
    leaving = {goal for goal in goals if goal.is_leaving}
    undecided = {goal.id: goal for goal in goals if goal.origin == "cycle"}
    for change in _changes(tx, task) if undecided else ():
        leaving.update(map(undecided.pop, undecided.keys() & change.get("dropped", ())))
        for goal_id in (*change.get("added", ()), *change.get("reopened", ())):
            undecided.pop(goal_id, None)
    return leaving


def _changes(tx: Transaction, task: Task) -> list[dict[str, Any]]:
    """This cycle's, newest first."""
    changes = select(Event).filter_by(task_id=task.id, name="plan_changed")
    own = (each.data for each in tx.scalars(changes.order_by(Event.id.desc())) if each.own_name)
    return list(takewhile(lambda change: change.get("cycle") == task.cycle, own))


def _keep_for_later_cycles(
    tx: Transaction, task: Task, family: set[Goal], by_id: dict[str, Goal]
) -> None:
    """Undo a drop's "leaves with this cycle". Goals that a handler added still leave."""
    temporary = {}
    for each in family:
        above: Goal | None = each
        while above:
            above.is_leaving, above = None, by_id.get(above.parent_id or "")
        while each.origin == "cycle" and each.id not in temporary:
            temporary[each.id] = each
            each = by_id[each.parent_id or each.id]  # noqa: PLW2901
    if not temporary:
        return
    for change in _changes(tx, task):
        for goal_id in temporary.keys() & change.get("leaving", ()):
            temporary.pop(goal_id).origin = "added"
        for goal_id in change.get("added", ()):  # An id can be used again in a later cycle.
            temporary.pop(goal_id, None)


def _record_change(tx: Transaction, task: Task, reason: str | None, change: PlanChanged) -> None:
    if not task.failed_goals and "added" not in change and "changed" not in change:
        task.retry_count, task.last_error = 0, None
    reason = limits.require_title(reason, "The reason") if reason else None
    tasks.record_plan_change(tx, task, {**change, "reason": reason})


def _live_parent(tx: Transaction, task: Task, reference: str) -> Goal:
    parent = graph.find(tx, task, reference)
    if parent.kind == "batch":
        raise RefusedError(f"Goal {parent.id} is a batch. Change its steps in the task file.")
    if parent.status == "dropped":
        raise RefusedError(f"Goal {parent.id} was dropped. Reopen it, or pick another parent.")
    return parent


def _ids(tx: Transaction, task: Task, references: Sequence[str]) -> list[str]:
    listed = [references] if isinstance(references, str) else references
    spec.require_size(len(listed))
    return list(dict.fromkeys(graph.find(tx, task, each).id for each in listed))
