"""What a flow run that a worker has started asks of its task."""

from prefect.client.schemas.objects import FlowRun
from sqlalchemy import select

from long_term_task.blocks.base import document_name
from long_term_task.flows import user_actions
from long_term_task.flows.names import CONTINUATION_TAG, STANDING_TAG
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Run, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.execution.runs import RunRequest
from long_term_task.ledger.lifecycle import catch_up, cycles, tasks


def request_for(
    store: Store, flow_run: FlowRun, reference: str, step: bool, *, is_report: bool, failed: bool
) -> RunRequest:
    """Only a new run opens a cycle: not a retry, a report, a continuation or a slot's wake-up."""
    with store.read() as tx:
        task = tasks.find(tx, reference)
        earlier = tx.scalar(
            select(Run).filter_by(flow_run_id=str(flow_run.id)).order_by(Run.id.desc()).limit(1)
        )
        has_service = locks.is_held(tx, locks.SERVICE)
        is_slot_open = task.intent and (task.next_slot_at or 0) > tx.now
    # Resume leaves a run's count as it was, where Retry raises it.
    if (
        earlier
        and earlier.outcome == "paused"
        and (earlier.left_in_prefect or flow_run.run_count == 1)
    ):
        with catch_up.writing(store, task.id) as (tx, task):
            if (suspended := tx.get_one(Run, earlier.id)).left_in_prefect:
                suspended.left_in_prefect = False
                tasks.resume(tx, task)
        return RunRequest(task.id, is_wake_up=True)
    if flow_run.run_count > 1:
        _refuse_if_stale(store, task.id, flow_run, earlier)
        # By its tags, since its deployment may have been deleted and made again.
        is_slot = flow_run.auto_scheduled and STANDING_TAG not in flow_run.tags
        is_slot = is_slot and document_name(store) in flow_run.tags
        return RunRequest(task.id, step or (is_slot and task.spec.per_slot == "step"), failed=True)
    if is_wake_up(flow_run, task):
        # The service has obeyed for all due tasks at once, before it opened their slots.
        if not (has_service and is_slot_open and _is_own_schedule(flow_run, task)):
            user_actions.obey(store, [task])
        return RunRequest(task.id, is_wake_up=True)
    if failed:
        return RunRequest(task.id, step and not is_report, failed=True)
    with catch_up.reading(store, task.id) as (_, task):
        after_cycle = task.cycle if task.is_complete and not is_report else None
    return RunRequest(task.id, step and not is_report, after_cycle, is_wake_up=is_report)


def _refuse_if_stale(store: Store, task_id: str, flow_run: FlowRun, earlier: Run | None) -> None:
    """Only the current cycle can be worked on, and a retry is not about any other work."""
    began = (
        earlier.started_at if earlier else flow_run.start_time and flow_run.start_time.timestamp()
    )
    with catch_up.reading(store, task_id) as (tx, task):
        if began and task.cycle > 1 and cycles.current(tx, task).opened_at > began:
            raise RefusedError(
                f"This run was for an earlier cycle, and task {task.id} is now in cycle "
                f"{task.cycle}. Nothing was done. Retry its latest run, or start a new one."
            )


def is_wake_up(flow_run: FlowRun, task: Task) -> bool:
    """Whether ltt or the task's own schedule made the run, so that it asks for nothing new."""
    return CONTINUATION_TAG in flow_run.tags or _is_own_schedule(flow_run, task)


def _is_own_schedule(flow_run: FlowRun, task: Task) -> bool:
    return flow_run.auto_scheduled and str(flow_run.deployment_id) == task.deployment_id
