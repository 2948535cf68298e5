"""A goal as a Prefect task run. Each of Prefect's retries claims a new attempt in the ledger."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import prefect
from prefect.client.schemas.objects import State
from prefect.exceptions import Pause
from prefect.serializers import JSONSerializer
from prefect.states import Cancelled, Failed
from prefect.transactions import get_transaction

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import workspace_of
from long_term_task.handlers import logs, verdict
from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.ledger.db.models import RUN_BY_LTT, Attempt, Goal, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import LeaseLostError, LedgerError, LongTermTaskError
from long_term_task.ledger.execution import (
    agents,
    attempts,
    budgets,
    places,
    questions,
    runs,
    shares,
)
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.knowledge import findings, revising
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.times import iso, parse_moment
from long_term_task.operations.recording import AttemptRecorder
from long_term_task.starter import Starter, StopToken
from long_term_task.text import label_of

T = TypeVar("T")
_logger = logging.getLogger(__name__)
_QUEUED = object()

# Prefect's own decoder would import and build any class that a result names.
_PLAIN_JSON = JSONSerializer(object_decoder="builtins.dict")


def as_prefect_task(
    work: Callable[[], Any], ledger: Ledger, title: str, key: str, **options: Any
) -> prefect.Task[[], Any]:
    """A task that is named `title` and whose result is persisted under `key`."""
    return prefect.Task(
        work,
        name="goal",
        description="One goal of a long-term task.",
        task_run_name=lambda: title,  # A string would be read as a format.
        persist_result=True,
        result_storage=ledger,
        result_serializer=_PLAIN_JSON,
        cache_key_fn=lambda *_: key,
        refresh_cache=True,  # Only the ledger says whether a goal is done.
        cache_result_in_memory=False,
        **options,
    )


@dataclass(frozen=True)
class RunLease:
    """A run's lease on its task."""

    ledger: Ledger
    run: Run
    starter: Starter
    seconds: float

    def read(self, query: Callable[[Transaction, Task], T]) -> T:
        return self._retrying(query, writing=False)

    def write(self, change: Callable[[Transaction, Task], T]) -> T:
        return self._retrying(change, writing=True)

    def _retrying(self, step: Callable[[Transaction, Task], T], *, writing: bool) -> T:
        """A database restart must not cost an hour's work, so keep trying while the lease lasts."""
        store, deadline = workspace_of(self.ledger).store, time.monotonic() + self.seconds
        while True:
            try:
                with store.write() if writing else store.read() as tx:
                    return step(tx, runs.require_lease(tx, self.run))
            except LedgerError as error:
                _logger.debug("The ledger is unavailable: %s", error)
                if time.monotonic() > deadline or not self.starter.stop.sleep(0.5):
                    raise


