"""The open approvals and questions of all tasks: what only a person can decide."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, func, select

from long_term_task.ledger.db.models import Cycle, Goal, Question, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph


@dataclass(frozen=True)
class Decision:
    task: Task
    goal: Goal
    question: Question | None
    since: float

    @property
    def kind(self) -> Literal["approval", "question"]:
        return "question" if self.question else "approval"

    @property
    def key(self) -> str:
        """The same while it stays open, and another each time that an approval is asked again."""
        if self.question:
            return f"{self.task.id}-{self.question.id}"
        return f"{attempts.idempotency_key(self.task, self.goal)}-{self.goal.attempts}"


def open_decisions(tx: Transaction, *only: ColumnElement[bool]) -> list[Decision]:
    """Oldest first. A task that nobody has started has none."""
    is_ready = (Goal.kind == "approval") & (Goal.blockers == 0) & (Goal.open_children == 0)
    query = (
        select(Task, Goal, Question, Cycle.started_at, Cycle.opened_at)
        .select_from(Task)
        .filter_by(deleted_at=None)
        .where(Task.current_step < Task.total_steps, *only)
        .join(Goal, (Goal.task_id == Task.id) & (Goal.status == "todo"))
        .join(Cycle, (Cycle.task_id == Task.id) & (Cycle.number == Task.cycle))
        .outerjoin(Question, (Question.task_id == Task.id) & (Question.number == Goal.question))
        .where(is_ready | Goal.question.is_not(None))
    )
    found = []
    for task, goal, question, started_at, opened_at in tx.execute(query).all():
        if task.parent_id and not task_tree.waiting_parent(tx, task):
            continue  # Its parent has gone on without it.
        if question:
            found.append(Decision(task, goal, question, question.asked_at))
        elif goal.announced or started_at:
            found.append(Decision(task, goal, None, _ready_at(tx, goal) or opened_at))
    return sorted(found, key=lambda each: each.since)


def version_of(tx: Transaction, decision: Decision) -> str:
    """The key, and for an approval the work before it, which can be redone while it is open."""
    if decision.question:
        return decision.key
    return f"{decision.key}-{graph.token_of(tx, decision.task, decision.goal)}"


def find(tx: Transaction, task_id: str | None, version: str) -> Decision | None:
    """The open decision that has this version."""
    still_open = open_decisions(tx, Task.id == task_id)
    same = (each for each in still_open if version.startswith(each.key))
    return next((each for each in same if version_of(tx, each) == version), None)


def _ready_at(tx: Transaction, approval: Goal) -> float | None:
    """When the last goal before it was done."""
    needs = approval.settings.get("needs")
    earlier = Goal.position < approval.position if needs is None else Goal.id.in_(needs)
    done = select(func.max(Goal.updated_at)).filter_by(task_id=approval.task_id, status="done")
    return tx.scalar(done.where(earlier | (Goal.parent_id == approval.id)))
