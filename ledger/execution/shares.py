"""Dividing a budget among goals that run together, whose cost is known only when they end."""

from __future__ import annotations

import math
from typing import Literal

from sqlalchemy import select

from long_term_task.ledger import processes
from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import budgets
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import kinds, spec

_ATTEMPTS_CONSULTED = 100
_ROUNDING = 1e-6


def must_wait(tx: Transaction, task: Task, goal: Goal) -> bool:
    """Whether the goal could overspend together with those that are running."""
    for owner, kind, spent, limit in budgets.limits(tx, task):
        if kind == "runs" or _is_free(task, goal, kind):
            continue
        costs = _Costs(tx, owner, kind)
        if held := costs.held_beside(task, goal):
            expected = costs.expected(task, goal)
            if expected and expected + held > limit - spent + _ROUNDING:
                return True
    return False


def dollars_for(tx: Transaction, task: Task, goal: Goal) -> float | None:
    """The most that the goal may spend, which leaves a share for those that can start beside it."""
    shares = []
    for owner, kind, spent, limit in budgets.limits(tx, task):
        if kind != "usd":
            continue
        costs, left = _Costs(tx, owner, kind), limit - spent
        if (held := costs.held_beside(task, goal)) < left:
            left -= held
        expected = costs.expected(task, goal)
        fitting = (left + _ROUNDING) // expected if expected else math.inf
        shares.append(left / max(min(_about_to_start(tx, owner, task, goal), fitting), 1))
    return min(shares, default=None)


def _about_to_start(tx: Transaction, owner: Task, task: Task, goal: Goal) -> int:
    most = task.spec.parallel - task.active_goals + (goal.status == "in_progress")
    here = {goal, *graph.ready(tx, task, ("agent",), limit=task.spec.parallel)}
    elsewhere = sum(
        each is not task and not (each.active_goals or each.has_subtasks) and bool(each.intent)
        for each in task_tree.unfinished_descendants(tx, owner)
    )
    return min(len(here), most) + elsewhere


class _Costs:
    """Of one kind, in the task that has the budget and in its subtasks."""

    def __init__(self, tx: Transaction, owner: Task, kind: Literal["usd", "tokens"]) -> None:
        self._tx, self._kind = tx, kind
        family = [owner.id, *budgets.subtasks_of_cycle(tx, owner)]
        self._made = (
            select(Attempt, Task, Goal)
            .join(Task, Task.id == Attempt.task_id)
            .join(Goal, Goal.key == Attempt.goal_key)
            .where(Attempt.task_id.in_(family), Attempt.run_id.is_not(None))
        )
        self._by_worker: dict[str, float] | None = None

    def held_beside(self, task: Task, goal: Goal) -> float:
        """What the other running goals may yet spend."""
        # A goal that waits for its subtask must not hold that subtask up.
        above = (task, *task_tree.waiting_ancestors(self._tx, task))
        own = {goal.key, *(each.parent_goal_key for each in above)}
        held, running = 0.0, self._made.where(Attempt.outcome.is_(None))
        for attempt, its_task, its_goal in self._tx.execute(running).all():
            is_dead = attempt.process_group and processes.is_dead(attempt.process_group)
            if is_dead or its_goal.key in own or _is_free(its_task, its_goal, self._kind):
                continue
            most = self.expected(its_task, its_goal)
            if self._kind == "usd" and math.isfinite(most):
                most = max(most, (attempt.session or {}).get("usd_cap", 0))
            held += max(most - (getattr(attempt, self._kind) or 0), 0)
        return held

    def expected(self, task: Task, goal: Goal) -> float:
        """The most that its worker has cost, or else that any has. Infinite if that is unknown."""
        known = self._known()
        return known.get(_worker(task, goal), max(known.values(), default=0) or math.inf)

    def _known(self) -> dict[str, float]:
        """Only a finished goal shows what one costs. A failure may be cheap."""
        if self._by_worker is None:
            done = self._made.where(Attempt.outcome == "done").order_by(Attempt.id.desc())
            self._by_worker = {}
            for attempt, task, goal in self._tx.execute(done.limit(_ATTEMPTS_CONSULTED)):
                worker, cost = _worker(task, goal), getattr(attempt, self._kind) or 0
                self._by_worker[worker] = max(cost, self._by_worker.get(worker, 0))
        return self._by_worker


def _worker(task: Task, goal: Goal) -> str:
    inherited = task.settings.get("agent") or task.settings.get("handler")
    return str((goal.settings.get(goal.kind) or inherited, goal.settings_in_force.get("verify")))


def _is_free(task: Task, goal: Goal, kind: str) -> bool:
    """It spends none, or is stopped as soon as the limit is reached."""
    if kinds.KINDS[goal.kind].only_reads:
        return not goal.settings.get("verify")
    if goal.kind != "agent" or kind != "tokens":
        return False
    return spec.preset_of(goal.settings.get("agent") or task.settings["agent"]) in (
        "claude",
        "codex",
    )
