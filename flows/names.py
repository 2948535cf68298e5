"""What ltt's things are called in Prefect."""

import re

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import saved_block, workspace_of

FLOW_NAME = "long-term-task"
WORK_POOL = "ltt"
CONTINUATION_TAG = "ltt-continuation"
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
    block: Ledger = Ledger.load(block_name, _sync=True)  # type: ignore[call-arg, assignment]
    return block
