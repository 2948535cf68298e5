"""What the service does by itself, once a second."""

from __future__ import annotations

import time

from long_term_task.deployments.registry import Registry
from long_term_task.flows import mirror, recovery
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up, tasks

_PRESENCE_SECONDS = 60
_SYNC_SECONDS = 10
_LONGEST_WAKE_PAUSE_SECONDS = 300


class LedgerChores:
    """Leases, slots and periodic reports, which must not wait on Prefect."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._present_at = 0.0
        self._last_look = time.time()

    def __call__(self) -> None:
        now = time.time()
        was_asleep, self._last_look = now - self._last_look > 20, now
        if abs(now - self._present_at) > _PRESENCE_SECONDS / 3:
            with self._store.write() as tx:
                locks.take(tx, locks.SERVICE, _PRESENCE_SECONDS)
            self._present_at = now
        if was_asleep:  # So were this machine's executors; let them renew their leases first.
            time.sleep(6)
        catch_up.catch_up_all(self._store)


class PrefectChores:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store, self._registry = store, registry
        self._synced_revision: str | None = None
        self._sync_at = 0.0
        self._wake_ups: dict[str, tuple[float, float]] = {}

    def __call__(self) -> None:
        with self._store.read() as tx:
            revision, stalled = tx.setting(tasks.DEPLOYMENTS_REVISION), runs.stalled(tx)
        if revision != self._synced_revision or time.monotonic() > self._sync_at:
            self._sync(revision)
            with self._store.read() as tx:
                stalled = runs.stalled(tx)
        recovery.mark_crashed(self._store)
        self._wake_ups = {
            task.id: self._wake_ups[task.id] for task in stalled if task.id in self._wake_ups
        }
        for task in stalled:
            # If its runs keep dying before they take the task, make them less and less often.
            due, pause = self._wake_ups.get(task.id, (0.0, 1.0))
            if time.monotonic() >= due and recovery.wake(self._store, task):
                pause = min(2 * pause, _LONGEST_WAKE_PAUSE_SECONDS)
                self._wake_ups[task.id] = time.monotonic() + pause, pause

    def mirror(self) -> None:
        mirror.catch_up(self._registry.ledger)

    def _sync(self, revision: str | None) -> None:
        started = time.monotonic()
        with locks.try_hold(self._store, "sync", 600) as ours:
            if ours:
                self._registry.sync()
                recovery.drop_surplus_runs(self._store)
                self._synced_revision = revision
        # Looking for edits made in the UI stays a small share of the time, however many tasks.
        self._sync_at = time.monotonic() + min(
            max(_SYNC_SECONDS, 100 * (time.monotonic() - started)), 120
        )
