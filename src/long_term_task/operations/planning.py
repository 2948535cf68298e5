"""Changing a plan. A `goal` is an id or a unique title, and each function returns that goal."""

from __future__ import annotations

from collections.abc import Sequence

from long_term_task.ledger.plans import edits, graph
from long_term_task.ledger.specs.spec import GoalSpec
from long_term_task.ledger.types import GoalView
from long_term_task.ledger.views import describe
from long_term_task.operations import trust
from long_term_task.operations.workspace import Workspace


def add(
    ws: Workspace,
    task_id: str,
    title: str,
    parent: str | None = None,
    needs: Sequence[str] | None = None,
    acceptance: str | None = None,
    reason: str | None = None,
) -> GoalView:
    entry = GoalSpec(title, acceptance=acceptance or None)
    with ws.writing(task_id) as (tx, task):
        trust.allow_wording(ws, task)
        return describe.goal(task, edits.add(tx, task, entry, parent, needs, reason))


def edit(
    ws: Workspace,
    task_id: str,
    goal: str,
    title: str | None = None,
    parent: str | None = None,
    needs: Sequence[str] | None = None,
    acceptance: str | None = None,
    reason: str | None = None,
) -> GoalView:
    with ws.writing(task_id) as (tx, task):
        found = graph.find(tx, task, goal)
        if (parent, needs) != (None, None):
            trust.allow_reordering(ws, tx, task)
        if (title, acceptance) != (None, None):
            trust.allow_wording(ws, task, found)
        edits.edit(
            tx, task, found, title=title, parent=parent, needs=needs, acceptance=acceptance,
            reason=reason,
        )  # fmt: skip
        return describe.goal(task, found)


def drop(ws: Workspace, task_id: str, goal: str, reason: str | None = None) -> GoalView:
    with ws.writing(task_id) as (tx, task):
        trust.allow_reordering(ws, tx, task)
        edits.drop(tx, task, found := graph.find(tx, task, goal), reason)
        return describe.goal(task, found)


def reopen(ws: Workspace, task_id: str, goal: str, reason: str | None = None) -> GoalView:
    with ws.writing(task_id) as (tx, task):
        edits.reopen(tx, task, found := graph.find(tx, task, goal), reason)
        return describe.goal(task, found)
