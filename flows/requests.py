"""What a flow run that a worker has started asks of its task."""

from prefect.client.schemas.objects import FlowRun
from sqlalchemy import select

from long_term_task.flows import user_actions
from long_term_task.flows.names import CONTINUATION_TAG
from long_term_task.ledger.db.models import Run, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import (
    RefusedError,
)
from long_term_task.ledger.execution.runs import RunRequest
from long_term_task.ledger.lifecycle import catch_up, cycles, tasks


def request_for(
    store: Store, flow_run: FlowRun, reference: str, step: bool, *, is_report: bool
) -> RunRequest:
    """Only a new run opens a cycle: not a retry, a report, a continuation or a slot's wake-up."""
    with store.read() as tx:
        task = tasks.find(tx, reference)
        earlier = tx.scalar(
            select(Run).filter_by(flow_run_id=str(flow_run.id)).order_by(Run.id.desc()).limit(1)
        )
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
        return RunRequest(
            task.id, step or (_is_own_schedule(flow_run, task) and task.spec.per_slot == "step")
        )
    if is_wake_up(flow_run, task):
        user_actions.obey(store, [task])
        return RunRequest(task.id, is_wake_up=True)
    with catch_up.reading(store, task.id) as (_, task):
        after_cycle = task.cycle if task.is_complete and not is_report else None
    return RunRequest(task.id, step and not is_report, after_cycle, is_wake_up=is_report)


def refuse_a_stale_retry(store: Store, flow_run: FlowRun, reference: str) -> None:
    if flow_run.run_count > 1 and flow_run.start_time:
        with catch_up.reading(store, reference) as (tx, task):
            if cycles.current(tx, task).opened_at > flow_run.start_time.timestamp():
                raise RefusedError("This report was for an earlier cycle. Start a new run.")


def is_wake_up(flow_run: FlowRun, task: Task) -> bool:
    """Whether ltt or the task's own schedule made the run, so that it asks for nothing new."""
    return CONTINUATION_TAG in flow_run.tags or _is_own_schedule(flow_run, task)


def _is_own_schedule(flow_run: FlowRun, task: Task) -> bool:
    return flow_run.auto_scheduled and str(flow_run.deployment_id) == task.deployment_id
