"""Noticing within seconds that someone has edited or switched a task's schedule in Prefect.

This is for a server that takes no `edit_notes`. Prefect sends no event for such an edit, and
reading hundreds of deployments is slow. But it deletes the schedule's upcoming runs, so one count
covers all the deployments that have some.
"""

from __future__ import annotations

from datetime import UTC, datetime

from prefect.client.orchestration import get_client
from sqlalchemy import select

from long_term_task.flows import queries, schedules, user_actions
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store

# So many cost little to read. Those that the count can't cover are read in turns of this size.
_FEW = 8


class EditWatch:
    def __init__(self, store: Store) -> None:
        self._store, self._turn = store, 0
        # Scheduled, but new or not due for months.
        self._without_runs: list[str] = []

    def edited(self) -> set[str]:
        """The ids of the deployments that a user has changed or deleted."""
        is_active = Task.next_slot_at.is_not(None) & Task.paused_by.is_(None)
        deployed = select(Task.deployment_id, is_active).where(Task.deployment_id != "")
        with self._store.read() as tx:
            known = {str(key): active for key, active in tx.execute(deployed.order_by(Task.id))}
        ids = set(known) if len(known) <= _FEW else self._suspects(known)
        found = queries.deployments(id={"any_": list(ids)}) if ids else []
        return ids - {
            str(each.id)
            for each in found
            if user_actions.pause_change(each) is None and not schedules.is_edited(each)
        }

    def _suspects(self, is_active: dict[str, bool]) -> set[str]:
        earlier = set(self._without_runs)
        active = [key for key in is_active if is_active[key]]
        lost = _without_runs([key for key in active if key not in earlier])
        still = _without_runs([key for key in active if key in earlier])
        self._without_runs, self._turn = lost + still, self._turn + 1
        others = [key for key in is_active if not is_active[key]]
        return {*lost, *self._in_turn(still), *self._in_turn(others)}

    def _in_turn(self, ids: list[str]) -> list[str]:
        return [ids[(self._turn * _FEW + n) % len(ids)] for n in range(_FEW)] if ids else []


def _without_runs(ids: list[str]) -> list[str]:
    """By halving, as a count doesn't say which."""
    if not ids:
        return []
    upcoming = {
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "next_scheduled_start_time": {"after_": datetime.now(UTC).isoformat()},
        "tags": {"all_": ["auto-scheduled"]},
    }
    asked = {"deployments": {"id": {"any_": ids}}, "flow_runs": upcoming}
    count = get_client(sync_client=True).request("POST", "/deployments/count", json=asked).json()
    if count == len(ids):
        return []
    if count == 0:
        return ids
    return _without_runs(ids[: len(ids) // 2]) + _without_runs(ids[len(ids) // 2 :])
