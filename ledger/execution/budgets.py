"""What attempts use, and the budget that pauses a task when its cycle has used too much."""

from __future__ import annotations

from collections.abc import Iterator

from sqlalchemy import ColumnElement, func, select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import Attempt, Cycle, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.event_types import BudgetReached
from long_term_task.ledger.execution import caps, spending
from long_term_task.ledger.execution.spending import MEASURES, Measure
from long_term_task.ledger.lifecycle import cycles, task_tree, tasks
from long_term_task.ledger.types import Usage


def of_cycle(tx: Transaction, task: Task) -> Usage:
    """With this cycle's subtasks, also those that have since been deleted."""
    below = subtasks_of_cycle(tx, task)
    in_cycle = (Attempt.task_id == task.id) & (Attempt.cycle == task.cycle)
    return _sum(tx, in_cycle | Attempt.task_id.in_(below) if below else in_cycle)


def subtasks_of_cycle(tx: Transaction, task: Task) -> list[str]:
    own = [child for child in task_tree.children(tx, task) if child.parent_cycle == task.cycle]
    return [task_id for child in own for task_id in with_descendants(tx, child)]


def in_total(tx: Transaction, task: Task) -> Usage:
    return _sum(tx, Attempt.task_id.in_(list(with_descendants(tx, task))))


def record(tx: Transaction, task: Task, attempt: Attempt, used: Usage) -> bool:
    """Store all that an attempt has used so far. False if its work must stop for a budget."""
    spending.record(tx, attempt, used)
    caps.announce(tx)
    may_go_on = True
    for owner, kind, spent, limit in limits(tx, task):
        if spent >= caps.WARNING_SHARE * limit and _is_news(cycles.current(tx, owner), kind, limit):
            events.emit(tx, owner, budget_warning={"kind": kind, "used": spent, "limit": limit})
        # The last run that the budget allows may finish.
        may_go_on &= kind == "runs" or spent < limit
    if attempt.run_id is None and attempt.outcome:  # A command's verifier or judge.
        report_overrun(tx, task)
    return may_go_on


def report_overrun(tx: Transaction, task: Task) -> None:
    """For a limit that was passed with no more work about to start, and so with no pause."""
    for owner, kind, spent, limit in limits(tx, task):
        is_at_rest = owner.is_complete or owner.run_id is None
        if (
            spent > limit
            and is_at_rest
            and _is_news(cycles.current(tx, owner), f"over_{kind}", limit)
        ):
            reached: BudgetReached = {"kind": kind, "used": spent, "limit": limit}
            reached["paused"] = False
            events.emit(tx, owner, budget_exceeded=reached)


def _is_news(cycle: Cycle, key: str, limit: float) -> bool:
    """True once in a cycle, and again if the limit is changed."""
    if (told := cycle.warned_limits or {}).get(key) == limit:
        return False
    cycle.warned_limits = {**told, key: limit}
    return True


def is_only_dollars(tx: Transaction, task: Task) -> bool:
    owners = (task, *task_tree.waiting_ancestors(tx, task))
    return {kind for owner in owners for kind in owner.settings.get("budget", ())} == {"usd"}


def left(tx: Transaction, task: Task, kind: Measure) -> float | None:
    """What the tightest budget above the task still allows, if any limits this."""
    rests = (limit - spent for _, each, spent, limit in limits(tx, task) if each == kind)
    return min(rests, default=None)


def has_room(tx: Transaction, task: Task) -> bool:
    return all(spent < limit for _, _, spent, limit in limits(tx, task))


def pause_if_spent(tx: Transaction, task: Task, *, needs_run: bool) -> bool:
    """Call before more work begins. `needs_run` if that would start an agent."""
    for owner, kind, spent, limit in limits(tx, task):
        if spent >= limit and (needs_run or kind != "runs"):
            if tasks.pause(tx, owner, by="budget"):
                reached: BudgetReached = {"kind": kind, "used": spent, "limit": limit}
                events.emit(tx, owner, budget_exceeded=reached)
                _is_news(cycles.current(tx, owner), f"over_{kind}", limit)
            if not task.paused_by:  # It was resumed by name while its parent stayed paused.
                tasks.pause(tx, task, by="parent")
            return True
    return False


def limits(tx: Transaction, task: Task) -> Iterator[tuple[Task, Measure, float, float]]:
    """Each limit on the task and on those above it, with whose it is and how much is spent."""
    for owner in (task, *task_tree.waiting_ancestors(tx, task)):
        if budget := owner.settings.get("budget"):
            used = of_cycle(tx, owner)
            yield from ((owner, k, used[k] or 0, budget[k]) for k in MEASURES if k in budget)


def with_descendants(tx: Transaction, task: Task) -> Iterator[str]:
    yield task.id
    for child in task_tree.children(tx, task):
        yield from with_descendants(tx, child)


def _sum(tx: Transaction, which: ColumnElement[bool]) -> Usage:
    sums = select(
        func.sum(Attempt.usd),
        func.sum(Attempt.tokens),
        func.sum(Attempt.agent_runs),
        func.sum(Attempt.cached_tokens),
    )
    usd, tokens, runs, cached = tx.execute(sums.where(which)).one()
    used: Usage = {
        "usd": None if usd is None else round(usd, 6),
        "tokens": None if tokens is None else int(tokens),
        "runs": int(runs or 0),
    }
    if cached:
        used["cached_tokens"] = int(cached)
    return used
