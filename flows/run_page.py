"""A run's page in the Prefect UI: its name, progress and report, and its Cancel and Pause buttons.

None of this may hold up the work or fail it, so it has a thread of its own and only logs errors.
"""

from __future__ import annotations

import contextvars
import logging
import threading
from functools import partial
from typing import Any, Self
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import Pause
from prefect.states import Paused, Running, Suspended

from long_term_task import log
from long_term_task.flows import recovery
from long_term_task.flows.names import artifact_key
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.execution.runs import Stop
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.starter import StopToken
from long_term_task.templates import report

_POLL_SECONDS = 1
_GOALS_IN_REPORT = 200
_tolerating_errors = partial(
    log.ignoring, "update the run's page in Prefect", Exception, level=logging.WARNING
)


class RunPage:
    def __init__(
        self, store: Store, task: Task, flow_run: FlowRun, stop: StopToken, *, in_service: bool
    ) -> None:
        self._in_service = in_service
        self._store, self._task, self._flow_run, self._stop = store, task, flow_run, stop
        self._client = get_client(sync_client=True)
        self._closed = threading.Event()
        self._progress_id: UUID | None = None
        self._is_paused = False
        self._shown: float | None = None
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
        if self._in_service:  # This process stays, so whoever waits on the run need not wait too.
            threading.Timer(_POLL_SECONDS / 4, self._show_ending).start()
        else:
            self._show_ending()

    def _show_ending(self) -> None:
        with _tolerating_errors():
            self._show_progress()
            with self._store.read() as tx:
                task = tasks.find(tx, self._task.id, deleted=True)
                text = report.markdown(self._store, tx, task, most_goals=_GOALS_IN_REPORT)
            self._create("report", "markdown", text)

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
        if self._flow_run.name != self._task.name:
            with _tolerating_errors():
                self._client.set_flow_run_name(self._flow_run.id, self._task.name)
        pause = _POLL_SECONDS / 4
        while not self._closed.wait(pause):
            pause = _POLL_SECONDS
            self._obey_buttons()
            with _tolerating_errors():
                self._show_progress()

    def _obey_buttons(self) -> None:
        """Prefect itself can't cancel or pause a run that is no process of its own."""
        with _tolerating_errors():
            state = self._client.read_flow_run(self._flow_run.id).state
            if state and (state.is_cancelling() or state.is_cancelled()):
                self._stop.request("cancelled")
            elif state and state.is_paused() != self._is_paused:
                with catch_up.writing(self._store, self._task.id) as (tx, task):
                    tasks.pause(tx, task) if state.is_paused() else tasks.resume(tx, task)
                self._is_paused = state.is_paused()
                if state.is_scheduled():  # Resume asks for a worker, but the run is still here.
                    self._client.set_flow_run_state(self._flow_run.id, Running(), force=True)
            if state and state.is_paused() and state.state_details.pause_timeout:
                # The server would fail the run when that time-out passes.
                lasting = Suspended if state.state_details.pause_reschedule else Paused
                self._client.set_flow_run_state(self._flow_run.id, lasting(), force=True)

    def _show_progress(self) -> None:
        with self._store.read() as tx:
            task = tasks.find(tx, self._task.id, deleted=True)
        percent, about = round(task.percent, 1), f"{task.current_step}/{task.total_steps} goals"
        if self._progress_id is None:
            self._progress_id = self._create("progress", "progress", percent, about)
        elif percent != self._shown:
            update = ArtifactUpdate(data=percent, description=about)
            self._client.update_artifact(self._progress_id, update)
        self._shown = percent

    def _create(self, kind: str, form: str, data: Any, description: str | None = None) -> UUID:
        artifact = ArtifactCreate(
            key=artifact_key(kind, self._task.id),
            type=form,
            data=data,
            description=description,
            flow_run_id=self._flow_run.id,
        )
        return self._client.create_artifact(artifact).id


def suspend_if_paused(store: Store, flow_run: FlowRun, message: str) -> None:
    """End a run that was paused in Prefect as Suspended, so that Resume there runs it again."""
    client = get_client(sync_client=True)
    if client.read_flow_run(flow_run.id).state_type != "PAUSED":
        return
    if flow_run.deployment_id and not flow_run.parent_task_run_id:
        state: State[Any] = Suspended(message=message)
        client.set_flow_run_state(flow_run.id, state, force=True)
        recovery.leave_in_prefect(store, flow_run)
        raise Pause(state=state)
