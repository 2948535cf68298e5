"""The tasks as a person lists them: subtasks folded, and why each is in its state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import tasks, waits
from long_term_task.ledger.types import TaskSummary
from long_term_task.ledger.views import describe
from long_term_task.ledger.views.roster import Roster


@dataclass(frozen=True)
class Listed:
    summary: TaskSummary
    subtasks: str | None
    why: str
    seconds: float
    """For how long that has been so."""


def build(
    tx: Transaction, status: str | None, say: Callable[[waits.Wait, float], str]
) -> list[Listed]:
    """Newest first. A subtask has a row only if `status` leaves out its top-level task."""
    roster = Roster(tx)
    chosen = {task.id: task for task in tx.scalars(tasks.listed()) if status in (None, task.status)}
    shown = [t for t in chosen.values() if not t.parent_id or roster.top(t.id).id not in chosen]
    firsts = (found[0] for found in waits.of_tasks(tx, shown).values())
    return [
        Listed(
            describe.summary(task),
            roster.subtasks(task.id),
            say(wait, tx.now),
            max(tx.now - wait.since, 0),
        )
        for task, wait in zip(shown, firsts, strict=True)
    ]
