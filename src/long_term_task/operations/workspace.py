"""What every operation works with: a ledger, who is asking, and a way to run flows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from long_term_task.ledger import workdir
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import LedgerError
from long_term_task.ledger.execution.runs import Order, Outcome
from long_term_task.ledger.specs import schedule
from long_term_task.notifications.courier import Courier
from long_term_task.operations import followup
from long_term_task.starter import Starter

FlowRunner = Callable[[Store, Starter, Order], Outcome]


def run_in_child(store: Store, starter: Starter, order: Order) -> Outcome:
    from long_term_task.deployments import child

    return child.run(store, starter, order)


@dataclass(frozen=True)
class Workspace:
    store: Store
    starter: Starter
    run_flow: FlowRunner = run_in_child

    def __post_init__(self) -> None:
        followup.attach(self.store, self.starter.env)
        if self.store.is_opened_for_the_first_time:
            from long_term_task.ledger.transfer import intake

            timezone = schedule.machine_timezone(self.starter.env)
            with suppress(LedgerError):  # A ledger that can't be written can still be read.
                for warning in intake.take_in_own(self.store, timezone):
                    self.starter.warn(warning)
                self.store.is_opened_for_the_first_time = False

    @property
    def courier(self) -> Courier:
        return followup.attach(self.store, self.starter.env)

    def path(self, written: str) -> str:
        return workdir.absolute(written, self.starter.cwd, self.starter.env)
