"""The ways in which an attempt that ltt made can end, and what each does to the ledger."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Literal

from long_term_task.ledger.db.models import Attempt, Finding, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import (
    agents,
    attempts,
    budgets,
    caps,
    outages,
    permissions,
    questions,
    rounds,
    runs,
)
from long_term_task.ledger.execution.agents import Setback
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.knowledge import findings, revising
from long_term_task.ledger.knowledge.drafts import Draft, Revisions
from long_term_task.ledger.plans import later
from long_term_task.ledger.specs.spec import GoalSpec
from long_term_task.ledger.times import iso, parse_moment

DEFAULT_RETRY_AFTER = "1m"


@dataclass(frozen=True)
class Failed:
    error: str
    is_final: bool = False
    """No retry could help, as when the agent is not logged in."""
    denied: dict[str, str] = field(default_factory=dict, compare=False)
    """If the agent gave up: the calls that it was denied, each under the rule that allows it."""


@dataclass
class Deferred:
    retry_after: str | float = DEFAULT_RETRY_AFTER
    findings: list[Draft] = field(default_factory=list)
    goals: list[GoalSpec] = field(default_factory=list)
    revisions: Revisions = field(default_factory=Revisions)
    ask: questions.Ask | None = None
    """It waits for the answer, and not for `retry_after`."""
    notes: str | None = None
    """It goes on at once, in a new session that is given these. `goals` are then its parts."""
    changed_files: bool = field(default=False, compare=False)
    wishes: later.Wishes = field(default_factory=later.Wishes)


@dataclass(frozen=True)
class Stopped:
    reason: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class SetBack:
    """The agent or the verifier could not go on, through no fault of the goal's."""

    reason: Setback
    detail: str
    reset_at: float | None = None
    unverified: Output | None = field(default=None, compare=False)
    """The work is finished, and only the verifier has yet to run."""


@dataclass(frozen=True)
class SourceDown:
    detail: str
    seconds: float | None
    """How long the server has asked to wait."""


@dataclass(frozen=True)
class OverBudget:
    unverified: Output | None = field(default=None, compare=False)


Verdict = Output | Failed | Deferred | Stopped | SetBack | SourceDown | OverBudget


@dataclass(frozen=True)
class Recorded:
    outcome: Literal["done", "retry", "failed", "deferred", "asked", "stopped"]
    """`retry` is a failure whose next attempt is due soon enough for the run to wait."""
    message: str | None = None


def record(
    tx: Transaction, task: Task, attempt: Attempt, ending: Verdict, zone: tzinfo | None
) -> Recorded:
    """End an open attempt. A `retry_after` that is a time of day is read in `zone`."""
    goal = tx.get_one(Goal, attempt.goal_key)
    if isinstance(ending, SetBack | OverBudget) and ending.unverified:
        agents.keep_unverified(attempt, ending.unverified)
    has_news = isinstance(ending, Deferred) and _record_findings(tx, task, goal, ending)
    if isinstance(ending, Deferred):
        later.apply(tx, task, goal, ending.wishes)
    match ending:
        case Output():
            attempts.complete(tx, task, attempt, ending)
            budgets.report_overrun(tx, task)
            if attempt.outcome != "done":
                return Recorded("stopped", "The goal changed meanwhile, so it is not done yet.")
            return Recorded("done")
        case Failed(error, True) if agents.wait_for_own(tx, task, attempt, error):
            return Recorded("deferred", error)
        case Failed(error, False, denied) if denied and permissions.ask(
            tx, task, attempt, denied, error
        ):
            return Recorded("asked", error)
        case Failed(error, is_final):
            attempts.fail(tx, task, attempt, error, final=is_final)
            is_retried = runs.is_worth_waiting_for(tx, goal) and runs.may_start_goals(task)
            return Recorded("retry" if is_retried else "failed", attempt.error)
        case Deferred(ask=questions.Ask() as asked):
            questions.ask(tx, task, attempt, asked)
            return Recorded("asked", asked.text)
        case Deferred(notes=str(notes)):
            parts = attempts.add_goals(tx, task, goal, ending.goals, as_parts=True)
            has_changes = has_news or ending.changed_files or bool(parts)
            goes_on = rounds.end(tx, task, attempt, notes, has_changes=has_changes)
            return Recorded("deferred" if goes_on else "asked", f"To be continued: {notes}")
        case Deferred(retry_after):
            until = parse_moment(retry_after, tx.now, zone)
            attempts.defer(tx, task, attempt, until, "requested")
            return Recorded("deferred", f"Not now; next try at {iso(until)}.")
        case SetBack(reason, detail, reset_at):
            agents.set_back(tx, task, attempt, reason, detail, reset_at)
            if attempt.outcome == "failed":
                return Recorded("failed", attempt.error)
            return Recorded("deferred", detail)
        case SourceDown(detail, seconds):
            outages.wait(tx, task, attempt, detail, seconds)
            return Recorded("failed" if attempt.outcome == "failed" else "deferred", attempt.error)
        case OverBudget():
            if caps.reached(tx):
                attempts.suspend(tx, task, attempt, caps.REASON)
                caps.hold_if_reached(tx, task, goal)
            else:
                attempts.defer(tx, task, attempt, tx.now, "budget")
            budgets.pause_if_spent(tx, task, needs_run=True)
            return Recorded("deferred", "The budget is spent.")
        case Stopped(reason):
            attempts.stop(tx, task, attempt)
            return Recorded("stopped", f"Stopped ({reason}).")


def _record_findings(tx: Transaction, task: Task, goal: Goal, ending: Deferred) -> bool:
    """Returns whether the conclusions have changed."""
    standing = findings.standing(task).with_only_columns(Finding.number)
    before = tx.scalars(standing).all()
    findings.record(tx, task, ending.findings, goal.id, by_agent=goal.kind == "agent")
    revising.apply(tx, task, ending.revisions)
    return tx.scalars(standing).all() != before
