"""Changing a plan. A `goal` is an id or a unique title, and each function returns that goal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import approvals
from long_term_task.ledger.execution.insiders import OverreachError
from long_term_task.ledger.knowledge import revising
from long_term_task.ledger.knowledge.findings import as_json
from long_term_task.ledger.plans import edits, graph
from long_term_task.ledger.plans.order import Order
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from long_term_task.ledger.types import GoalView
from long_term_task.ledger.views import describe
from long_term_task.operations import trust
from long_term_task.operations.masking import masked
from long_term_task.operations.workspace import Workspace


def add(
    ws: Workspace, task_id: str, title: str, reason: str | None = None, **fields: Any
) -> GoalView:
    """`fields` are those of `edits.Change`. The MCP server offers none that is a command."""
    title, reason, fields["acceptance"] = masked(ws, [title, reason, fields.get("acceptance")])
    change = edits.Change(**fields)
    with ws.writing(task_id) as (tx, task):
        trust.allow_wording(ws, task)
        _allow_spending(ws, tx, task, change)
        with _keeping_the_order(ws, tx, task):
            added = edits.add(tx, task, GoalSpec(title), change, reason, trust.insider(ws, tx))
        return _placed(tx, task, added)


def edit(
    ws: Workspace, task_id: str, goal: str, reason: str | None = None, **fields: Any
) -> GoalView:
    change = edits.Change(**fields)
    with ws.writing(task_id) as (tx, task):
        found = graph.find(tx, task, goal)
        trust.allow_change(ws, tx, "edit", task, found)
        _allow_spending(ws, tx, task, change)
        if is_moved := (change.parent, change.needs, change.before, change.after) != (None,) * 4:
            trust.allow_reordering(ws, tx, task)
        if (change.title, change.acceptance) != (None, None):
            trust.allow_wording(ws, task, found)
        with _keeping_the_order(ws, tx, task):
            edits.edit(tx, task, found, change, reason)
        return _placed(tx, task, found) if is_moved else describe.goal(task, found)


def drop(
    ws: Workspace,
    task_id: str,
    goal: str,
    reason: str | None = None,
    *,
    undo: bool = False,
    findings: bool = False,
) -> GoalView:
    """With `findings`, its conclusions from all cycles are withdrawn too."""

    def change(tx: Transaction, task: Task, found: Goal) -> GoalView:
        trust.allow_change(ws, tx, "drop", task, found)
        trust.allow_reordering(ws, tx, task)
        edits.drop(tx, task, found, reason, is_undone=undo)
        view = describe.goal(task, found)
        if findings:
            family = graph.with_descendants(found, graph.all_goals(tx, task))
            view["findings"] = [
                as_json(tx, each) for each in revising.retract_with(tx, task, family)
            ]
        return view

    return _change(ws, task_id, goal, change, undo=undo)


def reopen(
    ws: Workspace, task_id: str, goal: str, reason: str | None = None, *, undo: bool = False
) -> GoalView:
    def change(tx: Transaction, task: Task, found: Goal) -> GoalView:
        trust.allow_reopening(ws, tx, task, found)
        if edits.reopen(tx, task, found, reason):
            trust.require_owner(ws, tx, "reopen", task, found)
            trust.allow_feedback(ws, tx, task)
            approvals.start_rework(tx, task)
        return describe.goal(task, found)

    return _change(ws, task_id, goal, change, undo=undo)


def _change(
    ws: Workspace,
    task_id: str,
    goal: str,
    change: Callable[[Transaction, Task, Goal], GoalView],
    *,
    undo: bool,
) -> GoalView:
    if undo:
        from long_term_task.operations import undoing

        return undoing.undo(ws, task_id, goal, change)
    with ws.writing(task_id) as (tx, task):
        return change(tx, task, graph.find(tx, task, goal))


def _allow_spending(ws: Workspace, tx: Transaction, task: Task, change: edits.Change) -> None:
    """The task's own agent is the owner's choice, and `edits.add` counts the goals for it."""
    trust.allow_spending(ws, tx, TaskSpec(task.name, agent=change.agent), task)


@contextmanager
def _keeping_the_order(ws: Workspace, tx: Transaction, task: Task) -> Iterator[None]:
    """In a sequence, a new goal with `needs` of its own can cut the chain to an approval."""
    insider = trust.insider(ws, tx)
    before = Order(task, graph.all_goals(tx, task)) if insider or ws.user != "person" else None
    yield
    if before and not Order(task, graph.all_goals(tx, task)).keeps(before):
        if insider:
            raise OverreachError(insider, "reorder", task, None)
        trust.allow_reordering(ws, tx, task)


def _placed(tx: Transaction, task: Task, goal: Goal) -> GoalView:
    view = describe.goal(task, goal)
    if approval := approvals.bypassed_by(tx, task, goal):
        view["warning"] = (
            f"It is not covered by the approval {approval.id}, so what follows will use its work "
            f"unapproved. To put it before that: ltt goal edit {task.id} {goal.id} "
            f"--before {approval.id}"
        )
    return view
