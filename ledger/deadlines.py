"""When time alone next gives the service something to do."""

from __future__ import annotations

import math

from sqlalchemy import func, select

from long_term_task.ledger import digest
from long_term_task.ledger.db.models import AgentSession, Attempt, Delivery, Goal, Task
from long_term_task.ledger.db.transaction import Transaction


def next_at(tx: Transaction) -> float:
    """The first deadline after now, or infinity. A cap's period ends at its goals' `retry_at`."""
    asked = select(Task.id).where(Task.intent.is_not(None))
    claimed = select(Task.id).where(Task.active_goals > 0)
    deadlines = (
        (Task.next_slot_at,),
        (Task.report_due_at,),
        (Task.paused_until,),
        (Goal.retry_at, Goal.task_id.in_(asked), Goal.status == "todo"),
        (Attempt.lease_until, Attempt.task_id.in_(claimed), Attempt.outcome.is_(None)),
        (AgentSession.live_until,),
        (Delivery.next_at, Delivery.gave_up_at.is_(None)),
    )
    firsts = [
        select(func.min(at)).where(at > tx.now, *only).scalar_subquery() for at, *only in deadlines
    ]
    found = [*tx.execute(select(*firsts)).one(), digest.next_at(tx)]
    return min((float(at) for at in found if at and at > tx.now), default=math.inf)


def needs_watching(tx: Transaction) -> bool:
    """Whether an executor could die, or a slot that has come could wait for too long."""
    watched = Task.run_id.is_not(None) | Task.due_slot_at.is_not(None)
    return bool(tx.scalar(select(Task.id).where(watched | (Task.next_slot_at <= tx.now)).limit(1)))
