"""Spending that achieves nothing ends by itself, also with no budget."""

from __future__ import annotations

from bisect import bisect
from typing import Literal

from sqlalchemy import func, select

from long_term_task.ledger.db.models import Attempt, Cycle, Event, Goal, Question, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import asking
from long_term_task.ledger.lifecycle import slots, task_tree
from long_term_task.ledger.plans import graph

FAILED_SLOTS = 3
_ADDED_GOALS = 20
_DEFERRALS = 30
_HAS_SPENT = (Attempt.agent_runs > 0) | (Attempt.usd > 0) | (Attempt.tokens > 0)
_QUESTIONS = {
    "added_goals": (
        "Agents have added {} goals to this cycle. Go on with the rest? A no drops them.",
        "智能体已为本轮添加 {} 个目标。是否继续执行其余的？回答“否”会放弃它们。",
    ),
    "deferrals": (
        "This goal has put itself off {} times in a row, each at a cost. Go on? A no fails it.",
        "该目标已连续推迟 {} 次，每次都有花费。是否继续？回答“否”会使它失败。",
    ),
}


def is_repeat(goals: list[Goal], adder: Goal | None, title: str) -> bool:
    """What other items of a batch, or other goals, have added is other work."""
    root, item = (adder.added_by or adder.id, adder.item_id) if adder else (None, None)
    related = (g for g in goals if g.item_id in (None, item) and g.added_by in (None, root))
    return asking.plain(title) in {asking.plain(goal.title) for goal in related}


def count_added(tx: Transaction, task: Task, added: list[Goal]) -> None:
    """For an agent's new goals. Those beyond the limit wait for the owner, behind one question."""
    cycle = tx.get_one(Cycle, (task.id, task.cycle))
    room = max(_ADDED_GOALS - (cycle.added_goals or 0), 0)
    cycle.added_goals = (cycle.added_goals or 0) + len(added)
    if not (extra := [goal for goal in added[room:] if goal.kind != "group"]):
        return
    tx.flush()
    asked = (tx.get_one(Question, (task.id, goal.question)) for goal in graph.asking(tx, task))
    if question := next((each for each in asked if each.about == "added_goals"), None):
        first = tx.get_one(Goal, question.goal_key)
    else:
        _ask(tx, task, first := extra.pop(0), "added_goals", cycle.added_goals)
    for goal in extra:
        goal.comes_after = first.id
    graph.relink(tx, task)


def take_room(tx: Transaction, task: Task, goals: int) -> bool:
    """For work that can't be held behind a question. False once the limit is reached."""
    cycle = tx.get_one(Cycle, (task.id, task.cycle))
    has_room = (cycle.added_goals or 0) < _ADDED_GOALS
    cycle.added_goals = (cycle.added_goals or 0) + goals
    return has_room


def ask_if_put_off_too_often(tx: Transaction, task: Task, goal: Goal) -> bool:
    """Only paid tries count, and only those since the owner last agreed to go on."""
    tries = select(Attempt.deferred_for).filter_by(task_id=task.id, goal_key=goal.key)
    tries = tries.where(Attempt.cycle == task.cycle, _HAS_SPENT)
    tries = tries.where(Attempt.deferred_for.in_(("requested", "question")))
    latest = tx.scalars(tries.order_by(Attempt.id.desc()).limit(_DEFERRALS)).all()
    if is_too_often := list(latest) == ["requested"] * _DEFERRALS:
        _ask(tx, task, goal, "deferrals", _DEFERRALS)
    return is_too_often


def may_go_on(tx: Transaction, task: Task, question: Question) -> bool:
    """For a question of ltt's own that has just been answered."""
    if (is_yes := asking.is_yes(question)) is None:
        raise InvalidInputError(
            f"Question {question.id} takes {' or '.join(question.options)}. To say more, use "
            f"`ltt tell {task.id} TEXT` first."
        )
    if is_yes and question.about == "added_goals":
        tx.get_one(Cycle, (task.id, task.cycle)).added_goals = 0
    return is_yes


def has_failed_too_often(tx: Transaction, task: Task) -> bool:
    """In each of the last slots, paid work has failed and none has succeeded."""
    starts = slots.last_run(tx, task, FAILED_SLOTS) if task.next_slot_at else []
    if len(starts) < FAILED_SLOTS:
        return False
    ids = [task.id, *task_tree.active_since(tx, task, starts[0])]
    paid = select(Attempt.started_at, Attempt.outcome).where(Attempt.task_id.in_(ids), _HAS_SPENT)
    ended = tx.execute(paid.where(Attempt.started_at >= starts[0])).all()
    failed_in = {bisect(starts, at) for at, outcome in ended if outcome in ("failed", "lost")}
    if len(failed_in) < FAILED_SLOTS or any(outcome in ("done", None) for _, outcome in ended):
        return False
    resumed = select(func.max(Event.at)).filter_by(task_id=task.id, name="task_resumed")
    return (tx.scalar(resumed) or 0) < starts[0]


def _ask(
    tx: Transaction, task: Task, goal: Goal, about: Literal["added_goals", "deferrals"], count: int
) -> None:
    texts = [each.format(count) for each in _QUESTIONS[about]]
    asking.put_yes_or_no(tx, task, goal, about, texts)
