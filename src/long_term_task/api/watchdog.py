"""One watchdog pass. With no service it does the work itself, so cron can stand in for one."""

from __future__ import annotations

from contextlib import suppress

from long_term_task.api import execution
from long_term_task.api.workspace import Workspace
from long_term_task.ledger import leases, receipt, runs, upkeep
from long_term_task.ledger.errors import NotFoundError, RefusedError
from long_term_task.ledger.runs import Order
from long_term_task.ledger.views import Json

_DELIVERY_SECONDS = 20


def run(workspace: Workspace) -> Json:
    store = workspace.store
    upkeep.catch_up_all(store)
    with store.read() as tx:
        stalled = [task.id for task in runs.stalled(tx)]
        has_service = leases.is_held(tx, leases.SERVICE)
    for task_id in () if has_service else stalled:
        with suppress(RefusedError, NotFoundError):  # Someone else has got there first.
            execution.fulfil(workspace, Order(task_id, is_wake_up=True))
        if workspace.starter.stop.reason:
            break
    workspace.courier.stand_in()
    workspace.courier.finish(0 if has_service else _DELIVERY_SECONDS)
    with store.read() as tx:
        return receipt.build(tx, stalled)
