"""Storing an attempt's session and usage while it runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import select

from long_term_task.ledger.db.models import Attempt, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import budgets, caps
from long_term_task.ledger.execution.agents import Session
from long_term_task.ledger.types import Usage
from long_term_task.operations.workspace import Workspace


@dataclass(frozen=True)
class AttemptRecorder:
    """It also writes to an attempt that has been withdrawn, since that one's cost is real too."""

    write: Callable[[Callable[[Transaction, Task], Any]], Any]
    token: str

    @classmethod
    def of_task(cls, ws: Workspace, task_id: str, token: str) -> AttemptRecorder:
        """For a verifier or a judge that a command starts, outside any run."""
        return cls(partial(ws.write, task_id), token)

    def session(self, session: Session) -> None:
        def store(tx: Transaction, _: Task) -> None:
            attempt = self._attempt(tx)
            attempt.session = {**(attempt.session or {}), **session}

        self.write(store)

    def wrote(self, paths: list[str]) -> None:
        def store(tx: Transaction, _: Task) -> None:
            self._attempt(tx).wrote = paths

        self.write(store)

    def usage(self, used: Usage) -> bool:
        return bool(self.write(lambda tx, task: budgets.record(tx, task, self._attempt(tx), used)))

    def has_budget(self) -> bool:
        return bool(
            self.write(lambda tx, task: budgets.has_room(tx, task) and not caps.reached(tx))
        )

    def may_start_agent(self) -> bool:
        def is_refused(tx: Transaction, task: Task) -> bool:
            return budgets.pause_if_spent(tx, task, needs_run=True) or bool(caps.reached(tx))

        return not self.write(is_refused)

    def _attempt(self, tx: Transaction) -> Attempt:
        return tx.scalars(select(Attempt).filter_by(token=self.token)).one()
