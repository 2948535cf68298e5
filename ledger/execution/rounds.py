"""Goals that take many sessions. A round ends when the agent answers with `continue`."""

from __future__ import annotations

from itertools import takewhile
from typing import TypedDict

from sqlalchemy import func, select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.event_types import GoalContinued
from long_term_task.ledger.execution import asking, attempts
from long_term_task.ledger.lifecycle import cycles

CONTINUED = "continue"
"""The `deferred_for` of a round's last attempt."""
_IDLE_ROUNDS = 3
_MOST_ROUNDS = 30
_IDLE = (
    "This goal's last {} sessions changed no file or finding. Go on? A no fails it.",
    "该目标已连续 {} 次会话没有改动文件，也没有新的发现。是否继续？回答“否”会使它失败。",
)
_MANY = (
    "This goal has had {} sessions, and is not done. Go on? A no fails it.",
    "该目标已进行 {} 次会话，仍未完成。是否继续？回答“否”会使它失败。",
)


class Round(TypedDict):
    """It is stored with its last attempt's session."""

    notes: str
    has_changes: bool
    asked: bool
    """The owner was asked whether to go on, so the counts start again."""


def end(tx: Transaction, task: Task, attempt: Attempt, notes: str, *, has_changes: bool) -> bool:
    """The goal is ready again at once, and has spent no retry. False if the owner is asked."""
    goal = tx.get_one(Goal, attempt.goal_key)
    this = Round(notes=notes, has_changes=has_changes, asked=False)
    rounds = [this, *of_goal(tx, task, goal)]
    counted = list(takewhile(lambda each: not each["asked"], rounds))
    idle = len(list(takewhile(lambda each: not each["has_changes"], counted)))
    this["asked"] = idle >= _IDLE_ROUNDS or len(counted) >= _MOST_ROUNDS
    attempt.session = {**(attempt.session or {}), "round": this}
    attempts.suspend(tx, task, attempt, CONTINUED)
    goal.last_error = None  # The notes say what still matters.
    if has_changes:
        cycles.current(tx, task).progress_at = tx.now
    data = GoalContinued(goal_id=goal.id, title=goal.title, round=len(rounds), notes=notes)
    events.emit(tx, task, goal_continued=data)
    if this["asked"]:
        texts, count = (_IDLE, idle) if idle >= _IDLE_ROUNDS else (_MANY, len(rounds))
        asking.put_yes_or_no(tx, task, goal, "rounds", [each.format(count) for each in texts])
    return not this["asked"]


def of_goal(tx: Transaction, task: Task, goal: Goal) -> list[Round]:
    """In this cycle and since it was last done, the latest first."""
    ended = select(Attempt.outcome, Attempt.session).where(
        (Attempt.deferred_for == CONTINUED) | (Attempt.outcome == "done")
    )
    own = ended.filter_by(task_id=task.id, goal_key=goal.key, cycle=task.cycle)
    rows = tx.execute(own.order_by(Attempt.id.desc())).all()
    return [row.session["round"] for row in takewhile(lambda row: row.outcome != "done", rows)]


def was_just_split(tx: Transaction, task: Task, goal: Goal) -> bool:
    """Whether its parts have been worked on since its last round."""
    latest = select(func.max(Attempt.id)).filter_by(task_id=task.id, cycle=task.cycle)
    parts = select(Goal.key).filter_by(task_id=task.id, parent_id=goal.id)
    own = tx.scalar(latest.filter_by(goal_key=goal.key, deferred_for=CONTINUED))
    return (tx.scalar(latest.where(Attempt.goal_key.in_(parts))) or 0) > (own or 0)
