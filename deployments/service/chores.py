"""What the service does by itself. Each chore is repeated in a thread of its own."""

from __future__ import annotations

import time

from prefect.exceptions import PrefectHTTPStatusError
from sqlalchemy import select

from long_term_task.backoff import backoff
from long_term_task.blocks.base import workspace_of
from long_term_task.deployments.edit_watch import EditWatch
from long_term_task.deployments.registry import Registry
from long_term_task.deployments.service.worker import Worker
from long_term_task.flows import mirror, recovery, upcoming, user_actions
from long_term_task.flows.forms import Forms
from long_term_task.flows.inbox_page import InboxPage
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.operations import digesting

_PRESENCE_SECONDS = 60
_SYNC_SECONDS = 10
_EDITS_SECONDS = 5
_BLOCKS_SECONDS = 60
_DROP_SECONDS = 60
_FORMS_SECONDS = 2
_LONGEST_WAKE_PAUSE_SECONDS = 300


class Chores:
    def __init__(self, registry: Registry, worker: Worker, inbox: InboxPage) -> None:
        self._registry, self._worker, self._inbox = registry, worker, inbox
        self._store = workspace_of(registry.ledger).store
        self._present_at = self._dropped_at = self._sync_at = 0.0
        self._forms, self._forms_at, self._name_at = Forms(registry.ledger), 0.0, 0.0
        self._edits, self._edits_at, self._blocks_at = EditWatch(self._store), 0.0, 0.0
        self._synced_revision: str | None = None
        self._is_pool_gone = False
        self._wake_ups: dict[str, tuple[float, int]] = {}  # When next, and how many so far.

    def keep_ledger(self) -> None:
        """Leases, periodic reports and the digest, which must not wait on Prefect."""
        if abs(time.time() - self._present_at) > _PRESENCE_SECONDS / 3:
            with self._store.write() as tx:
                locks.take(tx, locks.SERVICE, _PRESENCE_SECONDS)
            self._present_at = time.time()
        catch_up.catch_up_all(self._store)
        digesting.send_if_due(workspace_of(self._registry.ledger))

    def start_runs(self) -> None:
        """Slots come first, so that the worker knows what their runs will have to do."""
        with self._store.read() as tx:
            has_come = select(Task).where(Task.next_slot_at <= tx.now, Task.deployment_id != "")
            due = tx.scalars(has_come).all()
        user_actions.obey(self._store, due)
        # By the wall clock, to come first after a sleep. In this thread, to drop none that started.
        if abs(time.time() - self._dropped_at) > _DROP_SECONDS:
            recovery.drop_surplus_runs(self._store)
            self._dropped_at = time.time()
        try:
            self._worker.poll()
        except PrefectHTTPStatusError as error:
            self._is_pool_gone = error.response.status_code == 404
            raise

    def wake(self) -> None:
        """Give each stalled task a run. If its runs keep dying early, it gets them less often."""
        recovery.close_ended_runs(self._store)
        if self._worker.is_starting_runs:  # In a crowd, most of them have a run that is waiting.
            return
        with self._store.read() as tx:
            stalled = runs.stalled(tx)
        now = time.monotonic()
        self._wake_ups = {task.id: self._wake_ups.get(task.id, (now, 0)) for task in stalled}
        due = [task for task in stalled if self._wake_ups[task.id][0] <= now]
        woken = recovery.wake(self._store, due) if due else []
        for task in due:
            count = self._wake_ups[task.id][1]
            if task.id in woken:
                pause = backoff(2, count + 1, _LONGEST_WAKE_PAUSE_SECONDS)
                self._wake_ups[task.id] = now + pause, count + 1
            elif task.is_queued:
                self._wake_ups[task.id] = now + _SYNC_SECONDS, count

    def send_events(self) -> None:
        mirror.catch_up(self._registry.ledger)

    def show_forms(self) -> None:
        if time.monotonic() >= self._forms_at:
            self._forms.sync()
            self._forms_at = time.monotonic() + _FORMS_SECONDS

    def show_inbox(self) -> None:
        self._inbox.update(self._forms.links)

    def name_runs(self) -> None:
        if (started := time.monotonic()) >= self._name_at:
            upcoming.name_runs(self._store)
            self._name_at = _after_a_pause(started)

    def sync(self) -> None:
        with self._store.read() as tx:
            revision, server = tx.setting(tasks.DEPLOYMENTS_REVISION), tx.setting(tasks.DEPLOYED_TO)
        if self._is_pool_gone and server:
            self._registry.register(server)
            self._is_pool_gone = False
        edited = self._look_for_edits()
        is_changed = edited or revision != self._synced_revision
        if (started := time.monotonic()) < self._sync_at and not is_changed:
            return
        with locks.try_hold(self._store, "sync", 600) as ours:
            if ours:
                self._registry.sync(edited)
                self._synced_revision = revision
        self._sync_at = _after_a_pause(started)

    def _look_for_edits(self) -> set[str]:
        if (now := time.monotonic()) < self._edits_at:
            return set()
        self._edits_at = now + _EDITS_SECONDS
        if now >= self._blocks_at:
            self._blocks_at = now + _BLOCKS_SECONDS
            self._registry.restore_blocks()
        return self._edits.edited()


def _after_a_pause(started: float) -> float:
    """When to look at Prefect again, so that it is a small share of the time with many tasks."""
    now = time.monotonic()
    return now + min(max(_SYNC_SECONDS, 100 * (now - started)), 120)
