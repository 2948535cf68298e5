"""Prefect's persisted results, which the Ledger block keeps in the ledger."""

from long_term_task.ledger.db.models import Record
from long_term_task.ledger.errors import NotFoundError
from long_term_task.operations.workspace import Workspace


def read(ws: Workspace, path: str) -> bytes:
    with ws.store.read() as tx:
        if record := tx.get(Record, path):
            return record.content
    raise NotFoundError(f"No result is stored under {path!r}. Use the key from the task run.")


def write(ws: Workspace, path: str, content: bytes) -> None:
    with ws.store.write() as tx:
        tx.merge(Record(path=path, content=content))
