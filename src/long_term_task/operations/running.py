"""Moving tasks on: `exec` and the watchdog. Prefect starts only for goals that ltt runs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Literal

from long_term_task import log
from long_term_task.ledger import events
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import RUN_BY_LTT, Event, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import (
    AlreadyRunningError,
    InvalidInputError,
    LedgerError,
    NotFoundError,
    RefusedError,
)
from long_term_task.ledger.execution import runs
from long_term_task.ledger.execution.runs import Outcome, RunRequest
from long_term_task.ledger.lifecycle import catch_up, cycles, intent, task_tree, tasks
from long_term_task.ledger.plans import edits, graph
from long_term_task.ledger.types import RunEnding, WatchdogReport
from long_term_task.ledger.views import watchdog as watchdog_view
from long_term_task.operations import digesting, working
from long_term_task.operations.progress import ProgressFeed, Watcher
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import StopToken
from long_term_task.templates import waits

_SHOW_SECONDS = 0.25
_DELIVERY_SECONDS, _FLOW_DELIVERY_SECONDS = 20, 60
_STOPPED = {
    "interrupted": "The run was interrupted.",
    "cancelled": "The run was cancelled in Prefect.",
    "shutdown": "The service was shut down. The task continues when it is up again.",
    "lost": "The run was lost.",
}


def execute(
    workspace: Workspace,
    task_id: str,
    watcher: Watcher | None = None,
    *,
    step: bool = False,
    again: bool = False,
    failed: bool = False,
    reporting: bool = True,
) -> RunEnding:
    """With `reporting`, the call itself can count as the caller's report on their goals."""
    store = workspace.store
    if failed:
        if again:
            raise InvalidInputError("A new cycle has no failures to retry. Keep one of the two.")
        with catch_up.writing(store, task_id) as (tx, task):
            runs.require_free(tx, task)
            edits.retry_failed(tx, task)
    with catch_up.writing(store, task_id) as (tx, task):
        first_seen = events.last_id(tx)
        opens_cycle = again and cycles.can_open_next(tx, task)
        request = RunRequest(task.id, step, after_cycle=task.cycle if opens_cycle else None)
        has_subtasks = bool(task_tree.of_this_cycle(tx, task))
        route = _choose_route(tx, task, request, reporting=reporting and not failed)
        if route == "report" and again and not step:  # Asking for a new cycle reports no work.
            route = "waiting"
        if route == "flow":
            # The flow makes the request itself, so nothing changes if Prefect can't be reached.
            tx.rollback()

    show = ProgressFeed(store, task_id, first_seen, watcher).show if watcher else lambda: None
    if route == "flow":
        outcome: str = _run_flow(workspace, request, show)
    elif route == "report":
        outcome = _report_goals(workspace, task_id, step or has_subtasks, show)
    else:
        outcome = route
    show()
    if not step:
        _continue_parents(workspace, task_id)
    with catch_up.reading(store, task_id, deleted=True) as (tx, task):
        return _describe(
            tx, task, outcome, route == "flow", list(events.after(tx, task, first_seen))
        )


def leave_to_service(
    workspace: Workspace, task_id: str, *, again: bool = False, failed: bool = False
) -> None:
    """Ask for what `execute` would do, and leave it to the service. No goal is reported done."""
    with workspace.writing(task_id) as (tx, task):
        runs.require_free(tx, task)
        if failed:
            edits.retry_failed(tx, task)
        runs.request(tx, task, RunRequest(task.id, after_cycle=task.cycle if again else None))
        if not task.is_complete and runs.outcome_if_over(tx, task):
            runs.wait(tx, task)


def watchdog(
    workspace: Workspace, wake: Callable[[list[Task]], list[str]] | None = None
) -> WatchdogReport:
    """Recover orphans, continue stalled tasks and deliver events. Cron can call it for a service.

    `wake` has the stalled tasks continued elsewhere, and says which. Without it they run here.
    """
    store = workspace.store
    catch_up.catch_up_all(store)
    with store.read() as tx:
        stalled, has_service = runs.stalled(tx), locks.is_held(tx, locks.SERVICE)
    continued = wake(stalled) if wake else [task.id for task in stalled]
    for task_id in () if wake or has_service else continued:
        if not workspace.starter.stop.reason:
            _wake_up(workspace, task_id)
    digesting.send_if_due(workspace)
    store.courier.deliver_if_no_service()
    store.courier.finish(
        0 if has_service else _FLOW_DELIVERY_SECONDS if wake else _DELIVERY_SECONDS
    )
    with store.read() as tx:
        return watchdog_view.build(tx, continued, waits.say)


def watchdog_text(workspace: Workspace, found: WatchdogReport) -> str:
    from long_term_task.templates import watchdog as template

    with workspace.store.read() as tx:
        return template.text(workspace.work_dir, tx, found, workspace.timezone)


