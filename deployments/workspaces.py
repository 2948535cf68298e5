"""Opening a workspace that can run flows, for the front ends."""

import os

from long_term_task.ledger.db.store import Store
from long_term_task.ledger.execution.runs import Outcome, RunRequest
from long_term_task.operations import workspace
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import Starter


def open_dir(
    named: str | os.PathLike[str] | None, starter: Starter, served: Workspace | None = None
) -> Workspace:
    """Its flows run in the service if that is `served`, and otherwise in a child process."""
    return workspace.open_dir(named, starter, _run_in_child, served)


def _run_in_child(store: Store, starter: Starter, request: RunRequest) -> Outcome:
    from long_term_task.deployments import child

    return child.run(store, starter, request)
