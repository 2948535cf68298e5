"""The resume queue's operations, which the SDK, the CLI and the ResumeQueue block all share."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlalchemy import select

from long_term_task.ledger.db.models import QueueItem
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import clock, tasks
from long_term_task.ledger.resume import file_mirror, queue, sessions
from long_term_task.ledger.resume.queue import Work
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.times import parse_moment
from long_term_task.ledger.types import QueueAnswer, QueueList, QueueStatus
from long_term_task.operations.workspace import Workspace


class QueueOperations:
    """Each method returns the JSON of the `ltt queue` command with its name."""

    if TYPE_CHECKING:

        @property
        def _workspace(self) -> Workspace: ...

    def add(
        self,
        title: str,
        context: str,
        acceptance: str = "",
        source: str = "",
        session: str = "",
        task: str | None = None,
    ) -> QueueAnswer:
        """Queue some work. `context` says what was done and what comes next."""
        with self._changing() as tx:
            work = Work(title, context, acceptance, source, session, _task_id(tx, task))
            item, is_new = queue.add(tx, work)
            return {**_answer("added", item), "dropped": []} if is_new else _answer("updated", item)

    def recover(
        self,
        log: str | os.PathLike[str],
        title: str,
        acceptance: str = "",
        source: str = "",
        session: str = "",
    ) -> QueueAnswer:
        """Queue the unfinished work of a conversation log."""
        from long_term_task import transcripts

        path = self._workspace.path(log)
        try:
            context, is_finished = transcripts.summarize(path, session or None)
        except FileNotFoundError:
            return {"status": "skipped_missing_log", "reason": "ENOENT", "path": path}
        if is_finished:
            return {"status": "skipped_finished", "reason": context, "path": path}
        return self.add(title, context, acceptance, source, session)

    def pop(self, session: str | None = None) -> QueueAnswer:
        """Take the next item. With a session, it comes back unless that session finishes it."""
        with self._changing() as tx:
            return _answer("popped", sessions.pop(tx, session or None))

    def list(self, all: bool = False) -> QueueList:  # noqa: A002
        """The queued items in order, or with `all` every item there has been."""
        with self._looking() as tx:
            query = select(QueueItem).order_by(QueueItem.key) if all else queue.queued()
            items = [queue.as_json(item) for item in tx.scalars(query)]
            return {"status": "ok", "count": len(items), "items": items}

    def status(self) -> QueueStatus:
        """Counts, and the items that are more than 7 days old."""
        with self._looking() as tx:
            return queue.status(tx)

    def clear(self) -> QueueAnswer:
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
    ) -> QueueAnswer:
        """Declare or update a session's active work. Any other that it had is parked."""
        with self._changing() as tx:
            work = Work(title, context, acceptance, session=session, task_id=_task_id(tx, task))
            return _answer("started", sessions.start(tx, work))

    def done(self, session: str, item_id: str | None = None) -> QueueAnswer:
        """Finish a session's active work, or the item named, and hand back its next parked item."""
        with self._changing() as tx:
            finished, following = sessions.finish(tx, session, item_id)
            answer = _answer("popped", following)
            answer["finished"] = queue.as_json(finished) if finished else None
            if following and not finished:
                answer["reason"] = (
                    f"No work was active, so none was finished. {following.id} was parked, and is "
                    "active now. If it is the work that you finished, repeat this with "
                    f"`--item {following.id}`."
                )
            return answer

    def cancel(self, item_id: str) -> QueueAnswer:
        """Take an item out of the queue. It can be restored."""
        with self._changing() as tx:
            item = queue.cancel(tx, item_id)
            return _answer(item.state, item)

    def defer(self, item_id: str, until: str) -> QueueAnswer:
        """Hold an item back until a duration has passed, an ISO 8601 time, or `tomorrow`."""
        zone = schedule.local_zone(self._workspace.starter.env)
        with self._changing() as tx:
            return _answer("deferred", queue.defer(tx, item_id, parse_moment(until, tx.now, zone)))

    def priority(self, item_id: str, priority: int) -> QueueAnswer:
        """Higher comes back first. The default is 0."""
        with self._changing() as tx:
            return _answer("updated", queue.prioritize(tx, item_id, priority))

    def restore(self, item_id: str) -> QueueAnswer:
        """Put a popped, cleared, cancelled or deferred item back."""
        with self._changing() as tx:
            return _answer("restored", queue.restore(tx, item_id))

    @contextmanager
    def _changing(self) -> Iterator[Transaction]:
        store = self._workspace.store
        with store.write() as tx:
            if file := file_mirror.path_for(store):
                file_mirror.take_in_changes(store, tx, file)
                tx.has_changed_queue = True  # A bulk update would go unnoticed.
            clock.catch_up(tx)
            sessions.catch_up(tx)
            yield tx

    @contextmanager
    def _looking(self) -> Iterator[Transaction]:
        with self._workspace.store.read() as tx:
            is_behind = clock.was_set_back(tx) or sessions.abandoned(tx)
            if not (is_behind or file_mirror.path_for(self._workspace.store)):
                yield tx
                return
        with self._changing() as tx:
            yield tx


@dataclass
class Queue(QueueOperations):
    """A work directory's resume queue. Get it as `TaskManager().queue`."""

    _workspace: Workspace = field(repr=False)


def _task_id(tx: Transaction, reference: str | None) -> str | None:
    return tasks.find(tx, reference).id if reference else None


def _answer(status: str, item: QueueItem | None) -> QueueAnswer:
    return {"status": status, "item": queue.as_json(item)} if item else {"status": "empty"}
