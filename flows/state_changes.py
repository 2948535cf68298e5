"""Hearing that someone has changed the state of a run that this process executes.

All runs share one subscription to Prefect's events. One request now and then covers what that
misses. Both end when no run is watched.
"""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from prefect.context import SettingsContext, get_settings_context
from prefect.events.clients import get_events_subscriber
from prefect.events.filters import EventFilter
from prefect.settings import get_current_settings

from long_term_task import log
from long_term_task.flows import queries

_BUTTONS = ("Cancelling", "Cancelled", "Paused", "Suspended", "Resuming", "Running")
_COMPARE_SECONDS = 20
_SETTLE_SECONDS = 1
_lock = threading.Lock()
_listeners: dict[str | None, _Listener] = {}


@contextmanager
def watching(flow_run_id: UUID) -> Iterator[threading.Event]:
    """The event is set at first, and whenever the run's state may have changed."""
    server, changed = get_current_settings().api.url, threading.Event()
    changed.set()
    with _lock:
        if (listener := _listeners.get(server)) is None:
            listener = _listeners[server] = _Listener(server)
        listener.watched[changed] = str(flow_run_id)
    try:
        yield changed
    finally:
        with _lock:
            del listener.watched[changed]


class _Listener:
    def __init__(self, server: str | None) -> None:
        self._server = server
        self.watched: dict[threading.Event, str] = {}
        self._not_running: dict[str, object] = {}
        # Only the settings, since the client of the run that came first may soon be closed.
        used = get_settings_context()
        self._settings = SettingsContext(profile=used.profile, settings=used.settings)
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        time.sleep(_SETTLE_SECONDS)  # Most runs are over by then.
        with self._settings:
            asyncio.run(self._listen())

    async def _listen(self) -> None:
        stream = None
        while self._is_needed():
            if stream is None or stream.done():
                stream = asyncio.create_task(self._follow_events())
            else:
                self._compare()
            await asyncio.sleep(_COMPARE_SECONDS)

    def _is_needed(self) -> bool:
        with _lock:
            if not self.watched:
                del _listeners[self._server]
            return bool(self.watched)

    async def _follow_events(self) -> None:
        names = {"event": {"name": [f"prefect.flow-run.{name}" for name in _BUTTONS]}}
        with log.ignoring("follow Prefect's events", Exception):
            async with get_events_subscriber(EventFilter.model_validate(names), 0) as stream:
                await asyncio.sleep(_SETTLE_SECONDS)  # The server doesn't say when it is sending.
                self._compare()
                async for event in stream:
                    self._tell(event.resource.id.removeprefix("prefect.flow-run."))
        self._compare()

    def _compare(self) -> None:
        with _lock:
            ids = list(self.watched.values())
        with log.ignoring("read the runs' states", Exception):
            states = ("CANCELLING", "CANCELLED", "PAUSED", "SCHEDULED")
            found = queries.due_runs(queries.ANY_TIME, *states, id={"any_": ids}) if ids else []
            before, self._not_running = self._not_running, {str(r.id): r.state_id for r in found}
            for flow_run_id, _ in before.items() ^ self._not_running.items():
                self._tell(flow_run_id)

    def _tell(self, flow_run_id: str) -> None:
        with _lock:
            for changed, watched_id in self.watched.items():
                if watched_id == flow_run_id:
                    changed.set()
