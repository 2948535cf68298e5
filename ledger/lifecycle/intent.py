"""How far someone has asked ltt to take a task. Only this module writes `Task.intent`."""

from sqlalchemy import select

from long_term_task.ledger.db.models import Cycle, Intent, Run, Task
from long_term_task.ledger.db.transaction import Transaction


def request(tx: Transaction, task: Task, *, step: bool = False) -> None:
    """Ask for one step, or for the rest of the cycle. The request outlasts runs and pauses."""
    wanted: Intent = "step" if step else "end"
    if task.intent != wanted:
        tx.log("intent_requested", task=task.id, intent=wanted)
    task.intent = wanted


def withdraw(tx: Transaction, task: Task, reason: str) -> None:
    """No goal starts until someone asks again."""
    if task.intent:
        tx.log("intent_withdrawn", task=task.id, reason=reason)
    task.intent = None


def last_run_outcome(tx: Transaction, task: Task) -> str | None:
    """How this cycle's latest run ended, which tells whether its request was used or cancelled."""
    opened_at = tx.get_one(Cycle, (task.id, task.cycle)).opened_at
    outcomes = select(Run.outcome).where(Run.task_id == task.id, Run.started_at >= opened_at)
    return tx.scalar(outcomes.order_by(Run.id.desc()).limit(1))
