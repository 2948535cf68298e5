"""What sources have to tell the owner: their changes, and which of them are broken."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import func, select

from long_term_task.ledger.db.models import Event, Goal, Source, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.inbox_types import SourceChange
from long_term_task.ledger.times import iso
from long_term_task.ledger.views.roster import Roster

_IN_A_REPORT = 20
_CHANGES = select(Event).filter_by(name="source_changed").order_by(Event.id.desc())


def since(tx: Transaction, roster: Roster, moment: float) -> list[SourceChange]:
    """Newest first, each under its top-level task."""
    found = (each for each in tx.scalars(_CHANGES.where(Event.at >= moment)) if each.own_name)
    return [
        _view(each, **roster.named(each.its_task_id))
        for each in found
        if not roster.rows[each.task_id].deleted_at
    ]


def of_task(tx: Transaction, task: Task) -> list[SourceChange]:
    """The latest, also of earlier cycles, so that a quiet hour doesn't wipe them out."""
    found = tx.scalars(_CHANGES.filter_by(task_id=task.id).limit(_IN_A_REPORT))
    return [_view(each, task.id, task.name) for each in found if each.own_name]


def baselines(tx: Transaction, task: Task) -> int:
    """How many sources this cycle has read for the first time."""
    read = select(func.count()).select_from(Source).filter_by(task_id=task.id, cycle=task.cycle)
    return tx.scalar(read.filter_by(is_baseline=True)) or 0


def broken(tx: Transaction, task: Task | None = None) -> Sequence[Source]:
    """Those that their tasks go on without. One that a whole cycle didn't try has been removed."""
    is_open = Task.current_step < Task.total_steps
    is_current = (Source.cycle == Task.cycle) | ((Source.cycle == Task.cycle - 1) & is_open)
    is_dropped = select(Goal.key).filter_by(task_id=Task.id, id=Source.goal_id, status="dropped")
    query = select(Source).join(Task).where(Task.deleted_at.is_(None), ~is_dropped.exists())
    query = query.where(Source.passed_over.is_not(None), is_current)
    query = query.where(Task.id == task.id) if task else query
    return tx.scalars(query.order_by(Source.broken_since, Source.name)).all()


def _view(event: Event, task_id: str, task_name: str) -> SourceChange:
    return {
        "task_id": task_id,
        "task_name": task_name,
        "at": iso(event.at),
        "source": event.data["source"],
        "words": event.data["words"],
        "more": event.data["more"],
    }
