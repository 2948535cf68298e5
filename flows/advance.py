"""The flow that runs a task's goals, however the run was started."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import httpx
import prefect
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import workspace_of
from long_term_task.flows import mirror, recovery, requests, state_changes
from long_term_task.flows.awake import staying_awake
from long_term_task.flows.executor import Executor
from long_term_task.flows.goal import RunLease
from long_term_task.flows.names import FLOW_NAME, load_ledger
from long_term_task.flows.run_page import (
    Later,
    RunPage,
    name_after,
    plan_of,
    soon,
    suspend_if_paused,
)
from long_term_task.handlers import logs, scratch
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.errors import (
    AlreadyRunningError,
    InvalidInputError,
    LeaseLostError,
    LongTermTaskError,
    NotFoundError,
    PrefectError,
    RefusedError,
)
from long_term_task.ledger.execution import failures, runs
from long_term_task.ledger.execution.runs import Outcome, RunRequest
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.plans import edits
from long_term_task.ledger.times import parse_duration
from long_term_task.operations import working
from long_term_task.starter import Starter, StopToken
from long_term_task.templates import waits

_DEFAULT_LEASE = "45s"
_SERVER_RETRY_SECONDS = 5
_FAILURES_NAMED = 10


@dataclass
class AttendedRun:
    """For a run that a command or a parent task waits on: its inputs, and how it ended."""

    ledger: Ledger
    starter: Starter
    request: RunRequest
    ending: Outcome | LongTermTaskError | None = None
    in_service: bool = False
    is_unattended: bool = False
    """Nobody waits on the parent task either."""
    on_start: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class ServiceRun:
    """What the service's worker gives to a run that it executes."""

    ledger: Ledger
    stop: StopToken
    later: Later


# A server on SQLite answers 503 to concurrent creations, and Prefect's client then waits for long.
creating_a_run = threading.Lock()
attended_run: ContextVar[AttendedRun | None] = ContextVar("attended_run", default=None)
service_run: ContextVar[ServiceRun | None] = ContextVar("service_run", default=None)


@prefect.flow(name=FLOW_NAME, persist_result=False)
def advance(
    task: str,
    step: bool = False,
    goal: str | None = None,
    cycle: int | None = None,
    result: Any = None,
    findings: list[str | dict[str, Any]] | None = None,
    ledger: str | None = None,
    failed: bool = False,
) -> State[Any]:
    """Continue a task from its first unfinished goal, or run the next cycle of a completed one.

    Args:
        task: The task's id or name.
        step: Do one goal only. With `goal`, only record the report.
        goal: Report this goal as done by the caller, and then continue.
        cycle: Refuse the report if the task is in another cycle.
        result: The reported goal's result.
        findings: The reported goal's findings, each text or {text, key, source}.
        ledger: The name of the Ledger block. Default: the worker's own work directory.
        failed: Try this cycle's failed items and goals again, and open no new cycle.
    """
    if attended := attended_run.get():
        attended.on_start()
        try:
            attended.ending = execute(
                attended.ledger, attended.starter, attended.request, attended.is_unattended
            )
        except LongTermTaskError as error:
            attended.ending = error
            return _state_after(error)
        return _final_state(attended.ledger, attended.request.task_id, attended.ending)
    try:
        block = served.ledger if (served := service_run.get()) else load_ledger(ledger)
    except LongTermTaskError as error:
        return _state_after(error)
    return run_unattended(block, task, step, goal, cycle, result, findings, failed=failed)


def run_unattended(
    ledger: Ledger,
    task: str,
    step: bool,
    goal: str | None = None,
    cycle: int | None = None,
    result: Any = None,
    findings: object = None,
    *,
    failed: bool = False,
) -> State[Any]:
    """For a run that a worker, or a user's own code, has started."""
    workspace = workspace_of(ledger)
    if served := service_run.get():
        workspace = replace(workspace, starter=replace(workspace.starter, stop=served.stop))
    store, starter = workspace.store, workspace.starter
    try:
        with store.read() as tx:
            found = tasks.find(tx, task)
        name_after(found, _flow_run())  # Also if it is refused, or has nothing to do.
        request = requests.request_for(
            store, _flow_run(), task, step, is_report=bool(goal), failed=failed
        )
        outcome: Outcome = "stepped"
        if goal:
            reported = working.done(
                workspace, request.task_id, goal, result, findings, cycle=cycle, carry_on=not step
            )
            if not reported["result_kept"]:
                prefect.get_run_logger().warning("The goal was done, and keeps its first result.")
        elif result is not None or findings:
            raise InvalidInputError(
                "A result or findings need `goal`, the goal that they come from."
            )
        if not (goal and step):
            with state_changes.watching(_flow_run().id) as changed:
                outcome = _execute_in_turn(
                    ledger, starter, request, step, changed, is_report=bool(goal)
                )
    except LongTermTaskError as error:
        return _state_after(error)
    with store.read() as tx:
        has_service = locks.is_held(tx, locks.SERVICE)
    if not has_service:
        recovery.drop_surplus_runs(store)
        mirror.catch_up(ledger)
        store.courier.finish()
    return _final_state(ledger, request.task_id, outcome)


