"""Taking turns in a working tree, first come first served. Only this module writes a `Turn`.

A goal keeps its turn through quick retries, so that no other meets its half-done work.
"""

from __future__ import annotations

from collections.abc import Mapping

from sqlalchemy import bindparam, delete, select

from long_term_task.ledger import processes
from long_term_task.ledger.db.models import Goal, Run, Task, Turn
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution.trees import Rules

Line = list[tuple[Turn, Goal]]
"""The turns of living runs in one tree, in order."""

_HELD = (
    select(Turn, Goal, Run)
    .join(Goal, Goal.key == Turn.goal_key)
    .join(Run, (Run.id == Turn.run_id) & Run.ended_at.is_(None))
)
_IN_TREE = _HELD.where(Turn.tree == bindparam("tree"))
_OF_GOAL = _HELD.where(Turn.goal_key == bindparam("goal"))
_DROP_OLD = delete(Turn).where(Turn.task_id == bindparam("task"), Turn.run_id != bindparam("run"))
_LEAVE = delete(Turn).filter_by(goal_key=bindparam("goal"), run_id=bindparam("run"))


def join(tx: Transaction, task: Task, goal: Goal, rules: Rules, env: Mapping[str, str]) -> Line:
    """Work that a running goal started, and may be waiting for, has a part in that goal's turn."""
    if rules.tree is None:
        return []
    if own := tx.scalar(_OF_GOAL, {"goal": goal.key}):
        return in_tree(tx, own.tree)
    tx.connection().execute(_DROP_OLD, {"task": task.id, "run": task.run_id})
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
    return sorted([*others, (turn, goal)], key=_place)


def leave(tx: Transaction, run: Run, goal_key: int) -> None:
    tx.connection().execute(_LEAVE, {"goal": goal_key, "run": run.id})


def ahead_of(tx: Transaction, goal: Goal) -> Goal | None:
    """The goal for which this one has to wait."""
    own = tx.scalar(_OF_GOAL, {"goal": goal.key})
    return ahead_in(in_tree(tx, own.tree), goal) if own else None


def ahead_in(line: Line, goal: Goal) -> Goal | None:
    if (own := next((turn for turn, each in line if each is goal), None)) is None:
        return None
    for turn, other in line:
        is_host = own.place[: len(turn.place)] == turn.place
        if turn.place < own.place and not is_host and (turn.is_exclusive or own.is_exclusive):
            return other
    return None


def waiting(tx: Transaction, task: Task) -> list[tuple[Turn, Goal, Goal]]:
    """The task's goals that wait, each with its turn and the goal ahead of it."""
    own = tx.execute(_HELD.where(Turn.task_id == task.id, Goal.status == "todo")).all()
    return [(turn, goal, ahead) for turn, goal, _ in own if (ahead := ahead_of(tx, goal))]


def in_tree(tx: Transaction, tree: str) -> Line:
    found = tx.execute(_IN_TREE, {"tree": tree})
    alive = [(turn, goal) for turn, goal, run in found if not processes.is_dead(run.executor)]
    return sorted(alive, key=_place)


def _place(pair: tuple[Turn, Goal]) -> list[int]:
    return pair[0].place
