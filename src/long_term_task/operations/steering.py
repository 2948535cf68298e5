"""Steering work while it runs."""

from __future__ import annotations

from long_term_task.ledger.event_types import OwnerTold
from long_term_task.ledger.execution import steering
from long_term_task.ledger.plans import graph
from long_term_task.operations import trust
from long_term_task.operations.workspace import Workspace


def tell(ws: Workspace, task_id: str, text: str, goal: str | None = None) -> OwnerTold:
    """Give the owner's instruction to the task's agents, or to one goal's and its parts'."""
    with ws.writing(task_id) as (tx, task):
        found = None if goal is None else graph.find(tx, task, goal)
        trust.allow_telling(ws, tx, task, found)
        return steering.tell(tx, task, found, text)
