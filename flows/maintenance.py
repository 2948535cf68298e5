"""The standing flows that look after a ledger."""

import prefect
from prefect.artifacts import create_markdown_artifact

from long_term_task.flows import mirror, recovery
from long_term_task.flows.names import FLOW_NAME, load_ledger
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.times import parse_duration
from long_term_task.ledger.views import watchdog as receipt
from long_term_task.templates import report

_DELIVERY_SECONDS = 60


@prefect.flow(name=FLOW_NAME, flow_run_name="watchdog", persist_result=False)
def watchdog(ledger: str | None = None) -> list[str]:
    """Recover orphans, continue stalled tasks, and say where each task stands.

    Args:
        ledger: The name of the Ledger block. Default: the worker's own work directory.
    """
    block = load_ledger(ledger)
    store = block._store
    catch_up.catch_up_all(store)
    recovery.mark_crashed(store)
    recovery.drop_surplus_runs(store)
    with store.read() as tx:
        stalled = runs.stalled(tx)
    continued = [task.id for task in stalled if recovery.wake(store, task)]
    mirror.catch_up(block)
    block._courier.stand_in()
    block._courier.finish(_DELIVERY_SECONDS)
    with store.read() as tx:
        text = report.receipt(store, receipt.build(tx, continued))
    create_markdown_artifact(text, key=f"ltt-watchdog-{store.id}")
    return continued


@prefect.flow(name=FLOW_NAME, flow_run_name="prune", persist_result=False)
def prune(older_than: str = "7d", ledger: str | None = None) -> list[str]:
    """Soft-delete completed one-off tasks that hold no conclusions.

    Args:
        older_than: How long ago they must have been completed, such as 7d.
        ledger: The name of the Ledger block. Default: the worker's own work directory.
    """
    with load_ledger(ledger)._store.write() as tx:
        pruned = [task.id for task in tasks.prune(tx, parse_duration(older_than))]
    prefect.get_run_logger().info("Deleted %d tasks: %s", len(pruned), ", ".join(pruned))
    return pruned
