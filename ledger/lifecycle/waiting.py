"""What a task waits for. Only this module writes `Task.waiting_for`.

The plan says what is awaited, and `derive` stores that before each commit. But a task that nobody
has asked to run is `idle` whatever its plan says, so a wait has a beginning and an end.
"""

from long_term_task.ledger.db.models import DONE_BY_OTHERS, RUN_BY_LTT, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import WaitingFor


def hand_over(tx: Transaction, task: Task) -> None:
    """ltt has gone as far as it can: the task waits for whatever is next, including the caller."""
    tx.handed_over.add(task)
    tx.changed_tasks.add(task)


def after_report(tx: Transaction, task: Task) -> None:
    """The task waits for whatever is next, except for the caller, who has only just reported."""
    end(tx, task)
    tx.reported.add(task)


def end(tx: Transaction, task: Task) -> None:
    """Work, a new cycle or a new slot ends the wait."""
    tx.handed_over.discard(task)
    task.waiting_for = None


def derive(tx: Transaction, task: Task) -> None:
    """`Store.write` calls this for each changed task, just before the commit."""
    if task.deleted_at:  # Its subtasks are deleted with it, and it waits again when restored.
        return
    has_begun = task in tx.handed_over
    is_handed_over = has_begun or task.waiting_for is not None
    if task.run_id is not None or not (is_handed_over or task in tx.reported):
        task.waiting_for = None
    elif found := awaited(tx, task):
        task.waiting_for = found if is_handed_over or found != "caller" else None
    elif has_begun or not _is_retry_due(tx, task):
        task.waiting_for = None


def awaited(tx: Transaction, task: Task) -> WaitingFor | None:
    """What the plan needs next. None if the task is complete or ltt can run a goal now."""
    if task.is_complete or graph.ready(tx, task, RUN_BY_LTT, limit=1):
        return None
    if first := graph.ready(tx, task, DONE_BY_OTHERS, limit=1):
        return "approval" if first[0].kind == "approval" else "caller"
    if graph.asking(tx, task):
        return "question"
    if task_tree.awaited(tx, task):
        return "subtasks"
    return "retry" if graph.delayed(tx, task) else None


def _is_retry_due(tx: Transaction, task: Task) -> bool:
    """A wait lasts past the retry's time, until a run makes that retry."""
    ready = graph.ready(tx, task, RUN_BY_LTT, limit=1) if task.waiting_for else []
    return any(goal.retry_at for goal in ready)
