"""One watchdog pass. With no service it does the work itself, so cron can stand in for one."""

from __future__ import annotations

from contextlib import suppress

from long_term_task.ledger.db import locks
from long_term_task.ledger.errors import NotFoundError, RefusedError
from long_term_task.ledger.execution import runs
from long_term_task.ledger.execution.runs import Order
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.views import watchdog
from long_term_task.ledger.views.describe import Json
from long_term_task.operations import running
from long_term_task.operations.workspace import Workspace

_DELIVERY_SECONDS = 20


def run(workspace: Workspace) -> Json:
    store = workspace.store
    catch_up.catch_up_all(store)
    with store.read() as tx:
        stalled = [task.id for task in runs.stalled(tx)]
        has_service = locks.is_held(tx, locks.SERVICE)
    for task_id in () if has_service else stalled:
        with suppress(RefusedError, NotFoundError):  # Someone else has got there first.
            running.fulfil(workspace, Order(task_id, is_wake_up=True))
        if workspace.starter.stop.reason:
            break
    workspace.courier.stand_in()
    workspace.courier.finish(0 if has_service else _DELIVERY_SECONDS)
    with store.read() as tx:
        return watchdog.build(tx, stalled)
