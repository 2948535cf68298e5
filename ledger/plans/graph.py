"""The goal tree: which goals are ready, and what a finished goal releases.

Readiness is stored, so that finding the next goal takes the same time in a plan of any size. A
goal's `blockers` counts the unfinished goals that it waits for, plus one while its parent is
blocked. `link` derives the counts from the plan's shape; `release` keeps them as goals finish.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Select, bindparam, case, delete, func, insert, or_, select, update

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import RUN_BY_LTT, SETTLED, Attempt, Dependency, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import AmbiguousError, NotFoundError
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import consent, defaults
from long_term_task.ledger.plans.order import Children, Order
from long_term_task.ledger.plans.order import PlanError as PlanError  # noqa: PLC0414
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.kinds import CHOSEN_BY_KEY, Kind
from long_term_task.ledger.types import GoalStatus

LONG_WAIT_SECONDS = 7 * 86_400

# Building a query costs more than running it, so the most frequent ones are built once.
_GOALS = select(Goal).where(Goal.task_id == bindparam("task"))
_IN_ORDER = _GOALS.order_by(Goal.position)
_WITH_STATUS = _GOALS.where(Goal.status == bindparam("status"))
_DUE = _IN_ORDER.filter_by(status="todo", blockers=0, open_children=0, question=None).where(
    or_(Goal.retry_at.is_(None), Goal.retry_at <= bindparam("now"))
)
_READY = _DUE.limit(bindparam("most"))
_READY_OF_KINDS = _DUE.where(Goal.kind.in_(bindparam("kinds"))).limit(bindparam("most"))
_WAITING_IDS = select(Dependency.goal_id).filter_by(
    task_id=bindparam("task"), needed_id=bindparam("needed")
)
_WAITERS = _GOALS.where(Goal.id.in_(_WAITING_IDS))
_NOT_THE_CALLERS = (
    _GOALS.with_only_columns(Goal.key)
    .where(Goal.kind.in_((*RUN_BY_LTT, "approval", "batch")), Goal.status != "dropped")
    .limit(1)
)


def all_goals(tx: Transaction, task: Task, limit: int | None = None) -> list[Goal]:
    """In plan order, each parent before its children."""
    query = _IN_ORDER if limit is None else _IN_ORDER.limit(limit)
    return list(tx.scalars(query, {"task": task.id}))


def by_id(tx: Transaction, task: Task, goal_id: str) -> Goal | None:
    return tx.scalar(select(Goal).filter_by(task_id=task.id, id=goal_id))


def batch_id(goal: Goal) -> str:
    """Of the batch that has this goal in one of its items. Empty for any other goal."""
    return (goal.item_id or "").rpartition(".")[0]


def find(tx: Transaction, task: Task, reference: str) -> Goal:
    """The goal with this id, or else the only one with this title."""
    limits.require_text(reference, "The goal's id or title")
    if goal := by_id(tx, task, reference):
        return goal
    titled = tx.scalars(select(Goal).filter_by(task_id=task.id, title=reference.strip())).all()
    matches = [goal for goal in titled if goal.status != "dropped"] or titled
    if not matches:
        raise NotFoundError(
            f"Task {task.id} has no goal {reference!r}. `ltt status {task.id}` lists its goals."
        )
    if len(matches) > 1:
        ids = ", ".join(goal.id for goal in matches[:10])
        raise AmbiguousError(f"Several goals have the title {reference!r}. Use an id: {ids}.")
    return matches[0]


def unblocked(task: Task, status: GoalStatus = "todo", kinds: Sequence[str] = ()) -> Select[Goal]:
    query = select(Goal).filter_by(task_id=task.id, status=status, blockers=0, open_children=0)
    return (query.where(Goal.kind.in_(kinds)) if kinds else query).order_by(Goal.position)


def ready(
    tx: Transaction, task: Task, kinds: Sequence[str] = (), limit: int | None = None
) -> list[Goal]:
    """The goals that can start now, in plan order."""
    most = 2**31 - 1 if limit is None else limit
    values = {"task": task.id, "now": tx.now, "kinds": list(kinds), "most": most}
    return list(tx.scalars(_READY_OF_KINDS if kinds else _READY, values))


def asking(tx: Transaction, task: Task) -> list[Goal]:
    """The goals that wait for an answer."""
    query = select(Goal).filter_by(task_id=task.id, status="todo").where(Goal.question > 0)
    return sorted(tx.scalars(query), key=lambda goal: goal.position)


def delayed(tx: Transaction, task: Task) -> Goal | None:
    """Of the goals that only wait for their retry time, the one that is due first."""
    query = unblocked(task).where(Goal.retry_at > tx.now).order_by(None).order_by(Goal.retry_at)
    return tx.scalar(query.limit(1))


def put_off_for_long(tx: Transaction) -> Select[Goal]:
    """The goals, of any task, whose wait is so long that the owner should know."""
    return select(Goal).filter_by(status="todo").where(Goal.retry_at > tx.now + LONG_WAIT_SECONDS)


def with_status(tx: Transaction, task: Task, status: GoalStatus) -> list[Goal]:
    found = tx.scalars(_WITH_STATUS, {"task": task.id, "status": status})
    return sorted(found, key=lambda goal: goal.position)


def current(tx: Transaction, task: Task) -> Goal | None:
    """The goal that the task is at: one in progress, else a failed one, else the next."""
    if task.active_goals or task.failed_goals:
        return with_status(tx, task, "in_progress" if task.active_goals else "failed")[0]
    # A goal that only waits for its subtasks is still the one that the task is at.
    keys = [*task_tree.awaited_by_goal(tx, task)]
    awaiting = select(Goal).where(Goal.key.in_(keys), Goal.status == "todo").order_by(Goal.position)
    free = unblocked(task).filter_by(question=None)
    queries = (awaiting, free) if keys else (free,)
    found = filter(None, (tx.scalar(query.limit(1)) for query in queries))
    first = min(found, key=lambda goal: goal.position, default=None)
    return first or next(iter(asking(tx, task)), None)


def is_all_for_caller(tx: Transaction, task: Task) -> bool:
    """Whether the plan has no approval, no batch, and no goal that ltt runs."""
    return tx.scalar(_NOT_THE_CALLERS, {"task": task.id}) is None


def set_status(tx: Transaction, task: Task, goal: Goal, status: GoalStatus) -> None:
    """Keeps the task's counts right. Only this module writes `Goal.status`."""
    for each, change in ((goal.status, -1), (status, 1)):
        task.total_steps += change * (each != "dropped")
        task.current_step += change * (each == "done")
        task.active_goals += change * (each == "in_progress")
        task.failed_goals += change * (each == "failed")
    goal.status, goal.updated_at = status, tx.now


