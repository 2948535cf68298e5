"""What ltt's things are called in Prefect."""

import re

import prefect

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import document_name, saved_block, workspace_of
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import LongTermTaskError, PrefectError
from long_term_task.operations import workspace
from long_term_task.starter import Starter

FLOW_NAME = "long-term-task"
WORK_POOL = "ltt"
CONTINUATION_TAG = "ltt-continuation"
STANDING_TAG = "ltt-standing"
FORM_TAG = "ltt-needs-you"
# The ledger's setting that holds the id of the `advance` deployment.
ADVANCE_DEPLOYMENT = "advance_deployment"


def plain_name(text: str) -> str:
    """Flow and deployment names refuse some characters, and others break look-up by name."""
    return re.sub(r"[^\w.]+", "-", text)[:60].strip("-.") or "task"


def artifact_key(kind: str, task_id: str) -> str:
    return f"ltt-{kind}-{re.sub('[^a-z0-9]', '-', task_id.lower())}"


def load_ledger(block_name: str | None) -> Ledger:
    """The ledger that a flow's `ledger` parameter names."""
    if not block_name:
        return saved_block(Ledger, workspace_of(Ledger()).store)
    try:
        block: Ledger = Ledger.load(block_name, _sync=True)  # type: ignore[call-arg, assignment]
        workspace_of(block)
    except (ValueError, LongTermTaskError) as error:
        if (own := _workers_own_store()) and document_name(own) == block_name:
            prefect.get_run_logger().warning("Restoring the block %s.", block_name)
            return saved_block(Ledger, own, is_expected=True)
        if isinstance(error, LongTermTaskError):
            raise
        raise PrefectError(
            f"There is no Ledger block {block_name}. If it was ltt's own, `ltt doctor` restores it."
        ) from None
    return block


def _workers_own_store() -> Store | None:
    exists = workspace.exists(None, Starter.this_process())
    return workspace_of(Ledger()).store if exists else None
