"""What every operation works with: a ledger, who is asking, and a way to run flows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from long_term_task.handlers import followup
from long_term_task.handlers.starter import Starter
from long_term_task.ledger import workdir
from long_term_task.ledger.runs import Order, Outcome
from long_term_task.ledger.store import Store
from long_term_task.notifications.courier import Courier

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

    @property
    def courier(self) -> Courier:
        return followup.attach(self.store, self.starter.env)

    def path(self, written: str) -> str:
        return workdir.absolute(written, self.starter.cwd, self.starter.env)