def _wake_up(workspace: Workspace, task_id: str) -> None:
    with log.ignoring(f"continue task {task_id}", RefusedError, NotFoundError):
        _run_flow(workspace, RunRequest(task_id, is_wake_up=True))


def _choose_route(
    tx: Transaction, task: Task, request: RunRequest, *, reporting: bool
) -> Literal["completed", "report", "flow", "waiting"]:
    if task.is_complete and not request.after_cycle and not task.paused_by:
        return "completed"
    runs.request(tx, task, request)
    first = graph.ready(tx, task, (*RUN_BY_LTT, "caller"), limit=1)
    is_callers = reporting and bool(first) and first[0].kind == "caller"
    if is_callers and (request.step or graph.is_all_for_caller(tx, task)):
        intent.withdraw(tx, task, "caller_reports")
        return "report"
    if runs.outcome_if_over(tx, task) is None:
        return "flow"
    if task.active_goals and not first:
        raise AlreadyRunningError(
            f"Task {task.id} is already running: its open goals are claimed. Report one with "
            f"`ltt done {task.id} --claim TOKEN`, or wait until its lease runs out."
        )
    runs.wait(tx, task)
    return "waiting"


def _continue_parents(workspace: Workspace, task_id: str) -> None:
    """With no service to do it, whoever finishes the last subtask continues its parent."""
    while not workspace.starter.stop.reason:
        with workspace.store.read() as tx:
            task = tasks.find(tx, task_id, deleted=True)
            if not task.is_complete or locks.is_held(tx, locks.SERVICE):
                return
            # A parent that only waited for it is complete too, so look further up.
            above = next(
                (t for t in task_tree.waiting_ancestors(tx, task) if not t.is_complete), None
            )
            if not above or not (stalled := runs.stalled(tx, Task.id == above.id)):
                return
        _wake_up(workspace, task_id := stalled[0].id)


def _report_goals(workspace: Workspace, task_id: str, step: bool, show: Callable[[], None]) -> str:
    while True:
        with catch_up.reading(workspace.store, task_id) as (tx, task):
            ready = [] if task.paused_by else graph.ready(tx, task, ("caller",), limit=1)
        if not ready:
            return "reported"
        reported = working.done(workspace, task_id, ready[0].id, cycle=task.cycle, carry_on=False)
        show()
        if step and not reported["already_done"]:
            return "reported"


def _run_flow(
    workspace: Workspace, request: RunRequest, show: Callable[[], None] = lambda: None
) -> Outcome:
    """The flow runs in a thread, which leaves this one to show progress and take Ctrl-C."""
    asked_to_stop = workspace.starter.stop
    starter = replace(workspace.starter, stop=StopToken())
    ending: Future[Outcome] = Future()
    ended = threading.Event()

    def run() -> None:
        try:
            ending.set_result(workspace.run_flow(workspace.store, starter, request))
        except BaseException as error:
            ending.set_exception(error)
        ended.set()

    threading.Thread(target=run, name="ltt-flow", daemon=True).start()
    with asked_to_stop.watched():
        try:
            while not asked_to_stop.reason and not ended.wait(_SHOW_SECONDS):
                # The run itself outlasts a database restart.
                with log.ignoring("show progress", LedgerError):
                    show()
        finally:
            if not ended.is_set():
                starter.stop.request(asked_to_stop.reason or "interrupted")
                ended.wait()
    if (outcome := ending.result()) == "interrupted":
        # An interrupt while Prefect was starting has found no run to pause the task.
        with catch_up.writing(workspace.store, request.task_id) as (tx, task):
            if not task.is_complete and not task.is_running:
                tasks.pause(tx, task, by="interrupt")
    return outcome


def _describe(tx: Transaction, task: Task, outcome: str, ran: bool, news: list[Event]) -> RunEnding:
    attempted = [each.name for each in news if each.own_name in ("task_failed", "goal_completed")]
    gave_up = outcome == "failed" or (outcome == "waiting" and attempted[-1:] == ["task_failed"])
    stopped = _STOPPED.get(outcome)
    if outcome == "interrupted" and task.paused_by:
        stopped = "The run was interrupted, so the task is paused."
    return {
        "task_id": task.id,
        "name": task.name,
        "status": task.status,
        "outcome": outcome,
        "success": not gave_up and outcome not in _STOPPED,
        "ran": ran,
        "completed_goals": [e.data["goal_id"] for e in news if e.own_name == "goal_completed"],
        "cycle": task.cycle,
        "current_step": task.current_step,
        "total_steps": task.total_steps,
        "error": _last_error(tx, task) if gave_up else stopped,
        "next": waits.next_step(tx, task),
    }


def _last_error(tx: Transaction, task: Task) -> str | None:
    """The task's own is cleared when another goal succeeds, or its retries are reset."""
    goal = graph.current(tx, task)
    return (
        task.last_error or task_tree.failure_below(tx, task) or (goal.last_error if goal else None)
    )
