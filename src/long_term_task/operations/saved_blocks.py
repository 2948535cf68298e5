"""What the blocks that ltt saves in Prefect need to know of their ledger, and to tell it."""

from pathlib import Path

from long_term_task.ledger import block_repairs, workdir
from long_term_task.ledger.db.store import Store
from long_term_task.starter import Starter


def has_ledger_file(named: str | None, starter: Starter) -> bool:
    return Store.exists(Path(workdir.locate(named, starter.cwd, starter.env)), {})


def record_repair(store: Store, block: str, fault: str) -> str:
    with store.write() as tx:
        return block_repairs.record(tx, block, fault)
