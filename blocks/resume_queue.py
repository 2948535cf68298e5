"""The ResumeQueue block."""

from __future__ import annotations

from long_term_task.blocks.base import LedgerLocation
from long_term_task.operations.resuming import QueueOperations


class ResumeQueue(LedgerLocation, QueueOperations):
    """A queue of interrupted work, each item with its next step and acceptance criteria.

    Attributes:
        work_dir: ltt's work directory.
        database_url: A PostgreSQL ledger. Without it, SQLite in the work directory.

    Example:
        Park some work, and take it up again:
        ```python
        from long_term_task.blocks import ResumeQueue

        queue = ResumeQueue.load("BLOCK_NAME")
        queue.add("Export the orders", "Pages 1 and 2 are done. Next: page 3.")
        print(queue.pop()["item"]["context"])
        ```
    """

    _block_type_name = "Long-Term Task Resume Queue"
    _block_type_slug = "ltt-resume-queue"
