"""The standing flows that look after a ledger."""

import prefect
from prefect.artifacts import create_markdown_artifact

from long_term_task.blocks.base import workspace_of
from long_term_task.flows import mirror, recovery
from long_term_task.flows.names import FLOW_NAME, load_ledger
from long_term_task.ledger.db.models import Task
from long_term_task.operations import managing, running


@prefect.flow(name=FLOW_NAME, flow_run_name="watchdog", persist_result=False)
def watchdog(ledger: str | None = None) -> list[str]:
    """Recover orphans, continue stalled tasks, and say where each task stands.

    Args:
        ledger: The name of the Ledger block. Default: the worker's own work directory.
    """
    workspace = workspace_of(block := load_ledger(ledger))

    def wake(stalled: list[Task]) -> list[str]:
        recovery.close_ended_runs(workspace.store)
        recovery.drop_surplus_runs(workspace.store)
        woken = recovery.wake(workspace.store, stalled)
        mirror.catch_up(block)
        return woken

    found = running.watchdog(workspace, wake)
    text = running.watchdog_text(workspace, found)
    create_markdown_artifact(text, f"ltt-watchdog-{workspace.store.id}", "The watchdog's report")
    return found["continued"]


@prefect.flow(name=FLOW_NAME, flow_run_name="prune", persist_result=False)
def prune(older_than: str = "7d", ledger: str | None = None) -> list[str]:
    """Soft-delete completed one-off tasks that hold no conclusions.

    Args:
        older_than: How long ago they must have been completed, such as 7d.
        ledger: The name of the Ledger block. Default: the worker's own work directory.
    """
    pruned = [task["id"] for task in managing.prune(workspace_of(load_ledger(ledger)), older_than)]
    prefect.get_run_logger().info("Deleted %d tasks: %s", len(pruned), ", ".join(pruned))
    return pruned
