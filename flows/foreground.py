"""Running a task's flow in this process, for someone who is waiting on it."""

from __future__ import annotations

from typing import Any

import prefect
from prefect.client.schemas.objects import State
from prefect.states import Failed

from long_term_task.blocks import Ledger
from long_term_task.flows import advance
from long_term_task.handlers.starter import Starter
from long_term_task.ledger import tasks
from long_term_task.ledger.errors import LongTermTaskError, PrefectError
from long_term_task.ledger.runs import Order, Outcome


def run(ledger: Ledger, starter: Starter, order: Order) -> Outcome:
    with ledger._store.read() as tx:
        name = tasks.find(tx, order.task_id).name
    endings: list[Outcome | LongTermTaskError] = []

    @prefect.flow(name=advance.FLOW_NAME, flow_run_name=lambda: name, persist_result=False)
    def advance_here(task: str, step: bool) -> State[Any]:
        try:
            outcome = advance.execute(ledger, starter, order)
        except LongTermTaskError as error:
            endings.append(error)
            return Failed(message=str(error))
        endings.append(outcome)
        return advance.final_state(ledger, task, outcome)

    state = advance_here(order.task_id, order.step, return_state=True)
    if not endings:
        raise PrefectError(f"The flow run ended as {state.name}: {state.message}")
    if isinstance(endings[0], LongTermTaskError):
        raise endings[0]
    return endings[0]
