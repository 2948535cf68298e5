"""The resume queue's operations, which the SDK, the CLI and the ResumeQueue block all share."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sqlalchemy import select

from long_term_task.ledger import workdir
from long_term_task.ledger.db.models import QueueItem
from long_term_task.ledger.db.store import Store, Transaction
from long_term_task.ledger.lifecycle import clock, tasks
from long_term_task.ledger.resume import file_mirror, queue, sessions
from long_term_task.ledger.resume.queue import Work
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.times import parse_moment
from long_term_task.starter import Starter


class QueueOperations:
    """Each method returns the JSON of the `ltt queue` command with its name."""

    if TYPE_CHECKING:

        @property
        def _store(self) -> Store: ...

    @property
    def _starter(self) -> Starter:
        return Starter.this_process()

    def add(
        self,
        title: str,
        context: str,
        acceptance: str = "",
        source: str = "",
        session: str = "",
        task: str | None = None,
    ) -> dict[str, Any]:
        """Queue some work. `context` says what was done and what comes next."""
        with self._changing() as tx:
            work = Work(title, context, acceptance, source, session, _task_id(tx, task))
            item, is_new = queue.add(tx, work)
            return _answer("added", item) | {"dropped": []} if is_new else _answer("updated", item)

    def recover(
        self,
        log: str | os.PathLike[str],
        title: str,
        acceptance: str = "",
        source: str = "",
        session: str = "",
    ) -> dict[str, Any]:
        """Queue the unfinished work of a conversation log."""
        from long_term_task import transcripts

        path = workdir.absolute(log, self._starter.cwd, self._starter.env)
        try:
            context = transcripts.summarize(path, session or None)
        except FileNotFoundError:
            return {"status": "skipped_missing_log", "reason": "ENOENT", "path": path}
        return self.add(title, context, acceptance, source, session)

    def pop(self, session: str | None = None) -> dict[str, Any]:
        """Take the next item. With a session, it comes back unless that session finishes it."""
        with self._changing() as tx:
            return _answer("popped", sessions.pop(tx, session or None))

    def list(self, all: bool = False) -> dict[str, Any]:  # noqa: A002
        """The queued items in order, or with `all` every item there has been."""
        with self._looking() as tx:
            query = select(QueueItem).order_by(QueueItem.key) if all else queue.queued()
            items = [queue.as_json(item) for item in tx.scalars(query)]
            return {"status": "ok", "count": len(items), "items": items}

    def status(self) -> dict[str, Any]:
        """Counts, and the items that are more than 7 days old."""
        with self._looking() as tx:
            return {"status": "ok", **queue.status(tx)}

    def clear(self) -> dict[str, Any]:
        """Empty the queue. The items can be restored."""
        with self._changing() as tx:
            queue.clear(tx)
            return {"status": "cleared"}

    def start(
        self,
        session: str,
        title: str,
        context: str = "",
        acceptance: str = "",
        task: str | None = None,
    ) -> dict[str, Any]:
        """Declare or update a session's active work. Any other that it had is parked."""
        with self._changing() as tx:
            work = Work(title, context, acceptance, session=session, task_id=_task_id(tx, task))
            return _answer("started", sessions.start(tx, work))

    def done(self, session: str) -> dict[str, Any]:
        """Finish a session's active work, and hand back its next parked item."""
        with self._changing() as tx:
            finished, following = sessions.finish(tx, session)
            return _answer("popped", following) | {"finished": finished and queue.as_json(finished)}

    def cancel(self, item_id: str) -> dict[str, Any]:
        """Take an item out of the queue. It can be restored."""
        with self._changing() as tx:
            item = queue.cancel(tx, item_id)
            return _answer(item.state, item)

    def defer(self, item_id: str, until: str) -> dict[str, Any]:
        """Hold an item back until a duration has passed, an ISO 8601 time, or `tomorrow`."""
        zone = schedule.local_zone(self._starter.env)
        with self._changing() as tx:
            return _answer("deferred", queue.defer(tx, item_id, parse_moment(until, tx.now, zone)))

    def priority(self, item_id: str, priority: int) -> dict[str, Any]:
        """Higher comes back first. The default is 0."""
        with self._changing() as tx:
            return _answer("updated", queue.prioritize(tx, item_id, priority))

    def restore(self, item_id: str) -> dict[str, Any]:
        """Put a popped, cleared, cancelled or deferred item back."""
        with self._changing() as tx:
            return _answer("restored", queue.restore(tx, item_id))

    @contextmanager
    def _changing(self) -> Iterator[Transaction]:
        file = file_mirror.path_for(self._store)
        with self._store.write() as tx:
            if file:
                file_mirror.take_in_changes(self._store, tx, file)
            clock.catch_up(tx)
            sessions.catch_up(tx)
            yield tx
        if file:
            try:
                file_mirror.mirror(self._store, file)
            except OSError as error:  # The change is made, and a caller must still hear of it.
                self._starter.warn(f"Could not update {file}: {error.strerror}.")

    @contextmanager
    def _looking(self) -> Iterator[Transaction]:
        with self._store.read() as tx:
            is_behind = clock.was_set_back(tx) or sessions.abandoned(tx)
            if not (is_behind or file_mirror.path_for(self._store)):
                yield tx
                return
        with self._changing() as tx:
            yield tx


class Queue(QueueOperations):
    """A work directory's resume queue. Get it as `TaskManager().queue`."""

    def __init__(self, store: Store, starter: Starter) -> None:
        self._opened, self._asked_by = store, starter

    @property
    def _store(self) -> Store:
        return self._opened

    @property
    def _starter(self) -> Starter:
        return self._asked_by


def _task_id(tx: Transaction, reference: str | None) -> str | None:
    return tasks.find(tx, reference).id if reference else None


def _answer(status: str, item: QueueItem | None) -> dict[str, Any]:
    return {"status": status, "item": queue.as_json(item)} if item else {"status": "empty"}