def execute(
    ledger: Ledger,
    starter: Starter,
    request: RunRequest,
    is_unattended: bool,
    *,
    announce: bool = True,
) -> Outcome:
    """Inside a flow run: take the task's lease, and run goals as far as was asked."""
    store, flow_run = workspace_of(ledger).store, _flow_run()
    seconds = parse_duration(starter.env.get("LTT_LEASE") or _DEFAULT_LEASE)
    with catch_up.writing(store, request.task_id) as (tx, task):
        if request.failed:
            runs.require_free(tx, task)
            edits.retry_failed(tx, task)
        runs.request(tx, task, request)
        run = runs.begin(
            tx, task, starter.pid, str(flow_run.id), seconds, is_unattended=is_unattended
        )
        plan = plan_of(tx, task)
    prefect.get_run_logger().info("%s", plan)
    if task.is_complete:
        prefect.get_run_logger().info("Nothing to do: cycle %d is complete.", task.cycle)
    scratch.sweep(store.work_dir)
    logs.discard_old(store, task.id, task.cycle)
    served, attended = service_run.get(), attended_run.get()
    later = served.later if served else soon if attended and attended.in_service else None
    with (
        staying_awake(starter.env),
        RunPage(store, task, flow_run, starter.stop, later) as page,
    ):
        lease = RunLease(ledger, run, starter, seconds)
        outcome = Executor(lease, page.why_terminated, partial(_run_subtask, lease)).run()
        if outcome == "waiting" and announce:
            with suppress(NotFoundError), catch_up.writing(store, task.id) as (tx, task):
                runs.wait(tx, task)
    return outcome


def _run_subtask(lease: RunLease, child: Task, stop: StopToken) -> None:
    """As a subflow. This has a thread and a context of its own."""
    request = RunRequest(child.id, is_wake_up=True)
    attended = AttendedRun(lease.ledger, replace(lease.starter, stop=stop), request)
    attended.is_unattended = bool(lease.run.is_unattended)
    attended_run.set(attended)
    try:
        with ExitStack() as creating:
            creating.enter_context(creating_a_run)
            attended.on_start = creating.close
            flow = advance.with_options(flow_run_name=lambda: child.name)
            why = flow(child.id, return_state=True).message
    except (httpx.HTTPError, RuntimeError) as error:
        # The server is away. That must not cost the parent's other goals, so it tries again.
        prefect.get_run_logger().warning("Prefect could not run subtask %s: %s", child.id, error)
        stop.sleep(_SERVER_RETRY_SECONDS)
        return
    # If someone else has paused or taken it, the parent goes on. Any other error would repeat.
    if not isinstance(attended.ending, str | RefusedError | NotFoundError):
        raise attended.ending or PrefectError(f"Subtask {child.id} did not run: {why}")


def _flow_run() -> Any:
    context = FlowRunContext.get()
    assert context and context.flow_run
    return context.flow_run


def _execute_in_turn(
    ledger: Ledger,
    starter: Starter,
    request: RunRequest,
    step: bool,
    changed: threading.Event,
    *,
    is_report: bool,
) -> Outcome:
    """A deployment's run waits while the task has another. A wake-up with nothing to do ends."""
    while True:
        try:
            return execute(ledger, starter, request, is_unattended=True, announce=not is_report)
        except RefusedError as error:
            if request.is_wake_up and not isinstance(error, LeaseLostError):
                prefect.get_run_logger().info("Nothing to do: %s", error)
                return "stepped"
            if not (isinstance(error, AlreadyRunningError) and _flow_run().deployment_id):
                raise
        if not starter.stop.sleep(1):
            return starter.stop.reason or "shutdown"
        if changed.is_set():
            changed.clear()
            if get_client(sync_client=True).read_flow_run(_flow_run().id).state_type != "RUNNING":
                return "cancelled"
        request = requests.request_for(
            workspace_of(ledger).store,
            _flow_run(),
            request.task_id,
            step,
            is_report=is_report,
            failed=request.failed,
        )


def _state_after(error: LongTermTaskError) -> State[Any]:
    """A lost run is Crashed, whether its executor or someone else was the first to notice."""
    return recovery.state_for("lost" if isinstance(error, LeaseLostError) else "failed", str(error))


def _final_state(ledger: Ledger, task_id: str, outcome: Outcome) -> State[Any]:
    store = workspace_of(ledger).store
    with store.read() as tx:
        task = tasks.find(tx, task_id, deleted=True)
        message = f"{failures.count_in_words(tx, task, 'goals')}. {waits.next_step(tx, task)}"
        passed_over = failures.to_tell(tx, task) if outcome == "completed" else []
    if passed_over:  # The run is green all the same.
        ids = ", ".join(goal.id for goal in passed_over[:_FAILURES_NAMED])
        prefect.get_run_logger().warning(
            "%d failed, such as %s. Retry runs only those again.", len(passed_over), ids
        )
    if outcome == "paused" or (outcome == "completed" and task.paused_by):
        suspend_if_paused(store, _flow_run(), message)
    if outcome == "failed":
        message += f"\n{task.last_error}"
    progress = {"task_id": task.id, "status": task.status, "cycle": task.cycle}
    return recovery.state_for(outcome, message, progress)
