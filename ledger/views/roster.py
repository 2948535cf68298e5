"""A few columns of every task, read at once, for views that fold subtasks into their parents."""

from __future__ import annotations

from collections import defaultdict, namedtuple

from sqlalchemy import select

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.inbox_types import Named

Row = namedtuple(
    "Row",
    "id name parent_id parent_cycle cycle deleted_at paused_by current_step "
    "total_steps next_slot_at last_end created_at",
)


class Roster:
    def __init__(self, tx: Transaction) -> None:
        rows = map(Row._make, tx.execute(select(*(getattr(Task, name) for name in Row._fields))))
        self.rows = {row.id: row for row in rows}
        self.tops = [row for row in self.rows.values() if not (row.parent_id or row.deleted_at)]
        self._below = defaultdict[str, list[Row]](list)
        for row in self.rows.values():
            if row.parent_id and self.is_of_this_cycle(row):
                self._below[self.top(row.id).id].append(row)

    def top(self, task_id: str) -> Row:
        """The top-level task that it belongs to, which may be itself."""
        row = self.rows[task_id]
        while row.parent_id:
            row = self.rows[row.parent_id]
        return row

    def named(self, task_id: str) -> Named:
        top = self.top(task_id)
        return {"task_id": top.id, "task_name": top.name}

    def subtasks(self, top_id: str) -> str | None:
        """Such as `3/20`: how many of this cycle's subtasks are complete, at any depth."""
        below = self._below.get(top_id, ())
        done = sum(row.current_step >= row.total_steps for row in below)
        return f"{done}/{len(below)}" if below else None

    def is_of_this_cycle(self, row: Row) -> bool:
        if row.deleted_at or not row.parent_id:
            return not row.deleted_at
        parent = self.rows[row.parent_id]
        return parent.cycle == row.parent_cycle and self.is_of_this_cycle(parent)
