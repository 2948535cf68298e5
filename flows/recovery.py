"""Keeping Prefect's runs in step with the ledger, so that no task is left stalled."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Completed, Crashed, Failed
from sqlalchemy import select

from long_term_task import log
from long_term_task.blocks.base import document_name
from long_term_task.flows import queries, user_actions
from long_term_task.flows.names import ADVANCE_DEPLOYMENT, CONTINUATION_TAG
from long_term_task.ledger.db.models import Run, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.execution import runs

_STRANDED_SECONDS = 45


def state_for(outcome: str | None, message: str, data: Any = None) -> State[Any]:
    """The final state in Prefect of a run with this outcome in the ledger."""
    if outcome == "failed":
        return Failed(message=message)
    if outcome == "lost":
        return Crashed(message=message)
    if outcome in ("interrupted", "cancelled", "shutdown"):
        return Cancelled(name="Stopped" if outcome == "shutdown" else "Cancelled", message=message)
    name = "Waiting" if outcome == "waiting" else "Completed"
    return Completed(name=name, message=message, data=data)


def leave_in_prefect(store: Store, flow_run: FlowRun) -> None:
    """Have `close_ended_runs` give the flow run its final state later."""
    with store.write() as tx:
        runs.leave_in_prefect(tx, str(flow_run.id))


def close_ended_runs(store: Store) -> None:
    """Prefect leaves a run Running for ever if its process died, or couldn't reach the server."""
    with store.read() as tx:
        # A paused task's run stays open, as its Resume button continues the task.
        is_resumable = (Run.outcome == "paused") & Task.paused_by.is_not(None)
        left = select(Run).join(Task, Task.id == Run.task_id).where(Run.left_in_prefect)
        ended = tx.scalars(left.where(~is_resumable).order_by(Run.id.desc())).all()
        live = set(tx.scalars(select(Run.flow_run_id).join(Task, Task.run_id == Run.id)))
    for run in ended:
        if run.flow_run_id not in live:  # Otherwise someone has already pressed Retry.
            with suppress(ObjectNotFound):
                flow_run = get_client(sync_client=True).read_flow_run(UUID(run.flow_run_id))
                if flow_run.state_type in ("RUNNING", "CANCELLING", "PAUSED"):
                    why = "Its executor was lost" if run.outcome == "lost" else "It has ended"
                    message = f"{why}. Any further work on the task is in a new run."
                    _force(flow_run, state_for(run.outcome, message))
        with store.write() as tx:
            if row := tx.get(Run, run.id):
                row.left_in_prefect = False


def wake(store: Store, stalled: Sequence[Task]) -> list[str]:
    """Have a worker continue each task that has no pending run. Returns the ids of those."""
    with store.read() as tx:
        advance_id = tx.setting(ADVANCE_DEPLOYMENT)
    wakeable = [task for task in stalled if task.deployment_id or advance_id]
    idle = _without_pending_run(store, wakeable, advance_id) if wakeable else []
    user_actions.obey(store, idle)
    woken = []
    for task in idle:
        if _is_stalled(store, task):
            with log.ignoring("use a deployment that was deleted", ObjectNotFound):
                get_client(sync_client=True).create_flow_run_from_deployment(
                    UUID(task.deployment_id or advance_id),
                    parameters={"task": task.id},
                    name=task.name,
                    tags=[CONTINUATION_TAG],
                )
                log.action("continuation_created", task=task.id)
                woken.append(task.id)
    return woken


def drop_surplus_runs(store: Store) -> None:
    """Missed wake-ups pile up as Late runs, and all would start at once. One is enough."""
    kept: dict[tuple[UUID | None, str], UUID] = {}
    for run in queries.due_runs(
        time.time(),
        "SCHEDULED",
        tags={"all_": ["auto-scheduled", document_name(store)]},
        start_time={"is_null_": True},  # One that has run before is someone's Retry.
    ):
        work = run.deployment_id, json.dumps(run.parameters, sort_keys=True)
        if kept.setdefault(work, run.id) != run.id:
            with suppress(ObjectNotFound):
                get_client(sync_client=True).delete_flow_run(run.id)


def _without_pending_run(store: Store, listed: list[Task], advance_id: str | None) -> list[Task]:
    with store.read() as tx:
        now = tx.now
        just_ended = (Run.ended_at > now - _STRANDED_SECONDS) & (Run.outcome != "lost")
        of_tasks = Run.task_id.in_([task.id for task in listed])
        finishing = set(tx.scalars(select(Run.flow_run_id).where(of_tasks, just_ended)))
    deployments = list({advance_id, *(task.deployment_id for task in listed)} - {None})
    unfinished = defaultdict(list)
    states = ("SCHEDULED", "PENDING", "RUNNING", "CANCELLING")
    for run in queries.due_runs(now + 2, *states, deployment_id={"any_": deployments}):
        unfinished[str(run.parameters.get("task"))].append(run)

    def is_pending(task: Task, run: FlowRun) -> bool:
        is_fresh = run.state and run.state.timestamp.timestamp() > now - _STRANDED_SECONDS
        if is_fresh or run.state_type == "SCHEDULED" or str(run.id) in finishing:
            return True
        if run.state_type == "CANCELLING":
            _force(run, Cancelled())
        elif _is_stalled(store, task):
            _force(run, Crashed(message="It never took the task. The task continues in a new run."))
        return False

    pending = {t.id for t in listed for run in unfinished[t.id] if is_pending(t, run)}
    return [task for task in listed if task.id not in pending]


def _is_stalled(store: Store, task: Task) -> bool:
    with store.read() as tx:
        return bool(runs.stalled(tx, Task.id == task.id))


def _force(flow_run: FlowRun, state: State[Any]) -> None:
    get_client(sync_client=True).set_flow_run_state(flow_run.id, state, force=True)
    log.action("flow_run_closed", flow_run=str(flow_run.id), state=state.name)
