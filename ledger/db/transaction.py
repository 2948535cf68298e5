"""One transaction, and what it has changed. Every rule about state takes one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy.orm import Session

from long_term_task.ledger.db.models import Event, QueueItem, Setting, Task
from long_term_task.ledger.event_types import PlanChanged


class Transaction(Session):
    now: float
    """The ledger's time when the transaction began. All hosts share this one clock."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._forget_changes()

    def log(self, action: str, **ids: str | int | None) -> None:
        """Log a change of state once it is committed. Give ids and fixed words, no user's text."""
        self.actions.append((action, ids))

    def setting(self, name: str) -> str | None:
        row = self.get(Setting, name)
        return row.value if row else None

    def set_setting(self, name: str, value: str) -> None:
        self.merge(Setting(name=name, value=value))

    def flush(self, objects: Sequence[Any] | None = None) -> None:
        for row in (*self.new, *self.dirty):
            if isinstance(row, Task):
                self.changed_tasks.add(row)
            self.has_changed_queue |= isinstance(row, QueueItem)
        super().flush(objects)

    def rollback(self) -> None:
        super().rollback()
        self._forget_changes()

    def _forget_changes(self) -> None:
        self.events: list[Event] = []
        self.actions: list[tuple[str, dict[str, str | int | None]]] = []
        self.changed_tasks = set[Task]()
        self.author: PlanChanged = {}
        """Who is changing a plan, unless it is the owner."""
        # Only `lifecycle/waiting.py` uses these two.
        self.handed_over, self.reported = set[Task](), set[Task]()
        self.has_deliveries = self.has_changed_queue = False
