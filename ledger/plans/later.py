"""Goals that outlast a cycle but not their purpose: `later`, `drop` and `once`."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count

from sqlalchemy import select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import ChangeRefused
from long_term_task.ledger.execution import asking
from long_term_task.ledger.plans import graph, reconcile
from long_term_task.ledger.specs import spec
from long_term_task.ledger.types import Planned

PASSED_ON = ("agent", "fallback", "timeout", "retries", "retry_delay")
"""What a goal's parts, and the goals that it plans, take from it."""
_IS_ONCE = Goal.settings["once"].as_string().is_not(None)


@dataclass
class Wishes:
    """What a goal's answer asks of later cycles' plans."""

    later: list[str] = field(default_factory=list)
    drop: list[str] = field(default_factory=list)


def parse(later: object, drop: object) -> Wishes:
    def texts(written: object, name: str, what: str) -> list[str]:
        listed = written if isinstance(written, list) else [written] if written else []
        if not all(isinstance(each, str) for each in listed):
            raise InvalidInputError(f'`{name}` takes only {what}, as in ["a", "b"].')
        limits.require_within(len(listed), 100, f"`{name}`", what, "Give fewer.")
        return [limits.require_title(str(each), f"An entry of `{name}`") for each in listed]

    return Wishes(texts(later, "later", "titles"), texts(drop, "drop", "ids"))


def apply(tx: Transaction, task: Task, by: Goal, wishes: Wishes) -> None:
    """What can't be had is refused in an event, and the answer still counts."""
    for name in wishes.drop:
        _drop(tx, task, by, name)
    for title in wishes.later:
        _add(tx, task, by, title)


def waiting(goals: list[Goal], by: Goal | None = None) -> list[Goal]:
    """The planned goals that are yet to be done, apart from the one that is asking."""
    planned = (g for g in goals if g.settings.get("once") and g.added_by and g.origin == "added")
    is_live = (g for g in planned if g.is_coming or g.status != "dropped")
    return [goal for goal in is_live if goal is not by and not _was_done(goal, goals)]


def retire_done(tx: Transaction, task: Task) -> None:
    """Before a new cycle. A `once` goal that failed or was skipped stays."""
    if not tx.scalar(select(Goal.key).filter_by(task_id=task.id).where(_IS_ONCE).limit(1)):
        return
    goals = graph.all_goals(tx, task)
    for goal in [each for each in goals if _is_leaving(each, goals)]:
        for each in graph.with_descendants(goal, goals):
            if each.origin == "file":  # It stays as dropped, or `apply` would add it again.
                each.is_leaving = True
            else:
                each.origin = "cycle"
    tx.flush()


def changes(tx: Transaction, task: Task) -> list[Planned]:
    """How the next cycle's plan will differ."""
    chosen = select(Goal).filter_by(task_id=task.id, item_id=None).where(_IS_ONCE)
    if not (once := tx.scalars(chosen.order_by(Goal.position)).all()):
        return []
    goals = graph.all_goals(tx, task)
    planned: list[Planned] = []
    for goal in once:
        if goal.is_coming:
            planned.append({"id": goal.id, "title": goal.title, "change": "added"})
        elif _is_leaving(goal, goals):
            planned.append({"id": goal.id, "title": goal.title, "change": "finished"})
        elif goal.origin == "cycle" and goal.added_by:
            planned.append({"id": goal.id, "title": goal.title, "change": "dropped"})
    return planned


def _is_leaving(goal: Goal, goals: list[Goal]) -> bool:
    return bool(goal.settings.get("once")) and not goal.item_id and _was_done(goal, goals)


def _was_done(goal: Goal, goals: list[Goal]) -> bool:
    if goal.status != "done":
        return False
    family = graph.with_descendants(goal, goals)
    worked = (each for each in family if each.status == "done" and each.kind != "group")
    return all(each.result_json and not each.has_failed for each in worked)


def _add(tx: Transaction, task: Task, by: Goal, title: str) -> None:
    goals = graph.all_goals(tx, task)
    planned = waiting(goals, by)
    lasting = (g for g in goals if g.origin != "cycle" and not g.settings.get("once"))
    staying = [*planned, *(goal for goal in lasting if goal.status != "dropped")]
    if asking.plain(title) in {asking.plain(goal.title) for goal in staying}:
        return
    if len(planned) >= limits.LATER_GOALS:
        _refuse(tx, task, by, "later", None, title)
        return
    by_id = {goal.id: goal for goal in goals}
    anchor = by_id.get(by.added_by or by.id, by)
    while anchor.parent_id:
        anchor = by_id[anchor.parent_id]
    # Nor may it have the id of a goal that was dropped, or done, earlier in this cycle.
    taken = {
        *by_id,
        *tx.scalars(select(Attempt.goal_id).filter_by(task_id=task.id, cycle=task.cycle)),
    }
    goal_id = next(name for n in count(1) if (name := f"later-{task.cycle}-{n}") not in taken)
    passed = {key: by.settings[key] for key in PASSED_ON if key in by.settings}
    entry = spec.goal_from({**passed, "title": title, "id": goal_id, "once": True})
    # Behind the goal that planned it: after the sources, and before a summary or an approval.
    after = [anchor, *(g for g in goals if g.comes_after == anchor.id and g.added_by)][-1]
    goal = reconcile.new_goal(tx, task, entry, goal_id, "added")
    goal.position, goal.comes_after = after.position + 0.5, anchor.id
    goal.added_by, goal.is_coming = by.added_by or by.id, True
    graph.set_statuses([goal], "dropped")
    graph.link(tx, task, [*goals, goal])
    tx.add(goal)
    events.emit(tx, task, plan_changed={"added": [goal.id], "by": by.id})


def _drop(tx: Transaction, task: Task, by: Goal, name: str) -> None:
    goals = graph.all_goals(tx, task)
    by_id = {goal.id: goal for goal in goals}
    goal = by_id.get(name.strip("[]")) or next((g for g in goals if g.title == name), None)
    if goal is None or goal is by or (goal.status == "dropped" and not goal.is_coming):
        return
    family = graph.with_descendants(goal, goals)
    adder = by_id.get(goal.added_by or "")
    is_agents = goal.settings.get("once") or (adder and (adder is by or adder.kind == "agent"))
    if not is_agents or not all(map(_may_go, family)):
        _refuse(tx, task, by, "drop", goal.id, goal.title)
        return
    for each in family:
        each.origin, each.is_coming = "cycle", None
    graph.set_statuses([each for each in family if each.status != "done"], "dropped")
    graph.link(tx, task, goals)
    events.emit(tx, task, plan_changed={"dropped": [goal.id], "by": by.id})


def _may_go(goal: Goal) -> bool:
    """The task's own `check` is for whatever its agent does, so it doesn't hold a goal."""
    has_gate = any(map(goal.settings.get, ("check", "verify", "approval", "protect")))
    is_held = has_gate or goal.question or goal.status == "in_progress"
    return bool(goal.added_by) and goal.origin != "file" and not is_held


def _refuse(
    tx: Transaction, task: Task, by: Goal, action: str, goal_id: str | None, title: str
) -> None:
    refused = ChangeRefused(by=by.id, action=action, goal_id=goal_id, title=title)
    events.emit(tx, task, change_refused=refused)
