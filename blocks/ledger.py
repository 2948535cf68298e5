"""The Ledger block: tasks for users' own flows, and result storage for ltt's."""

from __future__ import annotations

import asyncio
from typing import Any

from prefect.filesystems import WritableFileSystem

from long_term_task.blocks.base import LedgerLocation
from long_term_task.ledger import results, tasks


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

    def results(self, task: str) -> dict[str, Any]:
        """The results of a task's current cycle, by goal id."""
        with self._store.read() as tx:
            found = tasks.find(tx, task)
            return results.of_cycle(tx, found, found.cycle)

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
