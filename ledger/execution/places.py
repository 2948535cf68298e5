"""The limit on agent goals that run unattended at once. Only this module writes `queued_at`."""

from collections.abc import Mapping

from sqlalchemy import func, select, tuple_

from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Attempt, Goal, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.plans import graph

_DEFAULT_LIMIT = "4"


def limit_in(env: Mapping[str, str]) -> int:
    written = env.get("LTT_MAX_AGENTS", "").strip() or _DEFAULT_LIMIT
    if not (written.isdecimal() and len(written) < 7 and int(written)):
        raise InvalidInputError(f"LTT_MAX_AGENTS is {written!r}. Give a whole number, 1 or more.")
    return int(written)


def has_room(tx: Transaction, task: Task, limit: int) -> bool:
    """Whether a place is left for the task, after those that have waited longer."""
    taken = (
        select(func.count())
        .select_from(Task)
        .join(Run, (Run.id == Task.run_id) & Run.is_unattended)
        .join(Attempt, (Attempt.task_id == Task.id) & Attempt.outcome.is_(None))
        .join(Goal, (Goal.key == Attempt.goal_key) & (Goal.kind == "agent"))
        .where(Attempt.run_id == Run.id)
    )
    ahead = (
        select(func.count())
        .select_from(Task)
        .filter_by(paused_by=None, deleted_at=None)
        .where(Task.intent.is_not(None))
        .where(tuple_(Task.queued_at, Task.id) < (task.queued_at or tx.now, task.id))
    )
    if not locks.is_held(tx, locks.SERVICE):  # Only the service starts a task that has no run.
        ahead = ahead.where(Task.run_id.is_not(None))
    return (tx.scalar(taken) or 0) + (tx.scalar(ahead) or 0) < limit


def join_queue(tx: Transaction, task: Task) -> None:
    if task.queued_at is None:
        task.queued_at = tx.now
        tx.log("place_awaited", task=task.id)


def leave_queue(task: Task) -> None:
    task.queued_at = None


def leave_unless_needed(tx: Transaction, task: Task) -> None:
    """`Store.write` calls this for each changed task, as the awaited work may be gone."""
    if task.queued_at and not (task.intent and graph.ready(tx, task, ("agent",), limit=1)):
        leave_queue(task)
