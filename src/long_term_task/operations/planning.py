"""Changing a plan. A `goal` is an id or a unique title, and each function returns that goal."""

from __future__ import annotations

from typing import Any

from long_term_task.ledger.execution import approvals
from long_term_task.ledger.plans import edits, graph
from long_term_task.ledger.specs.spec import GoalSpec
from long_term_task.ledger.types import GoalView
from long_term_task.ledger.views import describe
from long_term_task.operations import trust
from long_term_task.operations.workspace import Workspace


def add(
    ws: Workspace, task_id: str, title: str, reason: str | None = None, **fields: Any
) -> GoalView:
    """`fields` are those of `edits.Change`. The MCP server offers none that is a command."""
    change = edits.Change(**fields)
    with ws.writing(task_id) as (tx, task):
        trust.allow_wording(ws, task)
        return describe.goal(task, edits.add(tx, task, GoalSpec(title), change, reason))


def edit(
    ws: Workspace, task_id: str, goal: str, reason: str | None = None, **fields: Any
) -> GoalView:
    change = edits.Change(**fields)
    with ws.writing(task_id) as (tx, task):
        found = graph.find(tx, task, goal)
        if (change.parent, change.needs, change.before, change.after) != (None,) * 4:
            trust.allow_reordering(ws, tx, task)
        if (change.title, change.acceptance) != (None, None):
            trust.allow_wording(ws, task, found)
        edits.edit(tx, task, found, change, reason)
        return describe.goal(task, found)


def drop(ws: Workspace, task_id: str, goal: str, reason: str | None = None) -> GoalView:
    with ws.writing(task_id) as (tx, task):
        trust.allow_reordering(ws, tx, task)
        edits.drop(tx, task, found := graph.find(tx, task, goal), reason)
        return describe.goal(task, found)


def reopen(ws: Workspace, task_id: str, goal: str, reason: str | None = None) -> GoalView:
    with ws.writing(task_id) as (tx, task):
        if edits.reopen(tx, task, found := graph.find(tx, task, goal), reason):
            trust.allow_feedback(ws, tx, task)
            approvals.start_rework(tx, task)
        return describe.goal(task, found)
