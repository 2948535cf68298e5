"""`on_failure: continue`: a final failure that ends only one item or goal.

Such a goal is stored as done, with `has_failed`, so that nothing waits for it. Views show it as
failed.
"""

from __future__ import annotations

import json

from sqlalchemy import ColumnElement, bindparam, func, select

from long_term_task.ledger.db.models import SETTLED, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import sources
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import FailureView, Tally
from long_term_task.text import shorten, without_traceback

_CAUSES_SHOWN, _CAUSE_CHARS = 10, 300
_FAILED = select(Goal).filter_by(has_failed=True, task_id=bindparam("task"))


def ended_by(tx: Transaction, task: Task, goal: Goal) -> list[Goal]:
    """The goal and those above it, up to the one that its failure ends. Empty if it fails the task.

    That is the nearest with an `on_failure`. By the task's default it is the item, or the goal.
    One of a batch's watched sources never stops the others unless its own key says so.
    """
    line = [goal]
    while line[-1].parent_id and (parent := graph.by_id(tx, task, line[-1].parent_id)):
        line.append(parent)
    ids = [each.id for each in line]
    for count, each in enumerate(line, start=1):
        if chosen := each.settings.get("on_failure"):
            return line[:count] if chosen == "continue" else []
    if task.spec.on_failure != "continue" and not (goal.item_id and sources.is_watched_fetch(goal)):
        return []
    if goal.item_id in ids:
        return line[: ids.index(goal.item_id) + 1]
    return [] if goal.kind == "approval" else [goal]  # A no must not let the plan go on.


def end(tx: Transaction, task: Task, ended: list[Goal]) -> None:
    """For `ended_by`'s goals. Their other steps are skipped; the caller has stopped any attempt."""
    for goal in ended:
        goal.has_failed, goal.last_error = True, ended[0].last_error
    goals = graph.all_goals(tx, task)
    left = [g for g in graph.with_descendants(ended[-1], goals) if g.status not in SETTLED]
    graph.set_statuses(left, "done")
    graph.link(tx, task, goals)


def of_cycle(tx: Transaction, task: Task, *only: ColumnElement[bool]) -> list[Goal]:
    """The items and goals that were ended, in plan order."""
    failed = list(tx.scalars(_FAILED.where(*only) if only else _FAILED, {"task": task.id}))
    ids = {goal.id for goal in failed}
    return sorted((g for g in failed if g.parent_id not in ids), key=lambda goal: goal.position)


def done_and_failed(tx: Transaction, task: Task) -> tuple[int, int]:
    """`current_step` also counts what failed, and the steps that were skipped for it."""
    if not (ended := of_cycle(tx, task)):
        return task.current_step, 0
    is_empty = Goal.result_json.is_(None)
    goals = select(Goal.id, Goal.parent_id, Goal.status, Goal.has_failed, is_empty)
    in_order = goals.filter_by(task_id=task.id).order_by(Goal.position)  # Parents come first.
    family, not_done = set[str](), 0
    for goal_id, parent_id, status, has_failed, has_no_result in tx.execute(in_order):
        if has_failed or parent_id in family:
            family.add(goal_id)
            not_done += status == "done" and bool(has_failed or has_no_result)
    return task.current_step - not_done, len(ended)


def count_in_words(tx: Transaction, task: Task, unit: str) -> str:
    """Such as `20/21 goals, 1 failed`, where `unit` is "goals"."""
    done, failed = done_and_failed(tx, task)
    return f"{done}/{task.total_steps} {unit}" + (f", {failed} failed" if failed else "")


def to_tell(tx: Transaction, task: Task) -> list[Goal]:
    """Without broken sources, which are told of once and not in each cycle."""
    failed = of_cycle(tx, task)
    broken = sources.passed_over(tx, task) if failed else set()
    return [goal for goal in failed if goal.id not in broken]


def seen_by(tx: Transaction, task: Task, goal: Goal) -> list[Goal]:
    """An item is not told of the failures in its own batch."""
    own = graph.batch_id(goal)
    return of_cycle(tx, task, *([~Goal.id.startswith(f"{own}.", autoescape=True)] if own else []))


def as_json(goal: Goal) -> FailureView:
    return {
        "goal_id": goal.id,
        "title": goal.title,
        "item": json.loads(goal.item_json or "null"),
        "error": goal.last_error or "",
    }


def short_tally(tx: Transaction, task: Task) -> Tally | None:
    """None if nothing failed. `done` counts items if one of those failed, and otherwise goals."""
    if not (failed := to_tell(tx, task)):
        return None
    done = select(func.count()).select_from(Goal).filter_by(task_id=task.id, status="done")
    done = done.where(Goal.has_failed.is_(None))
    if any(goal.item_id for goal in failed):
        done = done.where(Goal.item_id == Goal.id)
    else:
        done = done.where(Goal.result_json.is_not(None), Goal.item_id.is_(None))
    return {
        "done": tx.scalar(done) or 0,
        "failed": len(failed),
        "failures": [
            {
                **as_json(goal),
                "item": goal.item_json and goal.item_label,
                "error": shorten(without_traceback(goal.last_error or ""), _CAUSE_CHARS),
            }
            for goal in failed[:_CAUSES_SHOWN]
        ],
    }
