"""The body of a task's flow: a loop that starts whichever goals are ready, as the plan changes."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from long_term_task.flows.goal import GoalRun, Hold
from long_term_task.handlers.starter import POLL_SECONDS
from long_term_task.ledger import attempts, plan, runs
from long_term_task.ledger.errors import LongTermTaskError
from long_term_task.ledger.models import RUN_BY_LTT, Task
from long_term_task.ledger.runs import Outcome, Stop
from long_term_task.ledger.store import Transaction

_LOOK_SECONDS = 0.5
_HEARTBEAT_SECONDS = 5
_MOST_THREADS = 64


class Executor:
    """Goals run in threads. This one keeps the lease, so a silent handler is never a dead one."""

    def __init__(self, hold: Hold, why_terminated: Callable[[BaseException], Stop]) -> None:
        self._why_terminated = why_terminated
        self._hold, self._stop = hold, hold.starter.stop
        self._in_flight: dict[int, tuple[Future[None], GoalRun]] = {}
        self._renewed_at = time.monotonic()

    def run(self) -> Outcome:
        with ThreadPoolExecutor(_MOST_THREADS, "ltt-goal") as pool:
            try:
                return self._loop(pool)
            except BaseException as error:
                # Prefect's worker ends a run by raising a BaseException here on SIGTERM.
                self._stop.request(self._why_terminated(error))
                with suppress(LongTermTaskError):
                    self._wind_down()
                raise

    def _loop(self, pool: ThreadPoolExecutor) -> Outcome:
        while not self._stop.reason:
            self._renew_lease()
            for key, goal_run in self._hold.read(self._look).items():
                # Without a copy of the context, the thread's task would belong to no flow run.
                future = pool.submit(contextvars.copy_context().run, goal_run)
                self._in_flight[key] = future, goal_run
            if not self._in_flight and (outcome := self._hold.write(_end_if_over)):
                return outcome
            self._wait_for_a_change()
        return self._wind_down()

    def _look(self, tx: Transaction, task: Task) -> dict[int, GoalRun]:
        """Stop what was withdrawn, and return what is to be started."""
        for _, goal_run in self._in_flight.values():
            attempt = attempts.by_token(tx, token) if (token := goal_run.token) else None
            if attempt and attempt.outcome == "stopped":
                goal_run.stop.request("cancelled")
        lanes = 1 if task.intent == "step" else task.spec.parallel
        if not runs.may_start_goals(task) or (free := lanes - len(self._in_flight)) <= 0:
            return {}
        ready = plan.ready(tx, task, RUN_BY_LTT, limit=lanes)
        new = [goal for goal in ready if goal.key not in self._in_flight][:free]
        return {goal.key: GoalRun(self._hold, task, goal) for goal in new}

    def _wait_for_a_change(self) -> None:
        futures = [future for future, _ in self._in_flight.values()]
        if not futures:
            self._stop.sleep(_LOOK_SECONDS / 2)
        deadline = time.monotonic() + _LOOK_SECONDS
        while futures and not self._stop.reason and time.monotonic() < deadline:
            if wait(futures, POLL_SECONDS, FIRST_COMPLETED).done:
                break
        for key, (future, _) in list(self._in_flight.items()):
            if future.done():
                del self._in_flight[key]
                future.result()

    def _renew_lease(self) -> None:
        lease = self._hold.lease_seconds
        if time.monotonic() - self._renewed_at > min(_HEARTBEAT_SECONDS, lease / 4):
            self._hold.write(lambda tx, _: runs.renew(tx, self._hold.run, lease))
            self._renewed_at = time.monotonic()

    def _wind_down(self) -> Outcome:
        reason = self._stop.reason or "lost"
        for _, goal_run in self._in_flight.values():
            goal_run.stop.request(reason)
        wait([future for future, _ in self._in_flight.values()])
        self._hold.write(lambda tx, task: runs.end(tx, task, reason))
        return reason


def _end_if_over(tx: Transaction, task: Task) -> Outcome | None:
    if outcome := runs.outcome_if_over(tx, task):
        runs.end(tx, task, outcome)
    return outcome
