"""The service's worker: it takes due runs from the work pool, and executes ltt's flows in threads.

Prefect's worker classes make about ten requests to prepare a process for each run, and a thread
needs none of them. So this one polls by itself, and uses `ProcessWorker` only for a run that needs
a process: a user's own flow, or one with job variables.
"""

from __future__ import annotations

import asyncio
import contextvars
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import prefect
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.client.schemas.responses import OrchestrationResult, SetStateStatus
from prefect.exceptions import ObjectNotFound, PrefectSignal
from prefect.states import Cancelled, Crashed, Pending

from long_term_task import log
from long_term_task.blocks import Ledger
from long_term_task.blocks.base import document_name, workspace_of
from long_term_task.flows import internals, maintenance, queries, recovery, requests
from long_term_task.flows.advance import ServiceRun, advance, service_run
from long_term_task.flows.names import WORK_POOL
from long_term_task.flows.run_page import Prepare, soon
from long_term_task.ledger.db.models import RUN_BY_LTT, Task
from long_term_task.ledger.errors import AmbiguousError, InvalidInputError, NotFoundError
from long_term_task.ledger.execution import places
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph
from long_term_task.starter import StopToken

_HEARTBEAT_SECONDS = 25
_MOST_RUNS = 100
# A run is mostly computation at first, so starting more at once would only slow each of them.
_MOST_STARTING, _STARTING_SECONDS = 3, 2
_REFRESH_SECONDS = 10
_FEW = 20
# No event tells of the runs that Prefect's scheduler makes, nor of a pool that is resumed.
_LOOK_SECONDS, _WAITING_SECONDS = 15, 1
_FLOWS = {
    f"{flow.fn.__module__}.{flow.fn.__name__}": flow
    for flow in (advance, maintenance.watchdog, maintenance.prune)
}
_logger = logging.getLogger(__name__)


@dataclass
class _Execution:
    task_id: str | None
    stop: StopToken = field(default_factory=StopToken)
    started_at: float = field(default_factory=time.monotonic)


