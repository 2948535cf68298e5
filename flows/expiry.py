"""Deleting ltt's old flow runs from its own server. The ledger keeps their history.

Prefect's vacuum would also take a failed run that is still to be retried, and what users' own flows
have left.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from prefect.client.orchestration import get_client
from sqlalchemy import func, select

from long_term_task import log
from long_term_task.blocks.base import document_name
from long_term_task.flows.names import FLOW_NAME
from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Run, Task
from long_term_task.ledger.db.store import Store

_BATCH = 50  # The most that Prefect deletes at once.


def delete_old_runs(store: Store) -> bool:
    """One batch of those that have ended, except each task's last. Returns whether it found any."""
    with store.read() as tx:
        before = (datetime.fromtimestamp(tx.now, UTC) - timedelta(limits.FLOW_RUN_DAYS)).isoformat()
        live = select(Task.id).filter_by(deleted_at=None)
        last = select(func.max(Run.id)).where(Run.task_id.in_(live)).group_by(Run.task_id)
        kept = [key for key in tx.scalars(select(Run.flow_run_id).where(Run.id.in_(last))) if key]
    old = {
        "state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}},
        "end_time": {"before_": before},
        # Without a cancelled run whose slot is yet to come, Prefect would schedule that again.
        "expected_start_time": {"before_": before},
    }
    client, ledgers = get_client(sync_client=True), (None, document_name(store))
    while True:
        asked = {
            "flows": {"name": {"any_": [FLOW_NAME]}},
            "flow_runs": old | {"id": {"not_any_": kept}},
            "limit": _BATCH,
        }
        if not (found := client.request("POST", "/flow_runs/filter", json=asked).json()):
            return False
        if ours := [run["id"] for run in found if run["parameters"].get("ledger") in ledgers]:
            break
        kept += [run["id"] for run in found]
    # These first, as nothing would find them once their runs have gone.
    of_runs = {"artifacts": {"flow_run_id": {"any_": ours}}}
    while left := client.request("POST", "/artifacts/filter", json=of_runs).json():
        for artifact in left:
            client.delete_artifact(artifact["id"])
    # With the criteria again, as someone may just have pressed Retry.
    asked = {"flow_runs": old | {"id": {"any_": ours}}, "limit": _BATCH}
    path: Any = "/flow_runs/bulk_delete"
    deleted = client.request("POST", path, json=asked).json()["deleted"]
    log.action("flow_runs_expired", count=len(deleted))
    return bool(deleted)
