"""Whether a run may start a goal now: its budgets, its agent's limit, its turn, share, place."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from long_term_task.ledger.db.models import RUN_BY_LTT, Attempt, Goal, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import (
    agents,
    attempts,
    budgets,
    caps,
    diffs,
    places,
    runs,
    shares,
    sources,
    spending,
    trees,
    turns,
)
from long_term_task.ledger.plans import graph

Hold = Literal["turn", "share", "place"]
"""What the run is to wait for, before it claims the goal again."""


def is_startable(task: Task, goal: Goal, key: str) -> bool:
    """`key` is the idempotency key that the goal had when the run chose it."""
    return (
        runs.may_start_goals(task)
        and goal.kind in RUN_BY_LTT
        and graph.is_unblocked(goal)
        and attempts.idempotency_key(task, goal) == key
    )


def is_routine(goal: Goal) -> bool:
    """It is one of a batch's watched sources, with nothing to run but its fetch."""
    return bool(goal.item_id) and sources.is_watched_fetch(goal) and not goal.has_gate


def next_page(tx: Transaction, task: Task, done: Goal) -> Goal | None:
    """The goal that is next anyway, if it is routine, of the same batch, and not broken."""
    for goal in graph.ready(tx, task, RUN_BY_LTT, limit=1):
        if is_routine(goal) and graph.batch_id(goal) == graph.batch_id(done) and not goal.attempts:
            row = sources.find(tx, task, goal)
            return None if row and row.broken_since else goal
    return None


def claim(
    tx: Transaction, task: Task, goal: Goal, run: Run, rules: trees.Rules, env: Mapping[str, str]
) -> Attempt | Hold | None:
    """For a goal that `is_startable`. None if this paused the task or put the goal off."""
    is_agent = goal.kind == "agent"
    if budgets.pause_if_spent(tx, task, needs_run=is_agent or bool(goal.spec.verify)):
        return None
    if is_agent and caps.hold_if_reached(tx, task, goal):
        return None
    if agents.defer_if_none_is_free(tx, task, goal):
        return None
    line = turns.join(tx, task, goal, rules, env)  # First, or it would hold a place in vain.
    if turns.ahead_in(line, goal):
        return "turn"
    if shares.must_wait(tx, task, goal):
        return "share"
    if is_agent and run.is_unattended:
        if not places.has_room(tx, task, places.limit_in(env)):
            places.join_queue(tx, task)
            return "place"
        places.leave_queue(task)
    attempt = attempts.begin(tx, task, goal, run_id=run.id)
    if is_agent:  # Counted at once, so that a parallel goal's claim sees it.
        spending.record(tx, attempt, {"usd": None, "tokens": None, "runs": 1})
        caps.announce(tx)
    diffs.note_overlap(tx, line)
    return attempt


def must_wait(
    tx: Transaction, task: Task, goal: Goal, hold: Hold | None, env: Mapping[str, str]
) -> bool:
    """For what held the last claim up, or else for its retry's time. This only reads."""
    if hold == "turn":
        return turns.ahead_of(tx, goal) is not None
    if hold == "share":
        return shares.must_wait(tx, task, goal)
    if hold == "place" and task.queued_at:
        return not places.has_room(tx, task, places.limit_in(env))
    return (goal.retry_at or 0) > tx.now
