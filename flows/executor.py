"""The body of a task's flow: a loop that starts whichever goals are ready, as the plan changes."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial

from long_term_task import log
from long_term_task.flows.goal import GoalRun, RunLease
from long_term_task.ledger.db.models import RUN_BY_LTT, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import LongTermTaskError
from long_term_task.ledger.execution import attempts, budgets, runs
from long_term_task.ledger.execution.runs import Outcome, Stop
from long_term_task.ledger.plans import graph
from long_term_task.starter import POLL_SECONDS, StopToken

_POLL_LEDGER_SECONDS = 0.5
_HEARTBEAT_SECONDS = 5
_MOST_THREADS = 64
_MOST_SUBTASKS = 16


class Executor:
    """Goals run in threads. This one renews the lease, however long a handler is silent."""

    def __init__(
        self,
        lease: RunLease,
        why_terminated: Callable[[BaseException], Stop],
        run_subtask: Callable[[Task, StopToken], None],
    ) -> None:
        self._why_terminated, self._run_subtask = why_terminated, run_subtask
        self._subtasks: dict[str, tuple[Future[None], StopToken]] = {}
        self._lease, self._stop = lease, lease.starter.stop
        self._in_flight: dict[int, tuple[Future[None], GoalRun]] = {}
        self._renewed_at = time.monotonic()

    def run(self) -> Outcome:
        with ThreadPoolExecutor(_MOST_THREADS + _MOST_SUBTASKS, "ltt-goal") as pool:
            try:
                return self._loop(pool)
            except BaseException as error:
                # Prefect's worker ends a run by raising a BaseException here on SIGTERM.
                self._stop.request(self._why_terminated(error))
                with log.ignoring("end the run in the ledger", LongTermTaskError):
                    self._stop_and_end()
                raise

    def _loop(self, pool: ThreadPoolExecutor) -> Outcome:
        while not self._stop.reason:
            self._renew_lease()
            goal_runs, subtasks = self._lease.read(self._poll)
            for key, goal_run in goal_runs.items():
                # Without a copy of the context, the thread's task would belong to no flow run.
                future = pool.submit(contextvars.copy_context().run, goal_run)
                self._in_flight[key] = future, goal_run
            for child in subtasks:
                stop = StopToken()
                work = partial(self._run_subtask, child, stop)
                self._subtasks[child.id] = pool.submit(contextvars.copy_context().run, work), stop
            if not self._futures and (outcome := self._lease.write(_end_if_over)):
                return outcome
            self._wait_for_a_change()
        return self._stop_and_end()

    @property
    def _futures(self) -> list[Future[None]]:
        return [future for future, _ in (*self._in_flight.values(), *self._subtasks.values())]

    def _poll(self, tx: Transaction, task: Task) -> tuple[dict[int, GoalRun], list[Task]]:
        """Stop what was withdrawn, and return the goals and subtasks that are to be started."""
        for _, goal_run in self._in_flight.values():
            attempt = attempts.by_token(tx, token) if (token := goal_run.token) else None
            if attempt and attempt.outcome == "stopped":
                goal_run.stop.request("cancelled")
        if task.paused_by or task.deleted_at:
            return {}, []
        subtasks = [
            each for each in runs.runnable_subtasks(tx, task) if each.id not in self._subtasks
        ]
        parallel = 1 if task.intent == "step" else task.spec.parallel
        free = parallel - len(self._in_flight) if runs.may_start_goals(task) else 0
        ready = graph.ready(tx, task, RUN_BY_LTT, limit=parallel) if free > 0 else []
        new = [goal for goal in ready if goal.key not in self._in_flight][:free]
        goal_runs = {
            goal.key: GoalRun(self._lease, task, goal, _ordinal(tx, task, goal)) for goal in new
        }
        return goal_runs, subtasks[: _MOST_SUBTASKS - len(self._subtasks)]

    def _wait_for_a_change(self) -> None:
        if not (futures := self._futures):
            self._stop.sleep(_POLL_LEDGER_SECONDS / 2)
        deadline = time.monotonic() + _POLL_LEDGER_SECONDS
        while futures and not self._stop.reason and time.monotonic() < deadline:
            if wait(futures, POLL_SECONDS, FIRST_COMPLETED).done:
                break
        done = [future for future in futures if future.done()]
        self._in_flight = {k: pair for k, pair in self._in_flight.items() if pair[0] not in done}
        self._subtasks = {k: pair for k, pair in self._subtasks.items() if pair[0] not in done}
        for future in done:
            future.result()

    def _renew_lease(self) -> None:
        seconds = self._lease.seconds
        if time.monotonic() - self._renewed_at > min(_HEARTBEAT_SECONDS, seconds / 4):
            self._lease.write(lambda tx, _: runs.renew(tx, self._lease.run, seconds))
            self._renewed_at = time.monotonic()

    def _stop_and_end(self) -> Outcome:
        reason = self._stop.reason or "lost"
        for _, goal_run in self._in_flight.values():
            goal_run.stop.request(reason)
        for _, stop in self._subtasks.values():
            stop.request(reason)
        wait(self._futures)
        self._lease.write(lambda tx, task: _end(tx, task, reason))
        return reason


def _ordinal(tx: Transaction, task: Task, goal: Goal) -> str:
    """Dropped goals have a position too, but are not counted."""
    dropped = sum(each.position < goal.position for each in graph.with_status(tx, task, "dropped"))
    return f"goal {int(goal.position) + 1 - dropped} of {task.total_steps}"


def _end_if_over(tx: Transaction, task: Task) -> Outcome | None:
    if outcome := runs.outcome_if_over(tx, task):
        _end(tx, task, outcome)
    return outcome


def _end(tx: Transaction, task: Task, outcome: Outcome) -> None:
    runs.end(tx, task, outcome)
    budgets.report_overrun(tx, task)
