"""The goals that changed files: in one task, and lately in all."""

from __future__ import annotations

from collections.abc import Iterable

from sqlalchemy import select

from long_term_task.ledger.db.models import Diff, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution.changed_files import FILES_SHOWN, is_suspect, summary
from long_term_task.ledger.inbox_types import GoalDiff
from long_term_task.ledger.types import DiffSummary
from long_term_task.ledger.views.roster import Roster


def summaries(rows: Iterable[Diff], most: int | None = FILES_SHOWN) -> list[DiffSummary]:
    """Of the goals that have something to show."""
    return [summary(r, most) for r in rows if r.files or r.put_back or r.missing or r.saved]


def since(tx: Transaction, roster: Roster, moment: float) -> list[GoalDiff]:
    """Over all tasks: those that touched tests, and then the others, each newest first."""
    recent = select(Diff).where(Diff.updated_at >= moment).order_by(Diff.updated_at.desc())
    found: list[GoalDiff] = []
    for row in tx.scalars(recent):
        if (row.files or row.put_back or row.missing) and not roster.rows[row.task_id].deleted_at:
            command = f"ltt diff {row.task_id} {row.goal_id}"
            if row.cycle != tx.get_one(Task, row.task_id).cycle:
                command += f" --cycle {row.cycle}"
            found.append({**roster.named(row.task_id), **summary(row), "command": command})
    return sorted(found, key=lambda each: not is_suspect(each))
