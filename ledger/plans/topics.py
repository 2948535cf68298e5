"""A task seen as a topic with TODO items, whose status is simply set."""

from __future__ import annotations

import os

from sqlalchemy import func, select
from sqlalchemy.orm import aliased

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, NotFoundError
from long_term_task.ledger.execution import attempts, claims
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.claims import Subject
from long_term_task.ledger.knowledge import findings
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import edits, graph
from long_term_task.text import shorten

STATUSES = ("todo", "in_progress", "done", "failed", "dropped")


def new_item_id() -> str:
    return os.urandom(4).hex()


def item_ids(tx: Transaction, task: Task) -> dict[str | None, str]:
    """Ids that are unique in the ledger. A goal's own serves, unless another task had it first."""
    other = aliased(Goal)
    first_key = select(func.min(other.key)).where(other.id == Goal.id).scalar_subquery()
    rows = tx.execute(select(Goal.id, Goal.key == first_key).filter_by(task_id=task.id))
    return {None: ""} | {name: name if first else f"{task.id}:{name}" for name, first in rows}


def find_item(tx: Transaction, item_id: str) -> tuple[Task, Goal]:
    task_id, _, goal_id = limits.require_text(item_id, "The item's id").rpartition(":")
    query = select(Goal).filter_by(id=goal_id).order_by(Goal.key).limit(1)
    if goal := tx.scalar(query.filter_by(task_id=task_id) if task_id else query):
        return tasks.find(tx, goal.task_id), goal
    raise NotFoundError(f"There is no item {item_id!r}. `get_tasks(topic)` lists a topic's items.")


def conclusion_of(goal: Goal, result: str) -> list[dict[str, str]]:
    """Keyed by its item, so that the item's next result corrects it."""
    text = shorten(result.strip(), limits.FINDING_CHARS)
    return [{"text": text, "key": f"goal:{goal.id}"}] if text else []


def set_status(tx: Transaction, task: Task, goal: Goal, status: str, output: Output) -> None:
    """Each call counts as one run. A parent's own status still follows from its children."""
    if status not in STATUSES:
        raise InvalidInputError(f"{status!r} is no status. Use one of: {', '.join(STATUSES)}.")
    run_count = goal.run_count + 1
    if goal.kind != "group" and status != goal.status:
        _move(tx, task, goal, status, output)
    elif status == "dropped" and goal.status != "dropped":
        edits.drop(tx, task, goal)
    else:
        findings.record(tx, task, output.findings, goal.id)
    if output.result:
        goal.result_json = attempts.encode_result(output.result)
    goal.run_count, goal.updated_at = run_count, tx.now
    if not graph.is_all_for_caller(tx, task):  # An approval may have been given for the old result.
        graph.relink(tx, task)


def _move(tx: Transaction, task: Task, goal: Goal, status: str, output: Output) -> None:
    kept = goal.result_json
    if goal.status == "in_progress":
        claims.find(tx, task, Subject(goal.id))  # Refused if ltt or an agent holds it.
    elif goal.status != "todo" and status != "dropped":
        edits.reopen(tx, task, goal)
    if status == "done":
        claims.require_kind(tx, task, goal, approving=False)
        claims.complete(tx, task, goal, output, carry_on=True)
    elif status == "dropped":
        edits.drop(tx, task, goal)
    elif status == "in_progress":
        attempts.begin(tx, task, goal)
    elif status == "failed":
        attempt = claims.attempt_at(tx, task, goal) or attempts.begin(tx, task, goal)
        attempts.fail(tx, task, attempt, output.result or "Marked as failed.", final=True)
    elif attempt_in_progress := claims.attempt_at(tx, task, goal):
        attempts.stop(tx, task, attempt_in_progress)
    goal.result_json = kept or goal.result_json


def next_items(tx: Transaction, task: Task) -> list[Goal]:
    return graph.ready(tx, task) + graph.with_status(tx, task, "in_progress")
