"""Moving a ledger's data out and in."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import select

from long_term_task.ledger.db.models import BoardEntry
from long_term_task.ledger.transfer import ImportResult, dump, importing
from long_term_task.operations import followup
from long_term_task.operations.workspace import Workspace


def export(ws: Workspace, *, secrets: bool) -> Iterator[dict[str, Any]]:
    """One consistent snapshot, entry by entry."""
    with ws.store.read() as tx:
        for entry in dump.export(tx, secrets=secrets):
            yield entry
            if omitted := entry.get("omitted"):
                ws.starter.warn(
                    f"Left out of task {entry['row']['id']}: {', '.join(omitted)}. "
                    "--secrets includes them."
                )


def import_from(ws: Workspace, path: str) -> ImportResult:
    taken = importing.import_path(ws.store, Path(ws.path(path)), ws.timezone)
    with ws.store.read() as tx:
        with_boards = set(tx.scalars(select(BoardEntry.task_id))).intersection(taken.tasks)
    for task_id in with_boards:
        if not (ws.store.task_dir(task_id) / "whiteboard.json").exists():
            followup.write_board(ws.store, task_id)
    return taken
