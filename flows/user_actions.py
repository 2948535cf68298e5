"""Obeying what a user has done in Prefect: pausing a schedule, or cancelling a run not yet begun.

`run_page` does the same for a run that is under way.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import DeploymentFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse

from long_term_task.flows import queries
from long_term_task.flows.names import ADVANCE_DEPLOYMENT, CONTINUATION_TAG
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up, tasks

_CLOCK_SKEW_SECONDS = 3600
PAUSED_MARK = "+paused"
"""Ends the version of a deployment that ltt wrote as paused, which shows who changed that."""


def obey(store: Store, listed: Sequence[Task]) -> None:
    """Apply these tasks' pauses and cancels, and only then open their due slots."""
    for start in range(0, len(listed), queries.PAGE):
        batch = listed[start : start + queries.PAGE]
        pauses, cancelled = _pause_changes(batch), _cancelled_runs(store, batch)
        for task_id in (task.id for task in batch):
            with store.write() as tx:
                if (task := tx.get(Task, task_id)) and not task.deleted_at:
                    _apply(tx, task, pauses.get(task.deployment_id), cancelled[task_id])


def pause_change(deployment: DeploymentResponse) -> bool | None:
    """True if someone has paused it in Prefect, and False if they have resumed it."""
    was_paused = (deployment.version or "").endswith(PAUSED_MARK)
    switches = [deployment.paused, *(not each.active for each in deployment.schedules[:1])]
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


def _pause_changes(batch: Sequence[Task]) -> dict[str | None, bool | None]:
    if not (ids := [task.deployment_id for task in batch if task.deployment_id]):
        return {}
    found = get_client(sync_client=True).read_deployments(
        deployment_filter=DeploymentFilter.model_validate({"id": {"any_": ids}}), limit=queries.PAGE
    )
    return {str(each.id): pause_change(each) for each in found}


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
