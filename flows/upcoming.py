"""Naming scheduled runs after their tasks. Prefect's scheduler gives each a random name.

ltt's own server names them as it makes them, so there this seldom finds any.
"""

from contextlib import suppress
from typing import Any

import httpx
from prefect.client.orchestration import get_client
from sqlalchemy import select

from long_term_task.flows import queries
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store

_MOST_AT_ONCE = 100


def name_runs(store: Store) -> bool:
    """Returns whether it left some for next time."""
    with store.read() as tx:
        scheduled = select(Task.deployment_id, Task.name).where(Task.next_slot_at.is_not(None))
        names = {key: name for key, name in tx.execute(scheduled).all() if key}
    if not names:
        return False
    client = get_client(sync_client=True)
    own: dict[str, Any] = {
        "deployment_id": {"any_": list(names)},
        "tags": {"all_": ["auto-scheduled"]},
    }

    def count(**more: object) -> object:
        wanted = own | {"state": {"type": {"any_": ["SCHEDULED"]}}} | more
        return client.request("POST", "/flow_runs/count", json={"flow_runs": wanted}).json()

    # Prefect has no filter for "any other name", and two counts cost less than reading the runs.
    if count() == count(name={"any_": list(names.values())}):
        return False
    soonest_first = reversed(queries.due_runs(queries.ANY_TIME, "SCHEDULED", **own))
    unnamed = [run for run in soonest_first if run.name != names[str(run.deployment_id)]]
    for run in unnamed[:_MOST_AT_ONCE]:
        with suppress(httpx.HTTPStatusError):  # A change to the deployment has deleted it.
            client.set_flow_run_name(run.id, names[str(run.deployment_id)])
    return len(unnamed) > _MOST_AT_ONCE