class Worker:
    def __init__(self, ledger: Ledger, queues: list[str], stop: StopToken) -> None:
        self._ledger, self.queues, self._stop = ledger, queues, stop
        self._store, self._client = workspace_of(ledger).store, get_client(sync_client=True)
        self._name = f"ltt service {self._store.id} on {os.uname().nodename}"
        self._agents = places.limit_in(os.environ)
        self._executions: dict[threading.Thread, _Execution] = {}
        self._heartbeat_at = 0.0
        self._put_off = deque[Callable[[], None]]()
        self.is_starting_runs = False

    def poll(self) -> float:
        """Start the due runs that can start, oldest first. Returns the seconds to the next poll."""
        try:
            while not self._stop.reason:
                if (pause := self._seconds_to_wait()) > 0:
                    return pause
                if not self._start_due_runs():
                    break
        finally:
            self.is_starting_runs = False
        return _WAITING_SECONDS

    def finish_pages(self) -> None:
        """Send the artifacts that were put off, unless runs are waiting to start again."""
        while self._stop.reason or not self.is_starting_runs:
            try:
                send = self._put_off.popleft()
            except IndexError:
                return
            send()

    def _later(self, prepare: Prepare) -> None:
        """Artifacts are a quarter of a short run's cost, so in a crowd the other runs go first."""
        if self.is_starting_runs or self._put_off:
            self._put_off.append(prepare())
        else:
            soon(prepare)

    def stop(self, seconds: float) -> None:
        """The runs end as shut down, so they spend no retry."""
        for execution in list(self._executions.values()):
            execution.stop.request("shutdown")
        deadline = time.monotonic() + seconds
        for thread in list(self._executions):
            thread.join(max(deadline - time.monotonic(), 0))
        # In a thread, as a request to a server that has gone would outlast the deadline.
        finishing = threading.Thread(target=self.finish_pages, daemon=True)
        finishing.start()
        finishing.join(max(deadline - time.monotonic(), 0))

    def _seconds_to_wait(self) -> float:
        """Taking runs writes, and costs far more than looking. The pool needs it to stay Ready."""
        if (now := time.monotonic()) >= self._heartbeat_at:
            self._client.send_worker_heartbeat(WORK_POOL, self._name, _HEARTBEAT_SECONDS)
            self._heartbeat_at = now + _HEARTBEAT_SECONDS
            return 0
        horizon = datetime.now(UTC) + timedelta(seconds=_LOOK_SECONDS)
        upcoming = {
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "next_scheduled_start_time": {"before_": horizon.isoformat()},
            "work_queue_name": {"any_": self.queues},
        }
        asked = {
            "flow_runs": upcoming,
            "work_pools": {"name": {"any_": [WORK_POOL]}},  # Every pool has a queue "default".
            "sort": "NEXT_SCHEDULED_START_TIME_ASC",
            "limit": 1,
        }
        found = self._client.request("POST", "/flow_runs/filter", json=asked).json()
        first = datetime.fromisoformat(found[0]["next_scheduled_start_time"]) if found else horizon
        return min((first - datetime.now(UTC)).total_seconds(), self._heartbeat_at - now)

    def _start_due_runs(self) -> bool:
        """A few at a time, so that a crowd's runs are each listed about once."""
        now = datetime.now(UTC)
        few, _ = queries.page(lambda limit: self._first_due(now, min(limit, _FEW)))
        return self._start_each(few) or (bool(few) and self._start_each(self._all_due(now, few)))

    def _start_each(self, due: Iterable[FlowRun]) -> bool:
        now, has_started = time.monotonic(), False
        for flow_run in due:
            task = self._task_of(flow_run)
            if task and self._must_wait(flow_run, task):
                continue
            # The runs in the threads may all be waiting for a place behind this one.
            if len(self._executions) >= _MOST_RUNS and not (task and task.is_queued):
                continue
            self.is_starting_runs = True
            if not self._wait_for_capacity(now + _REFRESH_SECONDS):
                return True
            has_started |= self._start(flow_run, task)
        return has_started

    def _first_due(self, now: datetime, limit: int) -> list[FlowRun]:
        path: Any = f"/work_pools/{WORK_POOL}/get_scheduled_flow_runs"
        asked = {"work_queue_names": self.queues, "scheduled_before": now.isoformat()}
        page = self._client.request("POST", path, json=asked | {"limit": limit}).json()
        return [FlowRun.model_validate(entry["flow_run"]) for entry in page]

    def _all_due(self, now: datetime, few: list[FlowRun]) -> Iterator[FlowRun]:
        """Those behind the first few, which runs that must wait would otherwise hide."""
        if len(few) < min(_FEW, queries.page_size()):
            return
        first, is_more = queries.page(partial(self._first_due, now))
        tried = {run.id for run in few}
        yield from (run for run in first if run.id not in tried)
        if not is_more:
            return
        # That request obeys a queue's pause, but can't page through runs that are due together.
        seen, open_queues = {run.id for run in first}, {run.work_queue_id for run in first}
        rest = queries.due_runs(
            now.timestamp(),
            "SCHEDULED",
            next_scheduled_start_time={"before_": now},
            work_queue_name={"any_": self.queues},
        )
        yield from (
            r for r in reversed(rest) if r.id not in seen and r.work_queue_id in open_queues
        )

    def _task_of(self, flow_run: FlowRun) -> Task | None:
        if "task" not in flow_run.parameters or not self._is_for_this_ledger(flow_run):
            return None
        with (
            log.ignoring("find a run's task", NotFoundError, AmbiguousError, InvalidInputError),
            self._store.read() as tx,
        ):
            return tasks.find(tx, flow_run.parameters["task"])
        return None  # The run itself reports that.

    def _is_for_this_ledger(self, flow_run: FlowRun) -> bool:
        return flow_run.parameters.get("ledger") in (None, document_name(self._store))

    def _must_wait(self, flow_run: FlowRun, task: Task) -> bool:
        """A run that stays Scheduled until its turn holds no thread, and can be cancelled."""
        if flow_run.run_count or not requests.is_wake_up(flow_run, task):
            is_busy = task.run_id or any(
                e.task_id == task.id for e in list(self._executions.values())
            )
            return bool(is_busy) and not flow_run.parameters.get("goal")
        if task.run_id or task.paused_by or not task.intent:
            return False
        with self._store.read() as tx:
            kinds = {goal.kind for goal in graph.ready(tx, task, RUN_BY_LTT, task.spec.parallel)}
            if kinds != {"agent"} or task.queued_at:
                return kinds == {"agent"} and not places.has_room(tx, task, self._agents)
        with self._store.write() as tx:
            places.join_queue(tx, task := tx.get_one(Task, task.id))
            return not places.has_room(tx, task, self._agents)

    def _wait_for_capacity(self, deadline: float) -> bool:
        while not self._stop.reason and (now := time.monotonic()) < deadline:
            running = list(self._executions.values())
            starting = sum(each.started_at > now - _STARTING_SECONDS for each in running)
            if starting < _MOST_STARTING:
                return True
            time.sleep(0.02)
        return False

    def _start(self, flow_run: FlowRun, task: Task | None) -> bool:
        """False if the run has been cancelled, deleted or taken by another worker."""
        try:
            flow, is_orphan = self._flow_of(flow_run, task), False
        except ObjectNotFound:
            flow, is_orphan = advance, True
        # Without its deployment, only a task's plain run says all that is needed to execute it.
        is_plain = "task" in flow_run.parameters and not flow_run.job_variables
        is_ours = flow_run.parameters.get("ledger") == document_name(self._store)
        try:
            if is_orphan and not (is_plain and is_ours):
                gone: State[Any] = Crashed(
                    message="Its deployment was deleted. Start a new run of another."
                )
                self._client.set_flow_run_state(flow_run.id, gone, force=True)
                return False
            # The server would refuse to start an orphan.
            answer: OrchestrationResult[Any] = self._client.set_flow_run_state(
                flow_run.id, Pending(), force=is_orphan
            )
        except ObjectNotFound:
            return False
        if answer.status != SetStateStatus.ACCEPT:
            return False
        flow_run.state, execution = answer.state, _Execution(task.id if task else None)
        work = (self._execute, flow, flow_run, execution.stop)
        thread = threading.Thread(target=contextvars.copy_context().run, args=work, daemon=True)
        self._executions[thread] = execution
        log.action("flow_run_taken", flow_run=str(flow_run.id), task=execution.task_id)
        thread.start()
        return True

    def _flow_of(self, flow_run: FlowRun, task: Task | None) -> prefect.Flow[..., Any] | None:
        """None for a run that needs a process. `ObjectNotFound` if its deployment was deleted."""
        if not flow_run.deployment_id:
            return None
        is_plain = not flow_run.job_variables and self._is_for_this_ledger(flow_run)
        if is_plain and task and task.deployment_id == str(flow_run.deployment_id):
            return advance
        deployment = self._client.read_deployment(flow_run.deployment_id)
        is_plain = is_plain and not deployment.job_variables
        return _FLOWS.get(deployment.entrypoint or "") if is_plain else None

    def _execute(
        self, flow: prefect.Flow[..., Any] | None, flow_run: FlowRun, stop: StopToken
    ) -> None:
        service_run.set(ServiceRun(self._ledger, stop, self._later))
        try:
            if flow:
                internals.run_flow(flow, flow_run, flow_run.parameters)
            else:
                asyncio.run(self._execute_in_process(flow_run))
        except (Exception, PrefectSignal) as error:
            _logger.info("Prefect ended run %s with %r.", flow_run.id, error)
            with log.ignoring("close the run", Exception, level=logging.WARNING):
                self._close(flow_run, error)
        finally:
            del self._executions[threading.current_thread()]

    def _close(self, flow_run: FlowRun, error: BaseException) -> None:
        recovery.leave_in_prefect(self._store, flow_run)
        found = self._client.read_flow_run(flow_run.id)
        if found.state_type in ("CANCELLING", "PENDING"):
            is_cancelled = found.state_type == "CANCELLING"
            state: State[Any] = (
                Cancelled() if is_cancelled else Crashed(message=f"It did not start: {error}")
            )
            self._client.set_flow_run_state(flow_run.id, state, force=True)

    async def _execute_in_process(self, flow_run: FlowRun) -> None:
        from prefect.workers.process import ProcessJobConfiguration, ProcessWorker

        async with ProcessWorker(WORK_POOL, self.queues, self._name) as worker:
            configuration = await ProcessJobConfiguration.resolve_for_flow_run(
                flow_run, client=worker.client, work_pool=worker.work_pool, worker_name=self._name
            )
            await worker.run(flow_run, configuration)
