"""Finding a task's subtasks. `subtasks` creates them, and `cycles` updates their parent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import Select, select

from long_term_task.ledger.db.models import SETTLED, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import intent


def children(tx: Transaction, task: Task) -> list[Task]:
    """Those of every cycle, deleted ones too."""
    return list(tx.scalars(_of(task))) if task.has_subtasks else []


def active_since(tx: Transaction, task: Task, moment: float) -> Iterator[str]:
    """The ids of the subtasks, at any depth, that have worked since then."""
    for child in children(tx, task):
        if (child.last_end or 0) >= moment or not child.is_complete:
            yield child.id
            yield from active_since(tx, child, moment)


def of_this_cycle(tx: Transaction, task: Task) -> list[Task]:
    if not task.has_subtasks:
        return []
    return list(tx.scalars(_of(task).filter_by(parent_cycle=task.cycle, deleted_at=None)))


def unfinished(tx: Transaction, task: Task) -> list[Task]:
    return [child for child in of_this_cycle(tx, task) if not child.is_complete]


def unfinished_descendants(tx: Transaction, task: Task) -> Iterator[Task]:
    """Those that the task waits for, directly or not."""
    for child in awaited(tx, task):
        yield child
        yield from unfinished_descendants(tx, child)


def awaited(tx: Transaction, task: Task) -> list[Task]:
    """The unfinished subtasks, except those of a goal that was dropped or skipped."""
    if not (below := unfinished(tx, task)):
        return []
    keys = {child.parent_goal_key for child in below}
    still_open = set(
        tx.scalars(select(Goal.key).where(Goal.key.in_(keys), Goal.status.not_in(SETTLED)))
    )
    return [child for child in below if child.parent_goal_key in still_open]


def withdraw_unawaited(tx: Transaction, task: Task) -> None:
    """Start no more work in the subtasks of goals that were dropped or skipped."""
    for child in set(unfinished(tx, task)) - set(awaited(tx, task)):
        for each in (child, *unfinished_descendants(tx, child)):
            intent.withdraw(tx, each, "not_awaited")


def failure_below(tx: Transaction, task: Task) -> str | None:
    failed = next((each for each in unfinished_descendants(tx, task) if each.failed_goals), None)
    return f"Subtask {failed.id} failed: {failed.last_error}" if failed else None


def awaited_by_goal(tx: Transaction, task: Task) -> Counter[int | None]:
    """How many unfinished subtasks each goal has, by the goal's key."""
    return Counter(child.parent_goal_key for child in unfinished(tx, task))


def waiting_parent(tx: Transaction, task: Task) -> Task | None:
    """The task's parent, unless that has moved on to another cycle or been deleted."""
    parent = tx.get(Task, task.parent_id) if task.parent_id else None
    is_waiting = parent and parent.cycle == task.parent_cycle and not parent.deleted_at
    return parent if is_waiting else None


def waiting_ancestors(tx: Transaction, task: Task) -> Iterator[Task]:
    """The parent first."""
    while parent := waiting_parent(tx, task):
        yield parent
        task = parent


def _of(task: Task) -> Select[Task]:
    return select(Task).filter_by(parent_id=task.id).order_by(Task.created_at, Task.id)