def set_statuses(goals: Iterable[Goal], status: GoalStatus) -> None:
    """For a change to the plan. The counts are wrong until the `link` that must follow."""
    for goal in goals:
        goal.status = status


def reset(tx: Transaction, task: Task) -> None:
    """For a new cycle: remove the last one's own goals, and reopen the rest. `relink` follows."""
    tx.execute(delete(Goal).filter_by(task_id=task.id, origin="cycle"))
    leaving = update(Goal).filter_by(task_id=task.id, is_leaving=True)
    tx.execute(leaving.values(status="dropped", is_leaving=None, result_json=None))
    # A batch's row is written for each of its items, so it must not hold a thousand pages.
    is_watching = (Goal.kind == "batch") & Goal.settings["only_new"].as_string().is_not(None)
    is_too_large = is_watching & (func.length(Goal.result_json) > limits.RESULT_BYTES)
    latest = func.coalesce(Goal.result_json, Goal.previous_json)
    coming = update(Goal).filter_by(task_id=task.id, is_coming=True)
    tx.execute(coming.values(status="todo", is_coming=None))
    tx.execute(
        update(Goal)
        .where(Goal.task_id == task.id, Goal.status != "dropped", Goal.is_ticked.is_(None))
        .values(
            status="todo",
            previous_json=case((is_too_large, None), else_=latest),
            result_json=None,
            handed_in=False,
            announced=False,
            attempts=0,
            failures=0,
            retry_at=None,
            deferred_for=None,
            question=None,
            has_failed=None,
            confirmed_by=None,
            approved=None,
            last_error=None,
        )
        .execution_options(synchronize_session="fetch")
    )


