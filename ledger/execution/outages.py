"""A source that is down or busy: how long ltt waits for it, and when it fetches afresh."""

from __future__ import annotations

from itertools import takewhile

from sqlalchemy import select

from long_term_task.backoff import backoff
from long_term_task.ledger.db.models import Attempt, Goal, Source, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import attempts, failures, sources
from long_term_task.ledger.plans import graph, reconcile
from long_term_task.ledger.plans.order import Order
from long_term_task.text import format_duration

REASON = "source_down"
_FIRST_SECONDS, _LONGEST_SECONDS = 60, 1800
_LONGEST_ASKED_SECONDS = 7 * 86_400
# The time and the tries must both be passed, so that a night's sleep between two doesn't fail it.
_GIVE_UP_SECONDS, _FEWEST_TRIES = 6 * 3600, 8
_HOLD_UP_OTHERS_SECONDS = 900


def wait(tx: Transaction, task: Task, attempt: Attempt, detail: str, seconds: float | None) -> None:
    """End the attempt without spending a retry, unless the source has been down for too long."""
    goal = tx.get_one(Goal, attempt.goal_key)
    earlier = select(Attempt).filter_by(task_id=task.id, goal_key=goal.key, cycle=task.cycle)
    ended = tx.scalars(earlier.where(Attempt.outcome != "stopped").order_by(Attempt.id.desc()))
    series = list(takewhile(lambda each: each.deferred_for == REASON, ended.all()))
    lasted = tx.now - series[-1].started_at if series else 0
    # A server that names a time is asked again then, and ever later if it keeps refusing.
    pause = backoff(_FIRST_SECONDS if seconds is None else 1, len(series) + 1, _LONGEST_SECONDS)
    pause = max(pause, min(seconds or 0, _LONGEST_ASKED_SECONDS))
    is_hopeless = len(series) >= _FEWEST_TRIES and lasted >= _GIVE_UP_SECONDS
    if is_hopeless or _should_go_on_without(tx, task, goal, lasted + pause):
        since = f" It has been like this for {format_duration(lasted)}." if lasted else ""
        attempts.fail(tx, task, attempt, detail + since, final=True)
    else:
        attempts.defer(tx, task, attempt, tx.now + pause, REASON, detail)


def _should_go_on_without(tx: Transaction, task: Task, goal: Goal, seconds: float) -> bool:
    """One source must not hold up the others. If none answers, it is the network that is down."""
    if not (sources.is_watched_fetch(goal) and failures.ended_by(tx, task, goal)):
        return False
    read = select(Source.key).filter_by(task_id=task.id, cycle=task.cycle, broken_since=None)
    is_overdue = seconds > _HOLD_UP_OTHERS_SECONDS and tx.scalar(read.limit(1)) is not None
    return is_overdue or sources.is_broken(tx, task, goal)


def fetch_again(tx: Transaction, task: Task) -> None:
    """For a slot that resumes a failed cycle, in which a source may have given a login page.

    Not where finished work rests on what was fetched, apart from the items of its own batch.
    """
    goals = graph.all_goals(tx, task)
    order = Order(task, goals)
    fed = {g.id: g.settings["for_each"] for g in goals if g.kind == "batch"}

    def rests_on(goal: Goal, source: Goal) -> bool:
        is_own_item = fed.get(graph.batch_id(goal)) == source.id
        is_work = goal.kind not in ("fetch", "group", "batch")
        return goal.status == "done" and is_work and not is_own_item

    stale = []
    for source in (goal for goal in goals if goal.kind == "fetch" and goal.result_json):
        later = order.following(source)
        if any(g.status == "failed" for g in later) and not any(rests_on(g, source) for g in later):
            stale.append(source)
    for source in stale:
        reconcile.forget_report(tx, task, source)
        tx.log("source_outdated", task=task.id, goal=source.id)
    if stale:
        graph.link(tx, task, goals)
