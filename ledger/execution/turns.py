"""Taking turns in a working tree, first come first served. Only this module writes a `Turn`.

A goal keeps its turn through quick retries, so that no other meets its half-done work.
"""

from __future__ import annotations

from collections.abc import Mapping

from sqlalchemy import Select, delete, select

from long_term_task.ledger import processes
from long_term_task.ledger.db.models import Goal, Run, Task, Turn
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution.trees import Rules


def join(tx: Transaction, task: Task, goal: Goal, rules: Rules, env: Mapping[str, str]) -> None:
    """Work that a running goal started, and may be waiting for, has a part in that goal's turn."""
    if rules.tree is None or _own(tx, goal):
        return
    tx.execute(delete(Turn).where(Turn.task_id == task.id, Turn.run_id != task.run_id))
    others = in_tree(tx, rules.tree)
    starter = env.get("LTT_TASK_ID"), env.get("LTT_GOAL_ID")
    hosts = (
        turn.place
        for turn, other in others
        if other.status == "in_progress"
        and (other.key == task.parent_goal_key or (other.task_id, other.id) == starter)
    )
    within = max(hosts, key=len, default=[])
    last = max((n for turn, _ in others for n in turn.place), default=0)
    turn = Turn(goal_key=goal.key, task_id=task.id, run_id=task.run_id, since=tx.now)
    turn.tree, turn.is_exclusive, turn.place = rules.tree, rules.is_exclusive, [*within, last + 1]
    tx.add(turn)


def leave(tx: Transaction, run: Run, goal_key: int) -> None:
    tx.execute(delete(Turn).filter_by(goal_key=goal_key, run_id=run.id))


def ahead_of(tx: Transaction, goal: Goal) -> Goal | None:
    """The goal for which this one has to wait."""
    if (own := _own(tx, goal)) is None:
        return None
    for turn, other in in_tree(tx, own.tree):
        is_host = own.place[: len(turn.place)] == turn.place
        if turn.place < own.place and not is_host and (turn.is_exclusive or own.is_exclusive):
            return other
    return None


def waiting(tx: Transaction, task: Task) -> list[tuple[Turn, Goal, Goal]]:
    """The task's goals that wait, each with its turn and the goal ahead of it."""
    own = tx.execute(_held().where(Turn.task_id == task.id, Goal.status == "todo")).all()
    return [(turn, goal, ahead) for turn, goal, _ in own if (ahead := ahead_of(tx, goal))]


def in_tree(tx: Transaction, tree: str) -> list[tuple[Turn, Goal]]:
    """The turns of living runs, in order."""
    found = tx.execute(_held().where(Turn.tree == tree))
    alive = [(turn, goal) for turn, goal, run in found if not processes.is_dead(run.executor)]
    return sorted(alive, key=lambda pair: pair[0].place)


def _own(tx: Transaction, goal: Goal) -> Turn | None:
    found: Turn | None = tx.scalar(_held().where(Turn.goal_key == goal.key))
    return found


def _held() -> Select[Turn, Goal, Run]:
    return (
        select(Turn, Goal, Run)
        .join(Goal, Goal.key == Turn.goal_key)
        .join(Run, (Run.id == Turn.run_id) & Run.ended_at.is_(None))
    )