def release(tx: Transaction, task: Task, finished: Goal) -> list[Goal]:
    """Stop waiting for a goal that was just done. Returns the goals that became ready."""
    waiters = list(tx.scalars(_WAITERS, {"task": task.id, "needed": finished.id}))
    touched = []
    while waiters:
        goal = waiters.pop()
        goal.blockers -= 1
        touched.append(goal)
        if not goal.blockers and goal.open_children:
            children = tx.scalars(select(Goal).filter_by(task_id=task.id, parent_id=goal.id))
            waiters.extend(child for child in children if child.status not in SETTLED)
    if finished.parent_id and (parent := by_id(tx, task, finished.parent_id)):
        parent.open_children -= 1
        touched.append(parent)
    return sorted(filter(is_unblocked, set(touched)), key=lambda goal: goal.position)


def is_unblocked(goal: Goal) -> bool:
    return goal.status == "todo" and not (goal.blockers or goal.open_children or goal.question)


def relink(tx: Transaction, task: Task) -> None:
    link(tx, task, all_goals(tx, task))


def link(tx: Transaction, task: Task, goals: list[Goal]) -> None:
    """Derive order, kinds, readiness and counts from all of a task's goals, or refuse the plan."""
    settings = task.spec
    spec.require_size(sum(goal.status != "dropped" for goal in goals))
    order = Order(task, goals)
    order.refuse_cycles()
    if any(goal.origin == "cycle" for goal in goals):
        # What is left when this cycle's own goals have gone must be workable too.
        Order(task, [goal for goal in goals if goal.origin != "cycle"]).refuse_cycles()
    _reopen_outdated_approvals(tx, task, order, goals)
    children = order.children
    ordered = list(_parents_first(children, None, 1))

    # An agent that has split its goal up comes back to it, to mend what its check finds.
    split, in_split = set[Goal](), set[str | None]()
    for goal in ordered:
        below = (child for child in children.get(goal.id, ()) if child.status != "dropped")
        if goal.kind == "agent" and goal.attempts and all(c.origin == "cycle" for c in below):
            split.add(goal)
        if goal in split or goal.parent_id in in_split:
            in_split.add(goal.id)

    subtasks = task_tree.awaited_by_goal(tx, task)
    for position, goal in reversed(list(enumerate(ordered))):
        live = [child for child in children.get(goal.id, ()) if child.status != "dropped"]
        goal.position = position
        is_agents = _kind_of(goal, settings, is_parent=False) == "agent"
        is_part = bool(goal.added_by) and goal.parent_id in in_split
        defaults.pass_down(task, goal, live, is_agents=is_agents, is_part=is_part)
        goal.kind = _kind_of(goal, settings, is_parent=bool(live) and goal not in split)
        goal.open_children = sum(child.status != "done" for child in live) + subtasks[goal.key]
        if goal.kind == "group" and goal.status != "dropped":
            stop_attempt(tx, goal)  # It may have become a group while it ran.
            goal.status = "todo" if goal.open_children else "done"
        elif goal.kind == "batch" and goal.status == "done" and goal.open_children:
            goal.status, goal.result_json = "todo", None

    waits = order.waits()
    blockers = Counter(goal_id for _, goal_id in waits)
    for goal in ordered:
        goal.blockers = 0 if goal.status in SETTLED else blockers[goal.id]
        if goal.kind == "approval" and (goal.blockers or goal.open_children):
            goal.announced = False  # It will be about other work.
        if goal.blockers:
            blockers.update(child.id for child in children.get(goal.id, ()))
    tx.execute(delete(Dependency).filter_by(task_id=task.id))
    if waits:
        rows = [{"task_id": task.id, "needed_id": need, "goal_id": each} for need, each in waits]
        tx.connection().execute(insert(Dependency), rows)

    statuses = Counter(goal.status for goal in ordered)
    task.total_steps = len(ordered) - statuses["dropped"]
    task.current_step = statuses["done"]
    task.active_goals = statuses["in_progress"]
    task.failed_goals = statuses["failed"]
    task.has_batches = any(goal.kind == "batch" for goal in ordered) or None


