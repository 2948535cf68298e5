"""The Ledger block: tasks for users' own flows, and result storage for ltt's."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from prefect.filesystems import WritableFileSystem

from long_term_task.blocks.base import LedgerLocation
from long_term_task.ledger.execution import claims, results
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.claims import Subject
from long_term_task.ledger.knowledge.findings import as_json, drafts, standing
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.views import describe
from long_term_task.operations import working
from long_term_task.starter import Starter


class Ledger(LedgerLocation, WritableFileSystem):
    """A ledger of long-term tasks, with their plans and results. It also stores flow results.

    Attributes:
        work_dir: ltt's work directory.
        database_url: A PostgreSQL ledger. Without it, SQLite in the work directory.

    Example:
        Read what a task's goals returned:
        ```python
        from long_term_task.blocks import Ledger

        ledger = Ledger.load("BLOCK_NAME")
        print(ledger.results("daily-papers"))
        ```
    """

    _block_type_name = "Long-Term Task Ledger"
    _block_type_slug = "ltt-ledger"

    def status(self, task: str) -> dict[str, Any]:
        """What `ltt status --json` gives. A `task` is an id or a name."""
        with catch_up.reading(self._store, task) as (tx, found):
            return describe.status(tx, found)

    def results(self, task: str, cycle: int | None = None) -> dict[str, Any]:
        """The results of one cycle by goal id; by default, of the current one."""
        with self._store.read() as tx:
            found = tasks.find(tx, task)
            return results.of_cycle(tx, found, cycle or found.cycle)

    def conclusions(self, task: str) -> list[dict[str, Any]]:
        """The findings that still stand."""
        with self._store.read() as tx:
            listed = tx.scalars(standing(tasks.find(tx, task))).all()
            return [as_json(tx, finding) for finding in listed]

    def next(self, task: str) -> list[dict[str, Any]]:
        """The goals that are ready."""
        with catch_up.reading(self._store, task) as (tx, found):
            return describe.ready(tx, found)

    def done(
        self,
        task: str,
        goal: str,
        result: Any = None,
        findings: Sequence[str | Mapping[str, Any]] = (),
        *,
        cycle: int | None = None,
    ) -> dict[str, Any]:
        """Report a goal done. Its check must pass. A repeat only adds new findings."""
        subject = Subject(goal, cycle=cycle)
        starter = Starter.this_process()
        return working.report_done(
            self._store, starter, task, subject, Output(result, drafts(findings))
        )

    def fail(self, task: str, goal: str, error: str, *, cycle: int | None = None) -> dict[str, Any]:
        """Report a failed attempt at a goal."""
        with catch_up.writing(self._store, task) as (tx, found):
            return describe.goal(found, claims.fail(tx, found, Subject(goal, cycle=cycle), error))

    # Prefect calls these two with `_sync=True`, or else their async twins.
    def read_path(self, path: str, **_: Any) -> bytes:  # type: ignore[override]
        with self._store.read() as tx:
            return results.read_record(tx, path)

    def write_path(self, path: str, content: bytes, **_: Any) -> None:  # type: ignore[override]
        with self._store.write() as tx:
            results.write_record(tx, path, content)

    async def aread_path(self, path: str) -> bytes:
        return await asyncio.to_thread(self.read_path, path)

    async def awrite_path(self, path: str, content: bytes) -> None:
        await asyncio.to_thread(self.write_path, path, content)
