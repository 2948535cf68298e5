"""Obeying what a user has done in Prefect: pausing or editing a schedule, or cancelling a new run.

`run_page` does the same for a run that is under way.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse

from long_term_task.flows import queries, schedules
from long_term_task.flows.names import ADVANCE_DEPLOYMENT, CONTINUATION_TAG
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up, tasks

_CLOCK_SKEW_SECONDS = 3600


def obey(store: Store, listed: Sequence[Task]) -> None:
    """Apply these tasks' edits, pauses and cancels, and only then open their due slots."""
    for start in range(0, len(listed), queries.PAGE):
        batch = listed[start : start + queries.PAGE]
        deployments, cancelled = _deployments(batch), _cancelled_runs(store, batch)
        for task_id in (task.id for task in batch):
            with store.write() as tx:
                if (task := tx.get(Task, task_id)) is None or task.deleted_at:
                    continue
                found = deployments.get(task.deployment_id)
                edited = found if found and schedules.is_edited(found) else None
                is_followed = edited and schedules.follow(tx, task, edited) is None
                _apply(tx, task, pause_change(found) if found else None, cancelled[task_id])
                has_service = is_followed and locks.is_held(tx, locks.SERVICE)
            if edited and is_followed and not has_service:
                # Nothing else will record that, and the edit would undo the next `apply`.
                version = schedules.version(task, is_paused=schedules.was_written_paused(edited))
                client = get_client(sync_client=True)
                client.update_deployment(edited.id, DeploymentUpdate(version=version))


def pause_change(deployment: DeploymentResponse) -> bool | None:
    """True if someone has paused it or a schedule in Prefect, and False if they have resumed it."""
    was_paused = schedules.was_written_paused(deployment)
    switches = [deployment.paused]
    if not (was_paused and schedules.is_edited(deployment)):  # A new schedule is on by default.
        switches += [not each.active for each in deployment.schedules]
    return (not was_paused) if any(switch != was_paused for switch in switches) else None


def _apply(tx: Transaction, task: Task, paused: bool | None, cancelled: list[FlowRun]) -> None:
    if paused:
        tasks.pause(tx, task)
    slots = {}
    for run in cancelled:
        if run.auto_scheduled and run.expected_start_time:
            slots[run.expected_start_time.timestamp()] = str(run.id)
        elif run.state and CONTINUATION_TAG in run.tags:
            runs.cancel_unstarted(tx, task, str(run.id), run.state.timestamp.timestamp())
    # The slot counts as after the resume, since Prefect made a run for it.
    if paused is False:
        tasks.resume(tx, task)
    catch_up.catch_up(tx, task, slots)


def _deployments(batch: Sequence[Task]) -> dict[str | None, DeploymentResponse]:
    ids = [task.deployment_id for task in batch if task.deployment_id]
    return {str(each.id): each for each in queries.deployments(id={"any_": ids})} if ids else {}


def _cancelled_runs(store: Store, batch: Sequence[Task]) -> dict[str, list[FlowRun]]:
    with store.read() as tx:
        ids = {tx.setting(ADVANCE_DEPLOYMENT), *(task.deployment_id for task in batch)} - {None}
    by_task: dict[str, list[FlowRun]] = defaultdict(list)
    # A run that was due before the task's last work can't be about what is to be done now.
    since = min(task.last_end or task.created_at for task in batch) - _CLOCK_SKEW_SECONDS
    wanted: dict[str, Any] = {"since": since, "deployment_id": {"any_": list(ids)}}
    for run in queries.due_runs(time.time(), "CANCELLED", "CANCELLING", **wanted) if ids else ():
        if not run.run_count:
            by_task[str(run.parameters.get("task"))].append(run)
    return by_task
