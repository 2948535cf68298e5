"""How far someone has asked ltt to take a task. Only this module writes `Task.intent`."""

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction


def withdraw(tx: Transaction, task: Task, reason: str) -> None:
    """No goal starts until someone asks again."""
    if task.intent:
        tx.log("intent_withdrawn", task=task.id, reason=reason)
    task.intent = None
