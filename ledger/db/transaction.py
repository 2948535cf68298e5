"""One transaction, and what it has changed. Every rule about state takes one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

from sqlalchemy import bindparam, event, insert, select, update
from sqlalchemy.orm import Session

from long_term_task.ledger.db.models import Event, QueueItem, Setting, Task
from long_term_task.ledger.event_types import PlanChanged

_SETTINGS = select(Setting.name, Setting.value)
_ADD_SETTING = insert(Setting).values(name=bindparam("key"), value=bindparam("text"))
_CHANGE_SETTING = update(Setting).filter_by(name=bindparam("key")).values(value=bindparam("text"))


class Transaction(Session):
    now: float
    """The ledger's time when the transaction began. All hosts share this one clock."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._forget_changes()

    def log(self, action: str, **ids: str | int | None) -> None:
        """Log a change of state once it is committed. Give ids and fixed words, no user's text."""
        self.actions.append((action, ids))

    def settings(self) -> Mapping[str, str]:
        """They are few, and most transactions want several, so all are read at once."""
        if "settings" not in self.info:
            self.info["settings"] = dict(self.connection().execute(_SETTINGS).all())
        return cast(dict[str, str], self.info["settings"])

    def setting(self, name: str) -> str | None:
        return self.settings().get(name)

    def set_setting(self, name: str, value: str) -> None:
        if (stored := self.setting(name)) != value:
            self.connection().execute(
                _ADD_SETTING if stored is None else _CHANGE_SETTING, {"key": name, "text": value}
            )
            self.info["settings"] = {**self.settings(), name: value}

    def forget_settings(self) -> None:
        """For when they have changed other than by `set_setting`."""
        self.info.pop("settings", None)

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


@event.listens_for(Transaction, "after_soft_rollback")
def _forget_settings(tx: Transaction, _: object) -> None:
    """Also after a savepoint's rollback."""
    tx.forget_settings()
