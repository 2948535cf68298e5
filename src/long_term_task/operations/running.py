"""`exec`: report the caller's goals, or have a flow run the rest. Prefect starts only for that."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from long_term_task.ledger import events
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import RUN_BY_LTT, Event, Task
from long_term_task.ledger.db.store import Transaction
from long_term_task.ledger.errors import AlreadyRunningError, LedgerError, RefusedError
from long_term_task.ledger.execution import runs
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.claims import Subject
from long_term_task.ledger.execution.runs import Order, Outcome
from long_term_task.ledger.lifecycle import catch_up, cycles, task_tree, tasks
from long_term_task.ledger.plans import graph
from long_term_task.ledger.views import hints
from long_term_task.ledger.views.describe import Json
from long_term_task.operations import working
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import StopToken

Watcher = Callable[[Transaction, Task, list[Event]], None]
"""Shown the task and its new events, several times a second while it runs."""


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
    reporting: bool = True,
) -> Json:
    """With `reporting`, the call itself can count as the caller's report on their goals."""
    store = workspace.store
    with catch_up.writing(store, task_id) as (tx, task):
        last_seen = first_seen = events.last_id(tx)
        opens_cycle = again and cycles.can_be_left(tx, task)
        order = Order(task.id, step, after_cycle=task.cycle if opens_cycle else None)
        has_subtasks = bool(task_tree.of_this_cycle(tx, task))
        route = _choose_route(tx, task, order, reporting=reporting)
        if route == "report" and again and not step:  # Asking for a new cycle reports no work.
            route = "waiting"
        if route == "flow":
            # The flow makes the request itself, so nothing changes if Prefect can't be reached.
            tx.rollback()

    def show() -> None:
        nonlocal last_seen
        if watcher:
            with store.read() as tx:
                task = tasks.find(tx, task_id, deleted=True)
                news = list(events.after(tx, task, last_seen))
                last_seen = news[-1].id if news else last_seen
                watcher(tx, task, news)

    if route == "flow":
        outcome: str = fulfil(workspace, order, show)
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


def _choose_route(
    tx: Transaction, task: Task, order: Order, *, reporting: bool
) -> Literal["completed", "report", "flow", "waiting"]:
    if task.is_complete and not order.after_cycle and not task.paused_by:
        return "completed"
    runs.request(tx, task, order)
    first = graph.ready(tx, task, (*RUN_BY_LTT, "caller"), limit=1)
    is_callers = reporting and bool(first) and first[0].kind == "caller"
    if is_callers and (order.step or graph.is_all_for_caller(tx, task)):
        task.intent = None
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
        task_id = stalled[0].id
        with suppress(RefusedError):
            fulfil(workspace, Order(task_id, is_wake_up=True))


def _report_goals(workspace: Workspace, task_id: str, step: bool, show: Callable[[], None]) -> str:
    while True:
        with catch_up.reading(workspace.store, task_id) as (tx, task):
            ready = [] if task.paused_by else graph.ready(tx, task, ("caller",), limit=1)
        if not ready:
            return "reported"
        reported = working.report_done(
            workspace.store,
            workspace.starter,
            task_id,
            Subject(ready[0].id, cycle=task.cycle),
            Output(),
            carry_on=False,
        )
        show()
        if step and not reported["already_done"]:
            return "reported"


def fulfil(workspace: Workspace, order: Order, show: Callable[[], None] = lambda: None) -> Outcome:
    """The flow runs in a thread, which leaves this one to show progress and take Ctrl-C."""
    asked_to_stop = workspace.starter.stop
    starter = replace(workspace.starter, stop=StopToken())
    ending: Future[Outcome] = Future()
    ended = threading.Event()

    def run() -> None:
        try:
            ending.set_result(workspace.run_flow(workspace.store, starter, order))
        except BaseException as error:
            ending.set_exception(error)
        ended.set()

    threading.Thread(target=run, name="ltt-flow", daemon=True).start()
    with asked_to_stop.watched():
        try:
            while not asked_to_stop.reason and not ended.wait(0.1):
                with suppress(LedgerError):  # The run itself outlasts a database restart.
                    show()
        finally:
            if not ended.is_set():
                starter.stop.request(asked_to_stop.reason or "interrupted")
                ended.wait()
    if (outcome := ending.result()) == "interrupted":
        # An interrupt while Prefect was starting has found no run to pause the task.
        with catch_up.writing(workspace.store, order.task_id) as (tx, task):
            if not task.is_complete and not task.is_running:
                tasks.pause(tx, task, by="interrupt")
    return outcome


def _describe(tx: Transaction, task: Task, outcome: str, ran: bool, news: list[Event]) -> Json:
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
        "error": task.last_error if gave_up else stopped,
        "next": hints.next_step(tx, task),
    }