def _reopen_outdated_approvals(
    tx: Transaction, task: Task, order: Order, goals: list[Goal]
) -> None:
    """Every change to a plan comes through here, so no yes outlives what it was given for."""
    while outdated := consent.outdated(task, order, goals):
        for approval in outdated:
            approval.status, approval.announced = "todo", False
            approval.result_json = approval.approved = approval.confirmed_by = None
            for goal in order.behind(approval):
                if goal.status == "in_progress":
                    stop_attempt(tx, goal)
                    goal.status = "todo"
            events.emit(
                tx, task, approval_outdated={"goal_id": approval.id, "title": approval.title}
            )


def stop_attempt(tx: Transaction, goal: Goal) -> None:
    """If it has one, since the plan changed under it. The goal's status is left to the caller."""
    if goal.status == "in_progress":
        held = update(Attempt).filter_by(task_id=goal.task_id, goal_key=goal.key, outcome=None)
        tx.execute(held.values(outcome="stopped", ended_at=tx.now))
        tx.log("attempt_ended", task=goal.task_id, goal=goal.id, outcome="stopped")


def _parents_first(children: Children, parent_id: str | None, level: int) -> Iterator[Goal]:
    for goal in children.get(parent_id, ()):
        spec.require_depth(level)
        yield goal
        yield from _parents_first(children, goal.id, level + 1)


def _kind_of(goal: Goal, task: spec.TaskSpec, *, is_parent: bool) -> Kind:
    if goal.settings.get("for_each"):
        return "batch"
    if goal.handed_in:
        return "group"
    if named := next(filter(goal.settings.get, CHOSEN_BY_KEY), None):
        return named
    if is_parent:  # A parent's check is work of its own, which ltt runs.
        return "run" if any(map(goal.settings_in_force.get, ("check", "verify"))) else "group"
    return usual_kind(task)


def own_kind(settings: dict[str, Any], task: spec.TaskSpec) -> Kind:
    """Of the work that a goal did itself, before its subtasks made it a group."""
    return next(filter(settings.get, CHOSEN_BY_KEY), None) or usual_kind(task)


def usual_kind(task: spec.TaskSpec) -> Kind:
    """Of a goal that names no worker."""
    return "agent" if task.agent else "handler" if task.handler else "caller"


def with_descendants(goal: Goal, goals: list[Goal]) -> set[Goal]:
    """`goals` is in plan order, so each parent comes before its children."""
    family = {goal.id: goal}
    for each in goals:
        if each.parent_id in family:
            family[each.id] = each
    return set(family.values())


def following(task: Task, goals: list[Goal], goal: Goal) -> list[Goal]:
    return Order(task, goals).following(goal)


def preceding(task: Task, goals: list[Goal], goal: Goal) -> list[Goal]:
    return Order(task, goals).preceding(goal)


def token_of(tx: Transaction, task: Task, approval: Goal) -> str:
    """What `--seen` takes for this approval as it stands."""
    return consent.token(task, Order(task, all_goals(tx, task)), approval)
