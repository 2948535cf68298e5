"""Sending the digest, for whoever keeps the ledger's time: the service, or a watchdog."""

from __future__ import annotations

from long_term_task.ledger import digest
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.operations import branches
from long_term_task.operations.workspace import Workspace
from long_term_task.templates import waits


def send_if_due(ws: Workspace) -> None:
    """Until `digest.next_at`, this reads one row."""
    with ws.store.read() as tx:
        if (due := digest.next_at(tx)) is None or due > tx.now:
            return
    catch_up.catch_up_all(ws.store)
    branches.notice_merges(ws)
    with ws.store.write() as tx:
        digest.send_if_due(tx, waits.say)
