"""A run's page in the Prefect UI: its name, progress and report, and its Cancel and Pause buttons.

None of this may hold up the work or fail it, so it has a thread of its own and only logs errors.
"""

from __future__ import annotations

import contextvars
import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Self
from uuid import UUID

import prefect
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import Pause
from prefect.states import Paused, Running, Suspended
from sqlalchemy import select, update

from long_term_task import log
from long_term_task.flows import artifacts, state_changes
from long_term_task.ledger.db.models import DONE_BY_OTHERS, Goal, Run, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import runs
from long_term_task.ledger.execution.runs import Stop
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.times import iso
from long_term_task.starter import StopToken

_POLL_SECONDS = 1
_GOALS_IN_PLAN = 40
_tolerating_errors = partial(
    log.ignoring, "update the run's page in Prefect", Exception, level=logging.WARNING
)

Prepare = Callable[[], Callable[[], None]]
"""Reads a run's last artifacts from the ledger, and returns what sends them to Prefect."""
Later = Callable[[Prepare], None]
"""The service outlives a run, so it can send them without anyone waiting."""


def soon(prepare: Prepare) -> None:
    def show() -> None:
        send = prepare()
        send()

    threading.Timer(_POLL_SECONDS / 4, show).start()


class RunPage:
    def __init__(
        self, store: Store, task: Task, flow_run: FlowRun, stop: StopToken, later: Later | None
    ) -> None:
        self._later = later
        self._store, self._task, self._flow_run, self._stop = store, task, flow_run, stop
        self._client, self._logger = get_client(sync_client=True), prefect.get_run_logger()
        self._closed = threading.Event()
        self._progress_id: UUID | None = None
        self._is_paused = False
        self._shown: str | None = None
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=[self._watch], daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(5)
        if self._stop.reason == "lost" or self._thread.is_alive():
            return
        if self._later:
            self._later(self._prepare_ending)
        else:
            self._prepare_ending()()

    def _prepare_ending(self) -> Callable[[], None]:
        made: list[ArtifactCreate | None] = []
        with _tolerating_errors(), self._store.read() as tx:
            task = tasks.find(tx, self._task.id, deleted=True)
            made.append(artifacts.progress_of(tx, task, self._flow_run.id))
            made.append(artifacts.report_of(self._store, tx, task, self._flow_run.id))
            made.append(artifacts.diff_of(tx, task, self._flow_run.id))

        def send() -> None:
            with _tolerating_errors():
                for artifact in filter(None, made):
                    if artifact.type == "progress":
                        self._send_progress(artifact)
                    else:
                        self._client.create_artifact(artifact)

        return send

    def why_terminated(self, error: BaseException) -> Stop:
        """A worker sends the same signal for a Cancel as for its own shutdown."""
        if isinstance(error, KeyboardInterrupt):
            return "interrupted"
        if isinstance(error, Exception):
            return "lost"
        asking = threading.Thread(target=self._obey_buttons, daemon=True)
        asking.start()
        asking.join(3)
        return self._stop.reason or "shutdown"

    def _watch(self) -> None:
        name_after(self._task, self._flow_run)
        pause = _POLL_SECONDS / 2
        with state_changes.watching(self._flow_run.id) as changed:
            while not self._closed.wait(pause):
                pause = _POLL_SECONDS
                if changed.is_set():
                    changed.clear()
                    if not self._obey_buttons():
                        changed.set()
                with _tolerating_errors():
                    self._show_resumed()
                    self._show_progress()

    def _obey_buttons(self) -> bool:
        """Prefect can't cancel or pause a run that is no process of its own. False on an error."""
        with _tolerating_errors():
            if state := self._client.read_flow_run(self._flow_run.id).state:
                self._obey(state)
            return True
        return False

    def _obey(self, state: State[Any]) -> None:
        timeout = state.state_details.pause_timeout
        if state.is_cancelling() or state.is_cancelled():
            self._stop.request("cancelled")
        elif state.is_paused() and not self._is_paused:
            self._pause(timeout.timestamp() if timeout else None)
        elif self._is_paused and not state.is_paused():
            with catch_up.writing(self._store, self._task.id) as (tx, task):
                tasks.resume(tx, task)
            self._is_paused = False
        if state.name == "Resuming":  # It asks for a worker, but the run is still here.
            self._client.set_flow_run_state(self._flow_run.id, Running(), force=True)
        if state.is_paused() and timeout:
            # The UI says that the run resumes when the time-out passes, but the server fails it.
            lasting = Suspended if state.state_details.pause_reschedule else Paused
            self._client.set_flow_run_state(self._flow_run.id, lasting(), force=True)

    def _pause(self, until: float | None) -> None:
        with catch_up.writing(self._store, self._task.id) as (tx, task):
            tasks.pause(tx, task, until=until)
        self._is_paused = True
        if task.paused_until:
            ends = f"It resumes at {iso(task.paused_until)}, in a new run if this one has ended"
            ends += "." if self._later else "; that needs the service, or the watchdog."
        else:
            ends = "It was paused already, so the time-out doesn't count. " * bool(until)
            ends += "It waits for Resume."
        self._logger.info("The task is paused, and the running goal finishes. %s", ends)

    def _show_resumed(self) -> None:
        """The pause has timed out, or `ltt resume` has ended it, while the goal still runs."""
        if self._is_paused:
            with catch_up.reading(self._store, self._task.id, deleted=True) as (_, task):
                is_resumed = not task.paused_by
            if is_resumed and not self._stop.reason:
                self._client.set_flow_run_state(self._flow_run.id, Running())
                self._is_paused = False

    def _show_progress(self) -> None:
        with self._store.read() as tx:
            task = tasks.find(tx, self._task.id, deleted=True)
            progress = artifacts.progress_of(tx, task, self._flow_run.id)
        self._send_progress(progress)

    def _send_progress(self, progress: ArtifactCreate) -> None:
        if self._progress_id is None:
            self._progress_id = self._client.create_artifact(progress).id
        elif progress.description != self._shown:
            change = ArtifactUpdate(data=progress.data, description=progress.description)
            self._client.update_artifact(self._progress_id, change)
        self._shown = progress.description


