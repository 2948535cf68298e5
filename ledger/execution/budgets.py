"""What attempts use, and the budget that pauses a task when its cycle has used too much."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from sqlalchemy import ColumnElement, func, select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import Attempt, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.event_types import BudgetReached
from long_term_task.ledger.lifecycle import cycles, task_tree, tasks
from long_term_task.ledger.types import Usage

_Kind = Literal["usd", "tokens", "runs"]
_KINDS: tuple[_Kind, ...] = ("usd", "tokens", "runs")
_WARNING_SHARE = 0.8


def of_cycle(tx: Transaction, task: Task) -> Usage:
    """With this cycle's subtasks, also those that have since been deleted."""
    own = [child for child in task_tree.children(tx, task) if child.parent_cycle == task.cycle]
    below = [task_id for child in own for task_id in _with_descendants(tx, child)]
    in_cycle = (Attempt.task_id == task.id) & (Attempt.cycle == task.cycle)
    return _sum(tx, in_cycle | Attempt.task_id.in_(below) if below else in_cycle)


def in_total(tx: Transaction, task: Task) -> Usage:
    return _sum(tx, Attempt.task_id.in_(list(_with_descendants(tx, task))))


def record(tx: Transaction, task: Task, attempt: Attempt, used: Usage) -> bool:
    """Store all that an attempt has used so far. False if its work must stop for a budget."""
    attempt.usd, attempt.tokens, attempt.agent_runs = used["usd"], used["tokens"], used["runs"]
    may_go_on = True
    for owner, kind, spent, limit in _limits(tx, task):
        cycle = cycles.current(tx, owner)
        if spent >= _WARNING_SHARE * limit and (cycle.warned_limits or {}).get(kind) != limit:
            cycle.warned_limits = {**(cycle.warned_limits or {}), kind: limit}
            events.emit(tx, owner, budget_warning={"kind": kind, "used": spent, "limit": limit})
        # The last run that the budget allows may finish.
        may_go_on &= kind == "runs" or spent < limit
    return may_go_on


def left(tx: Transaction, task: Task, kind: _Kind) -> float | None:
    """What the tightest budget above the task still allows, if any limits this."""
    rests = (limit - spent for _, each, spent, limit in _limits(tx, task) if each == kind)
    return min(rests, default=None)


def has_room(tx: Transaction, task: Task) -> bool:
    return all(spent < limit for _, _, spent, limit in _limits(tx, task))


def pause_if_spent(tx: Transaction, task: Task, *, needs_run: bool) -> bool:
    """Call before more work begins. `needs_run` if that would start an agent."""
    for owner, kind, spent, limit in _limits(tx, task):
        if spent >= limit and (needs_run or kind != "runs"):
            if tasks.pause(tx, owner, by="budget"):
                reached: BudgetReached = {"kind": kind, "used": spent, "limit": limit}
                events.emit(tx, owner, budget_exceeded=reached)
            if not task.paused_by:  # It was resumed by name while its parent stayed paused.
                tasks.pause(tx, task, by="parent")
            return True
    return False


def _limits(tx: Transaction, task: Task) -> Iterator[tuple[Task, _Kind, float, float]]:
    """Each limit on the task and on those above it, with whose it is and how much is spent."""
    for owner in (task, *task_tree.waiting_ancestors(tx, task)):
        if budget := owner.settings.get("budget"):
            used = of_cycle(tx, owner)
            yield from ((owner, k, used[k] or 0, budget[k]) for k in _KINDS if k in budget)


def _with_descendants(tx: Transaction, task: Task) -> Iterator[str]:
    yield task.id
    for child in task_tree.children(tx, task):
        yield from _with_descendants(tx, child)


def _sum(tx: Transaction, which: ColumnElement[bool]) -> Usage:
    sums = select(func.sum(Attempt.usd), func.sum(Attempt.tokens), func.sum(Attempt.agent_runs))
    usd, tokens, runs = tx.execute(sums.where(which)).one()
    return {
        "usd": None if usd is None else round(usd, 6),
        "tokens": None if tokens is None else int(tokens),
        "runs": int(runs or 0),
    }
