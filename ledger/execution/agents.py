"""Which headless agent tries a goal next, in which session, and how long a limited one waits."""

from __future__ import annotations

import json
import shlex
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, TypedDict, cast

from sqlalchemy import select

from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import attempts, budgets
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs.spec import AGENT_PRESETS
from long_term_task.text import format_duration

Agent = str | list[str]
"""As a task file has it: a preset's name with any further arguments, or a whole command."""

Setback = Literal["usage_limit", "unavailable", "context_overflow", "verifier_failed"]
"""Why an attempt ended through no fault of the goal's."""

_AFTER_RESET_SECONDS = 60
_LONGEST_LIMIT_SECONDS = 8 * 86_400
# The first and the longest pause, where the agent doesn't say how long to wait.
_PAUSES = {"usage_limit": (300, 7200), "unavailable": (30, 1800), "verifier_failed": (60, 3600)}
# Both must be passed, so that a night's sleep between two tries doesn't fail the goal.
_GIVE_UP_SECONDS, _FEWEST_TRIES = 6 * 3600, 8
_MOST_OVERFLOWS = 3


class Session(TypedDict):
    """An attempt's conversation with an agent."""

    agent: str
    """Its `name_of`."""
    id: str | None
    """None if it can't be resumed."""
    notes: str
    """What it has done, in short, for a session that has to take over."""
    tokens: int
    """The client's own running count, for one that reports a total over resumed runs."""


@dataclass(frozen=True)
class Assignment:
    """What an attempt's agent and verifier are told."""

    agent: Agent | None
    """The goal's own or its fallback. None if no agent does the goal."""
    verifier: Agent | None
    resume: Session | None
    done_so_far: str
    """The notes of this goal's earlier sessions in this cycle."""
    was_taken_over: bool
    """Another agent has worked on the goal since the session to `resume`."""
    usd_left: float | None
    tokens_left: float | None


def name_of(agent: Agent) -> str:
    """Goals share a name, and so a usage limit, if they use one preset or one whole command."""
    words = shlex.split(agent) if isinstance(agent, str) else agent
    is_preset = isinstance(agent, str) and words[0].lower() in AGENT_PRESETS
    return words[0].lower() if is_preset else shlex.join(words)[:200]


def assign(tx: Transaction, task: Task, goal: Goal) -> Assignment:
    agent = _first_free(tx, _candidates(task, goal))
    verify = goal.spec.verify
    earlier = [cast(Session, each.session) for each in _tries(tx, task, goal) if each.session]
    own = next((each for each in earlier if agent and each["agent"] == name_of(agent)), None)
    notes = dict.fromkeys(each["notes"] for each in reversed(earlier) if each["notes"])
    return Assignment(
        agent,
        verify if isinstance(verify, str) else (agent or task.spec.agent) if verify else None,
        own if own and own["id"] else None,
        "\n".join(notes),
        own is not None and own is not earlier[0],
        budgets.left(tx, task, "usd"),
        budgets.left(tx, task, "tokens"),
    )


def defer_if_none_is_free(tx: Transaction, task: Task, goal: Goal) -> bool:
    """Have a goal wait, without an attempt, while neither its agent nor its fallback is free."""
    waits = [_wait_for(tx, each) for each in _candidates(task, goal)]
    if not waits or None in waits:
        return False
    until, reason = min(wait for wait in waits if wait)
    attempts.postpone(tx, task, goal, until, reason)
    return True


def set_back(
    tx: Transaction,
    task: Task,
    attempt: Attempt,
    reason: Setback,
    detail: str,
    reset_at: float | None,
) -> None:
    """End an attempt without spending a retry, unless it has ended this way for too long."""
    goal = tx.get_one(Goal, attempt.goal_key)
    before = [each for each in _tries(tx, task, goal) if each is not attempt]
    streak = list(takewhile(lambda each: each.outcome == "deferred", before))
    same = [each for each in streak if each.deferred_for == reason]
    if reason == "context_overflow":
        attempt.session = attempt.session and attempt.session | {"id": None}
        if len(same) >= _MOST_OVERFLOWS:
            attempts.fail(tx, task, attempt, f"{detail} Split the goal, or give it less to read.")
        else:
            attempts.defer(tx, task, attempt, tx.now, reason, detail)
        return
    lasted = tx.now - same[-1].started_at if same else 0
    if reason != "usage_limit" and len(same) >= _FEWEST_TRIES and lasted >= _GIVE_UP_SECONDS:
        error = f"{detail} It has been like this for {format_duration(lasted)}."
        attempts.fail(tx, task, attempt, error, final=True)
        return
    first, longest = _PAUSES[reason]
    until = tx.now + min(first * 2 ** min(len(same), 16), longest)
    if reset_at and tx.now < reset_at < tx.now + _LONGEST_LIMIT_SECONDS:
        until = reset_at + _AFTER_RESET_SECONDS
    if reason != "verifier_failed" and attempt.session:
        tx.set_setting(
            f"agent_wait.{attempt.session['agent']}", json.dumps([tx.now, until, reason])
        )
        ends = [(_wait_for(tx, each) or (tx.now,))[0] for each in _candidates(task, goal)]
        until = min(ends, default=until)
    attempts.defer(tx, task, attempt, until, reason, detail)


def try_at_once(tx: Transaction, task: Task) -> None:
    """A person has asked for the task, and may know that the limit or the outage is over."""
    for goal in tx.scalars(graph.unblocked(task).where(Goal.deferred_for.in_(_PAUSES))).all():
        goal.retry_at = goal.deferred_for = None
    for goal in graph.ready(tx, task, ("agent",), limit=task.spec.parallel):
        for agent in _candidates(task, goal):
            if _wait_for(tx, agent):
                tx.set_setting(f"agent_wait.{name_of(agent)}", "null")


def session_ids(tx: Transaction, task: Task) -> dict[str, str | None]:
    """Each goal's latest session in this cycle, by the goal's id."""
    made = select(Attempt.goal_id, Attempt.session).filter_by(task_id=task.id, cycle=task.cycle)
    rows = tx.execute(made.where(Attempt.agent_runs > 0).order_by(Attempt.id))
    return {goal_id: session["id"] for goal_id, session in rows if session}


def _candidates(task: Task, goal: Goal) -> list[Agent]:
    if goal.kind != "agent":
        return []
    named = (goal.spec.agent or task.spec.agent, goal.spec.fallback or task.spec.fallback)
    return [agent for agent in named if agent]


def _first_free(tx: Transaction, agents: list[Agent]) -> Agent | None:
    return min(agents, key=lambda agent: _wait_for(tx, agent) is not None, default=None)


def _wait_for(tx: Transaction, agent: Agent) -> tuple[float, str] | None:
    """Until when and why. A wait that began in the future comes from a wrong clock."""
    began, until, reason = json.loads(tx.setting(f"agent_wait.{name_of(agent)}") or "0") or (
        0,
        0,
        "",
    )
    return (until, reason) if began - _AFTER_RESET_SECONDS <= tx.now < until else None


def _tries(tx: Transaction, task: Task, goal: Goal) -> list[Attempt]:
    """This cycle's, the latest first."""
    made = select(Attempt).filter_by(task_id=task.id, goal_key=goal.key, cycle=task.cycle)
    return list(tx.scalars(made.order_by(Attempt.id.desc()).limit(100)))
