"""Keeping Prefect's runs in step with the ledger, so that no task is left stalled."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed
from sqlalchemy import select

from long_term_task import log
from long_term_task.blocks.base import document_name
from long_term_task.flows.names import CONTINUATION_TAG
from long_term_task.ledger.db.models import Run, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.execution import runs

ADVANCE_DEPLOYMENT = "advance_deployment"
_STRANDED_SECONDS = 45
_PAGE = 200


def mark_crashed(store: Store) -> None:
    """Prefect leaves a run Running for ever if its process is killed with no worker watching."""
    with store.read() as tx:
        lost = tx.scalars(select(Run).filter_by(left_in_prefect=True)).all()
        live = set(tx.scalars(select(Run.flow_run_id).join(Task, Task.run_id == Run.id)))
    for run in lost:
        if run.flow_run_id not in live:  # Otherwise someone has already pressed Retry.
            with suppress(ObjectNotFound):
                flow_run = get_client(sync_client=True).read_flow_run(UUID(run.flow_run_id))
                if flow_run.state and (
                    flow_run.state.is_running() or flow_run.state.is_cancelling()
                ):
                    _crash(flow_run, "Its executor was lost. The task continues in a new run.")
        with store.write() as tx:
            if row := tx.get(Run, run.id):
                row.left_in_prefect = False


def wake(store: Store, task: Task) -> bool:
    """Have a worker continue a stalled task, unless it has a pending run. True if one was made."""
    with store.read() as tx:
        now = tx.now
        deployment_id = task.deployment_id or tx.setting(ADVANCE_DEPLOYMENT)
        just_ended = select(Run.flow_run_id).where(
            Run.task_id == task.id, Run.ended_at > now - _STRANDED_SECONDS, Run.outcome != "lost"
        )
        finishing = set(tx.scalars(just_ended))
    if deployment_id is None:
        return False
    has_pending_run = False
    for flow_run in _unfinished_runs(deployment_id, now):
        if not task.deployment_id and flow_run.parameters.get("task") != task.id:
            continue
        state = flow_run.state
        is_fresh = state and state.timestamp.timestamp() > now - _STRANDED_SECONDS
        if is_fresh or (state and state.is_scheduled()) or str(flow_run.id) in finishing:
            has_pending_run = True
        elif _is_stalled(store, task):  # It holds the deployment's only slot, and does nothing.
            _crash(flow_run, "It never took the task. The task continues in a new run.")
    if has_pending_run or not _is_stalled(store, task):
        return False
    get_client(sync_client=True).create_flow_run_from_deployment(
        UUID(deployment_id), parameters={"task": task.id}, name=task.name, tags=[CONTINUATION_TAG]
    )
    log.action("continuation_created", task=task.id)
    return True


def drop_surplus_runs(store: Store) -> None:
    """Missed wake-ups pile up as Late runs, and all would start at once. One is enough."""
    client, kept = get_client(sync_client=True), dict[UUID | None, UUID]()
    while True:
        late = _read(
            state={"type": {"any_": ["SCHEDULED"]}},
            tags={"all_": ["auto-scheduled", document_name(store)]},
            expected_start_time={"before_": datetime.now(UTC)},
            start_time={"is_null_": True},  # One that has run before is someone's Retry.
        )
        surplus = [run for run in late if kept.setdefault(run.deployment_id, run.id) != run.id]
        for flow_run in surplus:
            with suppress(ObjectNotFound):
                client.delete_flow_run(flow_run.id)
        if len(late) < _PAGE or not surplus:
            return


def _is_stalled(store: Store, task: Task) -> bool:
    with store.read() as tx:
        return bool(runs.stalled(tx, Task.id == task.id))


def _unfinished_runs(deployment_id: str, now: float) -> list[FlowRun]:
    return _read(
        deployment_id={"any_": [deployment_id]},
        state={"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING", "CANCELLING"]}},
        expected_start_time={"before_": datetime.fromtimestamp(now + 2, UTC)},
    )


def _read(**criteria: Any) -> list[FlowRun]:
    return get_client(sync_client=True).read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(criteria),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
        limit=_PAGE,
    )


def _crash(flow_run: FlowRun, message: str) -> None:
    client = get_client(sync_client=True)
    client.set_flow_run_state(flow_run.id, Crashed(message=message), force=True)
    log.action("flow_run_marked_crashed", flow_run=str(flow_run.id))
