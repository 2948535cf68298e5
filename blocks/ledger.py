"""The Ledger block: tasks for users' own flows, and result storage for ltt's."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from prefect.filesystems import WritableFileSystem

from long_term_task.blocks.base import LedgerLocation
from long_term_task.ledger.types import FindingView, GoalView, TaskView
from long_term_task.operations import briefing, inspecting, records, working
from long_term_task.operations.workspace import Workspace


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

    def status(self, task: str) -> TaskView:
        """What `ltt status --json` gives. A `task` is an id or a name."""
        return inspecting.status(*self._find(task))

    def results(self, task: str, cycle: int | None = None) -> dict[str, Any]:
        """The results of one cycle by goal id; by default, of the current one."""
        return inspecting.cycle_results(*self._find(task), cycle)

    def conclusions(self, task: str) -> list[FindingView]:
        """The findings that still stand."""
        return briefing.conclusions(*self._find(task))

    def next(self, task: str) -> list[GoalView]:
        """The goals that are ready."""
        return working.next_goals(*self._find(task))

    def done(
        self,
        task: str,
        goal: str,
        result: Any = None,
        findings: Sequence[str | Mapping[str, Any]] = (),
        *,
        cycle: int | None = None,
    ) -> GoalView:
        """Report a goal done. Its check must pass. A repeat only adds new findings."""
        return working.done(*self._find(task), goal, result, findings, cycle=cycle)

    def fail(self, task: str, goal: str, error: str, *, cycle: int | None = None) -> GoalView:
        """Report a failed attempt at a goal."""
        return working.fail(*self._find(task), goal, error, cycle=cycle)

    # Prefect calls these two with `_sync=True`, or else their async twins.
    def read_path(self, path: str, **_: Any) -> bytes:  # type: ignore[override]
        return records.read(self._workspace, path)

    def write_path(self, path: str, content: bytes, **_: Any) -> None:  # type: ignore[override]
        records.write(self._workspace, path, content)

    async def aread_path(self, path: str) -> bytes:
        return await asyncio.to_thread(self.read_path, path)

    async def awrite_path(self, path: str, content: bytes) -> None:
        await asyncio.to_thread(self.write_path, path, content)

    def _find(self, task: str) -> tuple[Workspace, str]:
        return self._workspace, inspecting.find(self._workspace, task)
