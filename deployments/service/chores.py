"""What the service does by itself, and what gives each chore its turn."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

from prefect.events import Event
from prefect.exceptions import PrefectHTTPStatusError
from sqlalchemy import select

from long_term_task.backoff import backoff
from long_term_task.blocks.base import workspace_of
from long_term_task.deployments import edit_notes
from long_term_task.deployments.connection import prefect_home
from long_term_task.deployments.edit_watch import EditWatch
from long_term_task.deployments.registry import Registry
from long_term_task.deployments.service.loop import SOON, Loop
from long_term_task.deployments.service.news import LedgerNews, PrefectNews
from long_term_task.deployments.service.worker import Worker
from long_term_task.flows import expiry, mirror, recovery, upcoming, user_actions
from long_term_task.flows.forms import Forms
from long_term_task.flows.inbox_page import InboxPage
from long_term_task.flows.names import FORM_TAG
from long_term_task.ledger import deadlines
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.operations import digesting

_PRESENCE_SECONDS = 60
_RENEWAL_SECONDS = _PRESENCE_SECONDS / 3
# For what nothing announces, such as the death of a process that held a lease.
_ANYWAY_SECONDS = 30
_SYNC_SECONDS = 60
_EDITS_SECONDS = 5
_BLOCKS_SECONDS = 60
_DROP_SECONDS = 60
_FORMS_SECONDS = 2
_INBOX_SECONDS = 10
_QUEUED_SECONDS = 10
_EXPIRY_SECONDS = 3600
_LONGEST_WAKE_PAUSE_SECONDS = 300


class Chores:
    def __init__(self, registry: Registry, worker: Worker, inbox: InboxPage) -> None:
        self._registry, self._worker, self._inbox = registry, worker, inbox
        self._workspace = workspace_of(registry.ledger)
        self._store = self._workspace.store
        self._present_at = self._dropped_at = self._sync_at = 0.0
        self._forms, self._forms_at = Forms(registry.ledger), 0.0
        self._edits_at = self._blocks_at = 0.0
        self._synced_revision: str | None = None
        self._is_pool_gone = False
        self._wake_ups: dict[str, tuple[float, int]] = {}  # When next, and how many so far.
        self._heard_at = self._name_soon_until = 0.0
        self._updated, self._unsynced = set[str](), set[str]()

    def add_to(self, loop: Loop, sync_listeners: Callable[[], None], *, own_server: bool) -> None:
        self._loop = loop
        noted = partial(edit_notes.collect, prefect_home(self._store.work_dir))
        self._edited = noted if own_server else EditWatch(self._store).edited
        self._starting = loop.add(self.start_runs, _ANYWAY_SECONDS)
        self._showing = loop.add(self.show_forms, _ANYWAY_SECONDS)
        self._syncing = loop.add(self.sync, _EDITS_SECONDS)
        self._naming = loop.add(self.name_runs, _SYNC_SECONDS)
        self._finishing = loop.add(self._worker.finish_pages, _ANYWAY_SECONDS)
        others = (self.keep_ledger, self.wake, self.send_events, self.deliver, sync_listeners)
        after_a_change = [loop.add(work, _ANYWAY_SECONDS) for work in others]
        after_a_change += [self._starting, self._showing, self._syncing]
        after_a_change.append(loop.add(self.show_inbox, _INBOX_SECONDS))
        loop.add(LedgerNews(self._store, partial(loop.nudge, *after_a_change)).look, SOON)
        self._news = PrefectNews(self._hear, partial(loop.nudge, self._starting, self._showing))
        loop.add(self._news.follow, _SYNC_SECONDS)
        if own_server:
            loop.add(self.expire_runs, _EXPIRY_SECONDS)

    def _hear(self, event: Event) -> None:
        kind, _, key = event.resource.id.rpartition(".")
        if kind == "prefect.deployment":
            self._updated.add(key)
        elif any(each.id == f"prefect.tag.{FORM_TAG}" for each in event.related):
            self._loop.nudge(self._showing)
        elif event.resource.get("prefect.state-type") == "SCHEDULED" and any(
            each.role == "work-queue" and each.name in self._worker.queues for each in event.related
        ):
            self._heard_at = time.monotonic()
            self._loop.nudge(self._starting)

    def keep_ledger(self) -> float:
        """Leases, periodic reports and the digest, which must not wait on Prefect."""
        if abs(time.time() - self._present_at) >= _RENEWAL_SECONDS:
            with self._store.write() as tx:
                locks.take(tx, locks.SERVICE, _PRESENCE_SECONDS)
            self._present_at = time.time()
        catch_up.catch_up_all(self._store)
        digesting.send_if_due(self._workspace)
        with self._store.read() as tx:
            is_watched = deadlines.needs_watching(tx)
        return SOON if is_watched else self._present_at + _RENEWAL_SECONDS - time.time()

    def start_runs(self) -> float:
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
            pause = self._worker.poll()
        except PrefectHTTPStatusError as error:
            self._is_pool_gone = error.response.status_code == 404
            raise
        self._loop.nudge(self._finishing)
        if time.monotonic() < self._heard_at + SOON:  # An event can come before its commit.
            return SOON / 2
        return pause if self._news.is_live and not due else SOON

    def wake(self) -> float | None:
        """Give each stalled task a run. If its runs keep dying early, it gets them less often."""
        recovery.close_ended_runs(self._store)
        if self._worker.is_starting_runs:  # In a crowd, most of them have a run that is waiting.
            return SOON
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
                self._wake_ups[task.id] = now + _QUEUED_SECONDS, count
        return SOON if stalled else None

    def send_events(self) -> None:
        mirror.catch_up(self._registry.ledger)

    def deliver(self) -> None:
        self._store.courier.dispatch()

    def show_forms(self) -> float | None:
        if (left := self._forms_at - time.monotonic()) > 0:
            return left
        self._forms.sync()
        self._forms_at = time.monotonic() + _FORMS_SECONDS
        # An answer's event can come before its commit, and a deleted run has none.
        return _INBOX_SECONDS if self._news.is_live else _FORMS_SECONDS

    def show_inbox(self) -> None:
        self._inbox.update(self._forms.links)

    def name_runs(self) -> float | None:
        is_more = upcoming.name_runs(self._store)
        return _EDITS_SECONDS if is_more or time.monotonic() < self._name_soon_until else None

    def expire_runs(self) -> float | None:
        return SOON if expiry.delete_old_runs(self._store) else None

    def sync(self) -> float | None:
        with self._store.read() as tx:
            revision, server = tx.setting(tasks.DEPLOYMENTS_REVISION), tx.setting(tasks.DEPLOYED_TO)
        if self._is_pool_gone and server:
            self._registry.register(server)
            self._is_pool_gone = False
        edited = self._unsynced = self._unsynced | self._look_for_edits()
        is_changed = edited or revision != self._synced_revision
        if is_changed or time.monotonic() >= self._sync_at:
            with locks.try_hold(self._store, "sync", 600) as ours:
                if not ours:
                    return None
                self._registry.sync(edited)
            self._unsynced = set()
            self._synced_revision, self._sync_at = revision, time.monotonic() + _SYNC_SECONDS
        if is_changed:  # Prefect makes a changed deployment's runs within a few seconds.
            was_soon = time.monotonic() < self._name_soon_until
            self._name_soon_until = time.monotonic() + 3 * _EDITS_SECONDS
            if not was_soon:
                self._loop.nudge(self._naming)
        return max(self._edits_at - time.monotonic(), SOON)

    def _look_for_edits(self) -> set[str]:
        if (now := time.monotonic()) < self._edits_at:
            return set()
        self._edits_at = now + _EDITS_SECONDS
        if now >= self._blocks_at:
            self._blocks_at = now + _BLOCKS_SECONDS
            self._registry.restore_blocks()
        edited = self._edited()
        while self._updated:
            edited.add(self._updated.pop())
        return edited