class GoalRun:
    def __init__(self, lease: RunLease, task: Task, goal: Goal, ordinal: str) -> None:
        self._lease, self._goal = lease, goal
        self._key = attempts.idempotency_key(task, goal)
        self._ordinal = ordinal
        item = goal.item_json and label_of(json.loads(goal.item_json))
        self._name = f"{goal.title}: {item}" if item else goal.title
        self._retry = self._was_tried = self._is_queued = self._is_held = False
        self._error: Exception | None = None
        self.token: str | None = None
        self.stop = StopToken()

    def __call__(self) -> None:
        try:
            as_prefect_task(
                self._try_once,
                self._lease.ledger,
                self._name,
                self._key,
                retries=self._goal.spec.retries,
                retry_condition_fn=lambda *_: self._retry,
            )(return_state=True)
        except (Exception, Pause):  # `RunPage` sees to a pause.
            if not self._was_tried:
                raise
            _logger.exception("Prefect could not record goal %s. The ledger has.", self._goal.id)
        if self._error:
            raise self._error

    def _try_once(self) -> Any:
        self._retry, self._was_tried = False, True
        try:
            outcome = self._attempt_or_fail()
        except LeaseLostError:
            outcome = Cancelled(message="The attempt was withdrawn, so its outcome is not kept.")
        except Exception as error:  # Prefect would swallow it, and the run would spin.
            self._error = error
            outcome = Failed(message=str(error))
        self.token = None
        if isinstance(outcome, State) and (transaction := get_transaction()):
            transaction.write_on_commit = False
        return outcome

    def _attempt_or_fail(self) -> Any:
        """Any error is this attempt's failure, unless the ledger or the lease has gone."""
        try:
            while (outcome := self._attempt()) is _QUEUED:
                pass
            return outcome
        except (LeaseLostError, LedgerError):
            raise
        except LongTermTaskError as error:
            cause = f"The handler's output was refused: {error}" if self.token else str(error)
        except Exception as error:
            prefect.get_run_logger().exception("The attempt failed inside ltt.")
            cause = f"The attempt failed inside ltt: {type(error).__name__}: {error}"

        def fail(tx: Transaction, task: Task) -> Any:
            if self.token:
                attempt = attempts.require_open(tx, self.token)
            elif goal := self._startable(tx, task):
                attempt = attempts.begin(tx, task, goal, run_id=self._lease.run.id)
            else:
                return Cancelled(message="The goal was not started.")
            return self._record(tx, task, attempt, verdict.Failed(cause))

        return self._lease.write(fail)

    def _attempt(self) -> Any:
        is_waiting = self._is_queued or self._is_held
        while (self._goal.retry_at or is_waiting) and self._lease.read(self._must_wait):
            if not self.stop.sleep(0.5 if is_waiting else 0.2):
                break
        with ProcessGroup() as group:
            claimed = self._lease.write(lambda tx, task: self._claim(tx, task, group))
            if claimed is None:
                if self._is_queued or self._is_held:
                    return _QUEUED
                return Cancelled(message="The goal was not started.")
            attempt, job = claimed
            self.token = attempt.token
            logger = prefect.get_run_logger()
            logger.info("%s: %s", self._ordinal, self._name)
            store = workspace_of(self._lease.ledger).store
            with closing(logs.create(store, attempt, lambda text: logger.info("%s", text))) as log:
                ending = job.run(
                    group, log.write, AttemptRecorder(self._lease.write, attempt.token)
                )
        if self.stop.reason == "lost":  # Left open, so that it counts as abandoned.
            return Cancelled(message="The executor was lost.")
        return self._lease.write(lambda tx, task: self._record(tx, task, attempt, ending))

    def _must_wait(self, tx: Transaction, task: Task) -> bool:
        """For its retry's time, a place, or its share of a budget."""
        if (goal := self._startable(tx, task)) is None:
            return False
        if self._is_held:
            return shares.must_wait(tx, task, goal)
        if self._is_queued and task.queued_at:
            return not places.has_room(tx, task, places.limit_in(self._lease.starter.env))
        return (goal.retry_at or 0) > tx.now

    def _claim(
        self, tx: Transaction, task: Task, group: ProcessGroup
    ) -> tuple[Attempt, Job] | None:
        self._is_queued = self._is_held = False
        if (goal := self._startable(tx, task)) is None:
            return None
        needs_run = goal.kind == "agent" or bool(goal.spec.verify)
        if budgets.pause_if_spent(tx, task, needs_run=needs_run):
            return None
        if agents.defer_if_none_is_free(tx, task, goal):
            return None
        if shares.must_wait(tx, task, goal):
            self._is_held = True
            return None
        if self._lease.run.is_unattended and goal.kind == "agent":
            if not places.has_room(tx, task, places.limit_in(self._lease.starter.env)):
                places.join_queue(tx, task)
                self._is_queued = True
                return None
            places.leave_queue(task)
        attempt = attempts.begin(tx, task, goal, run_id=self._lease.run.id)
        attempt.process_group = group.leader
        if goal.kind == "agent":  # Counted at once, so that a parallel goal's claim sees it.
            attempt.agent_runs = 1
        starter = replace(self._lease.starter, stop=self.stop)
        job = Job(workspace_of(self._lease.ledger).store, tx, task, goal, starter)
        agents.hold_share(attempt, job.assignment)
        return attempt, job

    def _startable(self, tx: Transaction, task: Task) -> Goal | None:
        goal = tx.get(Goal, self._goal.key)
        if (
            self.stop.reason
            or not runs.may_start_goals(task)
            or goal is None
            or goal.kind not in RUN_BY_LTT
            or not graph.is_unblocked(goal)
            or attempts.idempotency_key(task, goal) != self._key
        ):
            return None
        return goal

    def _record(
        self, tx: Transaction, task: Task, claimed: Attempt, ending: verdict.Verdict
    ) -> Any:
        attempt = attempts.require_open(tx, claimed.token)
        self._goal = goal = tx.get_one(Goal, attempt.goal_key)
        if isinstance(ending, verdict.SetBack | verdict.OverBudget) and ending.unverified:
            agents.keep_unverified(attempt, ending.unverified)
        if isinstance(ending, verdict.Deferred):
            findings.record(tx, task, ending.findings, goal.id)
            revising.apply(tx, task, ending.revisions)
        match ending:
            case Output():
                attempts.complete(tx, task, attempt, ending)
                budgets.report_overrun(tx, task)
                if attempt.outcome != "done":
                    return Cancelled(message="The goal changed meanwhile, so it is not done yet.")
                return goal.result
            case verdict.Failed(error, True) if agents.wait_for_own(tx, task, attempt, error):
                return Cancelled(name="Deferred", message=error)
            case verdict.Failed(error, is_final):
                attempts.fail(tx, task, attempt, error, final=is_final)
                self._retry = runs.is_worth_waiting_for(tx, goal) and runs.may_start_goals(task)
                return Failed(message=attempt.error)
            case verdict.Deferred(ask=questions.Ask() as asked):
                questions.ask(tx, task, attempt, asked)
                return Cancelled(name="Asked", message=asked.text)
            case verdict.Deferred(retry_after):
                zone = schedule.local_zone(self._lease.starter.env)
                until = parse_moment(retry_after, tx.now, zone)
                attempts.defer(tx, task, attempt, until, "requested")
                return Cancelled(name="Deferred", message=f"Not now; next try at {iso(until)}.")
            case verdict.SetBack(reason, detail, reset_at):
                agents.set_back(tx, task, attempt, reason, detail, reset_at)
                if attempt.outcome == "failed":
                    return Failed(message=attempt.error)
                return Cancelled(name="Deferred", message=detail)
            case verdict.OverBudget():
                attempts.defer(tx, task, attempt, tx.now, "budget")
                budgets.pause_if_spent(tx, task, needs_run=True)
                return Cancelled(name="Deferred", message="The budget is spent.")
            case verdict.Stopped():
                attempts.stop(tx, task, attempt)
                return Cancelled(message=f"Stopped ({self.stop.reason}).")
