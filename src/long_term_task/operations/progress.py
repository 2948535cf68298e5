"""A run's progress, for whoever waits on it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from long_term_task.ledger import events
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.lifecycle import cycles, tasks
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import EventView

_ESTIMATE_SECONDS = 1


@dataclass(frozen=True)
class RunProgress:
    """What a watcher is given, several times a second during a run."""

    current_step: int
    total_steps: int
    running_goal: str | None
    seconds_left: float | None
    events: list[EventView]
    """ltt's own, since the last call."""


Watcher = Callable[[RunProgress], None]


class ProgressFeed:
    """Reads all of it only when an event has come, since the run needs the same core."""

    def __init__(self, store: Store, task_id: str, last_seen: int, watcher: Watcher) -> None:
        self._store, self._task_id, self._watcher = store, task_id, watcher
        self._last_seen, self._estimated_at = last_seen, -math.inf
        self._shown = RunProgress(0, 0, None, None, [])

    def show(self) -> None:
        shown = replace(self._shown, events=[])
        with self._store.read() as tx:
            is_old = time.monotonic() - self._estimated_at > _ESTIMATE_SECONDS
            if is_old or events.last_id(tx) > self._last_seen:
                task = tasks.find(tx, self._task_id, deleted=True)
                news = [
                    events.as_json(e) for e in events.after(tx, task, self._last_seen) if e.own_name
                ]
                goal = graph.current(tx, task) if task.run_id else None
                left = cycles.remaining_seconds(tx, task) if is_old else shown.seconds_left
                title = goal.title if goal else None
                shown = RunProgress(task.current_step, task.total_steps, title, left, news)
                self._last_seen = events.last_id(tx)
                self._estimated_at = time.monotonic() if is_old else self._estimated_at
        self._shown = shown
        self._watcher(shown)
