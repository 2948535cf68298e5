"""What gives the chores a turn: commits and deadlines in the ledger, and events in Prefect."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from prefect.events import Event
from prefect.events.clients import get_events_subscriber
from prefect.events.filters import EventFilter

from long_term_task import log
from long_term_task.backoff import backoff
from long_term_task.ledger import deadlines
from long_term_task.ledger.db.store import Store

_EVENTS = {
    "prefix": ["prefect.flow-run.", "prefect.deployment.updated", "prefect.deployment.deleted"],
    "exclude_name": ["prefect.flow-run.heartbeat"],
}
_LONGEST_PAUSE_SECONDS = 60


class LedgerNews:
    def __init__(self, store: Store, tell: Callable[[], None]) -> None:
        self._store, self._tell = store, tell
        self._mark: object = None
        self._due_at = 0.0

    def look(self) -> float:
        """Returns the seconds to the next deadline. While nothing changes, this reads no table."""
        mark = self._store.commit_mark(), round(time.time() - time.monotonic())
        if mark != self._mark or time.monotonic() >= self._due_at:
            # Read before the chores' turn, so that no deadline falls between the two.
            with self._store.read() as tx:
                self._mark, self._due_at = mark, time.monotonic() + deadlines.next_at(tx) - tx.now
            self._tell()
        return self._due_at - time.monotonic()


class PrefectNews:
    """A proxy may refuse the websocket, so whoever relies on it polls unless it `is_live`."""

    def __init__(self, hear: Callable[[Event], None], on_gap: Callable[[], None]) -> None:
        self._hear, self._on_gap = hear, on_gap
        self._failures = 0
        self.is_live = False

    def follow(self) -> float:
        """Until the connection ends. Returns the seconds to wait before the next."""
        with log.ignoring("follow Prefect's events", Exception):
            asyncio.run(self._follow())
        if self.is_live:
            self.is_live, self._failures = False, 0
            self._on_gap()
        self._failures += 1
        return backoff(1, self._failures, _LONGEST_PAUSE_SECONDS)

    async def _follow(self) -> None:
        wanted = EventFilter.model_validate({"event": _EVENTS})
        async with get_events_subscriber(wanted, 0) as stream:
            await asyncio.sleep(1)  # The server doesn't say when it is sending.
            self.is_live = True
            self._on_gap()
            async for event in stream:
                self._hear(event)