def name_after(task: Task, flow_run: FlowRun) -> None:
    if flow_run.name != task.name:
        with _tolerating_errors():
            get_client(sync_client=True).set_flow_run_name(flow_run.id, task.name)
            flow_run.name = task.name


def plan_of(tx: Transaction, task: Task) -> str:
    """For the start of a run's log. Of a long plan, it gives the part where the work is."""
    live = select(Goal).filter_by(task_id=task.id).where(Goal.status != "dropped")
    skipped = min(task.current_step, max(task.total_steps - _GOALS_IN_PLAN, 0))
    goals = tx.scalars(live.order_by(Goal.position).offset(skipped).limit(_GOALS_IN_PLAN)).all()
    lines = [f"Plan of {task.name}, cycle {task.cycle}:"]
    for number, goal in enumerate(goals, skipped + 1):
        notes: list[str] = [goal.kind] if goal.kind in DONE_BY_OTHERS else []
        status = "failed" if goal.has_failed else goal.status
        notes += [status.replace("_", " ")] if status != "todo" else []
        item = f": {goal.item_label}" if goal.item_json else ""
        lines.append(f"{number}. {goal.title}{item}" + (f" ({', '.join(notes)})" if notes else ""))
    if others := task.total_steps - len(goals):
        lines.append(f"… and {others} other goals")
    return "\n".join(lines)


def suspend_if_paused(store: Store, flow_run: FlowRun, message: str) -> None:
    """End a run that was paused in Prefect as Suspended, so that Resume there runs it again."""
    client = get_client(sync_client=True)
    if client.read_flow_run(flow_run.id).state_type != "PAUSED":
        return
    if flow_run.deployment_id and not flow_run.parent_task_run_id:
        with store.write() as tx:
            # The pause came during the last goal. Resume must still lift it.
            completed = update(Run).filter_by(flow_run_id=str(flow_run.id), outcome="completed")
            tx.execute(completed.values(outcome="paused"))
            runs.leave_in_prefect(tx, str(flow_run.id))
        state: State[Any] = Suspended(message=message)
        client.set_flow_run_state(flow_run.id, state, force=True)
        raise Pause(state=state)
