"""The store with the rules that every commit obeys, which `db/` lies below and can't import."""

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import places
from long_term_task.ledger.lifecycle import waiting


class TaskStore(Store):
    def _derive(self, tx: Transaction, task: Task) -> None:
        waiting.derive(tx, task)
        places.leave_unless_needed(tx, task)
