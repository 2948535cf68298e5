"""What follows a commit: files that mirror the ledger, and deliveries.

The ledger already has it all, so a failure here warns and undoes nothing.
"""

from __future__ import annotations

import fcntl
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from long_term_task.ledger import workdir
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import TemplateError
from long_term_task.ledger.execution import board
from long_term_task.ledger.execution.insiders import OverreachError
from long_term_task.ledger.knowledge import briefs
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.resume import file_mirror
from long_term_task.ledger.task_store import TaskStore
from long_term_task.notifications.courier import Courier, SendThroughBlock

_logger = logging.getLogger("long_term_task")


class MirroredStore(TaskStore):
    """The store that every front end and flow uses: each write is followed by `_follow_up`."""

    def __init__(
        self,
        *args: Any,
        courier_env: Mapping[str, str],
        send_through_block: SendThroughBlock | None = None,
        **kwargs: Any,
    ) -> None:
        self.courier = Courier(self, courier_env, send_through_block)
        super().__init__(*args, **kwargs)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        try:
            with super().write() as tx:
                yield tx
        except OverreachError as refusal:
            with self.write() as tx:
                refusal.record(tx)
            raise
        self._follow_up(tx)

    def _follow_up(self, tx: Transaction) -> None:
        try:
            for event in tx.events:
                if event.own_name == "brief_published":
                    _write_brief(self, event.its_task_id, event.data["number"])
                elif event.own_name == "whiteboard_update":
                    write_board(self, event.its_task_id)
            if tx.has_changed_queue and (file := file_mirror.path_for(self)):
                file_mirror.mirror(self, file)
        except Exception as error:
            _logger.warning("Could not update a file that mirrors the ledger: %s", error)
        if tx.has_deliveries:
            self.courier.deliver_if_no_service()


def write_board(store: Store, task_id: str) -> None:
    """The ledger is read under the file's lock, so the last writer always writes the latest."""
    folder = store.make_task_dir(task_id)
    with (folder / ".whiteboard.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with store.read() as tx:
            entries = board.read(tx, tasks.find(tx, task_id, deleted=True))
        text = json.dumps(entries, ensure_ascii=False, indent=2)
        workdir.write_atomically(folder / "whiteboard.json", text + "\n")


def brief_text(store: Store, task_id: str, number: int) -> str:
    """Falls back to the built-in template, since nobody is there to fix a broken override."""
    from long_term_task.templates import report

    with store.read() as tx:
        task = tasks.find(tx, task_id, deleted=True)
        brief = briefs.numbered(tx, task, number)
        try:
            return str(report.brief(store.work_dir, tx, task, brief)["text"])
        except TemplateError as error:
            _logger.warning("%s", error)
            return str(report.brief(None, tx, task, brief)["text"])


def _write_brief(store: Store, task_id: str, number: int) -> None:
    folder = store.make_task_dir(task_id) / "briefs"
    folder.mkdir(parents=True, exist_ok=True)
    workdir.write_atomically(folder / f"brief-{number:04}.md", brief_text(store, task_id, number))
