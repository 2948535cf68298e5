"""A goal as a Prefect task run. Each of Prefect's retries claims a new attempt in the ledger."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import prefect
from prefect.client.schemas.objects import State
from prefect.exceptions import Pause
from prefect.serializers import JSONSerializer
from prefect.states import Cancelled, Failed

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import workspace_of
from long_term_task.flows import internals
from long_term_task.handlers import logs
from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.ledger.db.models import Attempt, Goal, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import LeaseLostError, LedgerError, LongTermTaskError
from long_term_task.ledger.execution import agents, attempts, endings, runs, starting, trees, turns
from long_term_task.ledger.execution.endings import Recorded
from long_term_task.ledger.specs import schedule
from long_term_task.log import ignoring
from long_term_task.operations.recording import AttemptRecorder
from long_term_task.starter import Starter, StopToken
from long_term_task.text import label_of

T = TypeVar("T")
_logger = logging.getLogger(__name__)
_NOT_STARTED = Recorded("stopped", "The goal was not started.")
_STATES: dict[str, Callable[..., State[Any]]] = {
    "retry": Failed,
    "failed": Failed,
    "deferred": partial(Cancelled, name="Deferred"),
    "asked": partial(Cancelled, name="Asked"),
    "stopped": Cancelled,
}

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
        self._lease = lease
        self._take(task, goal, ordinal)
        self._retry = self._was_tried = self._has_turn = self._is_sweeping = False
        self._error: Exception | None = None
        self.token: str | None = None
        self.stop = StopToken()

    def _take(self, task: Task, goal: Goal, ordinal: str) -> None:
        self._goal, self._ordinal = goal, ordinal
        self._key = attempts.idempotency_key(task, goal)
        item = goal.item_json and label_of(json.loads(goal.item_json))
        self._name = f"{goal.title}: {item}" if item else goal.title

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
        finally:
            if self._has_turn:
                with ignoring("give up a turn, which ends with its run", LeaseLostError):
                    self._lease.write(
                        lambda tx, _: turns.leave(tx, self._lease.run, self._goal.key)
                    )
        if self._error:
            raise self._error

    def _try_once(self) -> Any:
        self._was_tried = True
        recorded = self._try()
        self._retry = recorded.outcome == "retry"
        if recorded.outcome != "done":
            internals.persist_no_result()
            return _STATES[recorded.outcome](message=recorded.message)
        result = self._goal.result
        # A task run costs more than a page does, so this one goes on with its batch's other pages.
        self._is_sweeping = starting.is_routine(self._goal)
        while self._is_sweeping:
            self._is_sweeping = self._try().outcome == "done"
        return result

    def _try(self) -> Recorded:
        try:
            recorded = self._attempt_or_fail()
        except LeaseLostError:
            recorded = Recorded("stopped", "The attempt was withdrawn, so its outcome is not kept.")
        except Exception as error:  # Prefect would swallow it, and the run would spin.
            self._error, recorded = error, Recorded("failed", str(error))
        self.token = None
        return recorded

    def _attempt_or_fail(self) -> Recorded:
        """Any error is this attempt's failure, unless the ledger or the lease has gone."""
        try:
            hold = None
            while not isinstance(tried := self._attempt(hold), Recorded):
                hold = tried
            return tried
        except (LeaseLostError, LedgerError):
            raise
        except LongTermTaskError as error:
            cause = f"The handler's output was refused: {error}" if self.token else str(error)
        except Exception as error:
            prefect.get_run_logger().exception("The attempt failed inside ltt.")
            cause = f"The attempt failed inside ltt: {type(error).__name__}: {error}"

        def fail(tx: Transaction, task: Task) -> Recorded:
            if self.token:
                token = self.token
            elif goal := self._startable(tx, task):
                token = attempts.begin(tx, task, goal, run_id=self._lease.run.id).token
            else:
                return _NOT_STARTED
            return self._record(tx, task, token, endings.Failed(cause))

        return self._lease.write(fail)

    def _attempt(self, hold: starting.Hold | None) -> Recorded | starting.Hold:
        def must_wait(tx: Transaction, task: Task) -> bool:
            goal, env = self._startable(tx, task), self._lease.starter.env
            return goal is not None and starting.must_wait(tx, task, goal, hold, env)

        while (self._goal.retry_at or hold) and self._lease.read(must_wait):
            if not self.stop.sleep(0.5 if hold else 0.2):
                break
        with ProcessGroup() as group:
            claimed = self._lease.write(lambda tx, task: self._claim(tx, task, group))
            if not isinstance(claimed, tuple):
                return claimed or _NOT_STARTED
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
            return Recorded("stopped", "The executor was lost.")
        recorded = self._lease.write(lambda tx, task: self._record(tx, task, attempt.token, ending))
        self._has_turn &= recorded.outcome != "done"
        return recorded

    def _claim(
        self, tx: Transaction, task: Task, group: ProcessGroup
    ) -> tuple[Attempt, Job] | starting.Hold | None:
        if self._is_sweeping and (page := starting.next_page(tx, task, self._goal)):
            self._take(task, page, "and")
        if (goal := self._startable(tx, task)) is None:
            return None
        starter = replace(self._lease.starter, stop=self.stop)
        store = workspace_of(self._lease.ledger).store
        rules = trees.rules_of(tx, task, goal, store.work_dir, starter.cwd)
        self._has_turn |= rules.tree is not None
        attempt = starting.claim(tx, task, goal, self._lease.run, rules, starter.env)
        if not isinstance(attempt, Attempt):
            return attempt
        attempt.process_group = group.leader
        job = Job(store, tx, task, goal, starter)
        agents.hold_share(attempt, job.assignment)
        return attempt, job

    def _startable(self, tx: Transaction, task: Task) -> Goal | None:
        goal = None if self.stop.reason else tx.get(Goal, self._goal.key)
        return goal if goal and starting.is_startable(task, goal, self._key) else None

    def _record(self, tx: Transaction, task: Task, token: str, ending: endings.Verdict) -> Recorded:
        attempt = attempts.require_open(tx, token)
        self._goal = tx.get_one(Goal, attempt.goal_key)
        zone = schedule.local_zone(self._lease.starter.env)
        recorded = endings.record(tx, task, attempt, ending, zone)
        if self._has_turn and recorded.outcome == "done":  # Here, it costs no commit of its own.
            turns.leave(tx, self._lease.run, self._goal.key)
        return recorded
