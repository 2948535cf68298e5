"""The flow that moves a task on."""

from __future__ import annotations

from typing import Any

from prefect import runtime
from prefect.client.schemas.objects import State
from prefect.states import Cancelled, Completed, Crashed, Failed

from long_term_task.blocks import Ledger
from long_term_task.flows.executor import Executor
from long_term_task.flows.goal import Hold
from long_term_task.handlers import logs, scratch
from long_term_task.handlers.starter import Starter
from long_term_task.ledger import runs, tasks, upkeep
from long_term_task.ledger.runs import Order, Outcome
from long_term_task.ledger.times import parse_duration

FLOW_NAME = "long-term-task"
_DEFAULT_LEASE = "45s"


def execute(ledger: Ledger, starter: Starter, order: Order) -> Outcome:
    """Inside a flow run: take the task, and go as far as was asked."""
    lease = parse_duration(starter.env.get("LTT_LEASE") or _DEFAULT_LEASE)
    with upkeep.writing(ledger._store, order.task_id) as (tx, task):
        runs.request(tx, task, order)
        run = runs.begin(tx, task, starter.pid, runtime.flow_run.id, lease)
    scratch.sweep(ledger._store.work_dir)
    logs.discard_old(ledger._store, task.id, task.cycle)
    return Executor(Hold(ledger, run, starter, lease)).run()


def final_state(ledger: Ledger, task_id: str, outcome: Outcome) -> State[Any]:
    with ledger._store.read() as tx:
        task = tasks.find(tx, task_id, deleted=True)
        message = f"{task.current_step}/{task.total_steps} goals. {tasks.next_step(tx, task)}"
    if outcome == "failed":
        return Failed(message=f"{message}\n{task.last_error}")
    if outcome == "lost":
        return Crashed(message=message)
    if outcome in ("interrupted", "cancelled", "shutdown"):
        return Cancelled(message=message)
    return Completed(name="Waiting" if outcome == "waiting" else "Completed", message=message)
