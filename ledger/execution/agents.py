"""Which headless agent tries a goal next, in which session, and how long a limited one waits."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import takewhile
from typing import Literal, TypedDict, cast

from sqlalchemy import select

from long_term_task.backoff import backoff
from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import attempts, budgets, permissions, rounds, shares, steering
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.knowledge.judging.agent import JudgeError
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.spec import GoalSpec, agent_name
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
    """Its `agent_name`."""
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
    """The last steps of this goal's earlier sessions in this round."""
    was_taken_over: bool
    """Another agent has worked on the goal since the session to `resume`."""
    usd_left: float | None
    tokens_left: float | None
    unverified: Output | None
    """The last attempt's output, if the work is finished and only awaits its verifier."""
    needs_dollars: bool = False
    """The only budget is in dollars."""
    gave_no_dollars: Agent | None = None
    """`agent`, if it finished its last goal without saying what that cost."""
    granted: Sequence[str] = ()
    """The permission rules to which the owner has said yes."""
    checks: Sequence[str] = ()
    """The goal's and its parents'. ltt runs them anyway, so the agent may too."""
    was_edited: bool = False
    """The goal is not what the last session was given."""

    def is_unpriced(self, agent: Agent) -> bool:
        is_silent = agent == self.gave_no_dollars or spec.never_reports_dollars(agent)
        return self.needs_dollars and is_silent


def assign(tx: Transaction, task: Task, goal: Goal) -> Assignment:
    agent = _first_free(tx, _candidates(task, goal))
    verify = goal.spec.verify
    tries = _tries(tx, task, goal) if agent or verify else []
    in_round = takewhile(lambda each: each.deferred_for != rounds.CONTINUED, tries)
    with_session = [each for each in in_round if each.session]
    earlier = [cast(Session, each.session) for each in with_session]
    own = next((each for each in earlier if agent and each["agent"] == agent_name(agent)), None)
    notes = dict.fromkeys(each["notes"] for each in reversed(earlier) if each["notes"])
    needs_dollars = budgets.is_only_dollars(tx, task)
    may_run_one = task.spec.judge == "agent" or agent or verify
    return Assignment(
        agent,
        verify if isinstance(verify, str) else (agent or task.spec.agent) if verify else None,
        own if own and own["id"] else None,
        "\n".join(notes),
        own is not None and own is not earlier[0],
        shares.dollars_for(tx, task, goal) if may_run_one else None,
        budgets.left(tx, task, "tokens"),
        _unverified(tx, task, goal, tries),
        needs_dollars,
        agent if agent and needs_dollars and _gave_no_dollars(tx, task, agent) else None,
        permissions.granted(tx, task) if agent else (),
        _checks(tx, goal) if agent else (),
        bool(earlier) and with_session[0].idempotency_key != attempts.idempotency_key(task, goal),
    )


def _checks(tx: Transaction, goal: Goal) -> list[str]:
    own = (each for each in steering.lineage(tx, goal) if each.task_id == goal.task_id)
    return [check for each in own if (check := each.spec.check)]


def _gave_no_dollars(tx: Transaction, task: Task, agent: Agent) -> bool:
    """The refusal that follows is its last attempt then, so one that was mended gets its turn."""
    ended = select(Attempt).filter_by(task_id=task.id).where(Attempt.outcome.is_not(None))
    latest = tx.scalars(ended.order_by(Attempt.id.desc()).limit(100))
    last = next((each for each in latest if _agent_of(each) == agent_name(agent)), None)
    return last is not None and last.outcome == "done" and last.usd is None


def hold_share(attempt: Attempt, assignment: Assignment) -> None:
    """Claude Code may spend all of its cap, so goals that start later must not count on that."""
    agent, cap = assignment.agent, assignment.usd_left
    if agent and cap and spec.preset_of(agent) == "claude" and not assignment.unverified:
        fresh: Session = {"agent": agent_name(agent), "id": None, "notes": "", "tokens": 0}
        attempt.session = {**(assignment.resume or fresh), "usd_cap": cap}


def keep_unverified(attempt: Attempt, output: Output) -> None:
    """For an attempt that is being deferred, so that the next doesn't do the work again."""
    attempts.encode_result(output.result)
    attempt.result_json = limits.storable(json.dumps(asdict(output), ensure_ascii=False))


def _unverified(tx: Transaction, task: Task, goal: Goal, tries: list[Attempt]) -> Output | None:
    last = next((each for each in tries if each.outcome not in (None, "stopped")), None)
    if not (last and last.outcome == "deferred" and last.result_json):
        return None
    if last.idempotency_key != attempts.idempotency_key(task, goal):  # The goal has been edited.
        return None
    told = steering.instructions(tx, task, goal) if goal.kind == "agent" else []
    if any(each.at > last.started_at for each in told):  # The agent has yet to hear it.
        return None
    from pydantic import TypeAdapter

    return TypeAdapter(Output).validate_python(json.loads(last.result_json))


def wait_for_own(tx: Transaction, task: Task, attempt: Attempt, error: str) -> bool:
    """If it was the fallback that can't work at all, the goal waits for its own agent."""
    own = next(iter(_candidates(task, tx.get_one(Goal, attempt.goal_key))), None)
    if not own or _agent_of(attempt) in (None, agent_name(own)):
        return False
    until, reason = _wait_for(tx, own) or (tx.now, "unavailable")
    attempts.defer(tx, task, attempt, until, reason, f"The fallback can't work: {error}")
    return True


def judge_for(
    tx: Transaction, task: Task, env: Mapping[str, str], goal: GoalSpec | None = None
) -> Agent:
    """The agent that is to judge findings now. Raises `JudgeError` if there is none."""
    if task.paused_by == "import":
        raise JudgeError(f"The task was imported. If you trust it, run `ltt resume {task.id}`.")
    agent = judge_in(env, task.spec.agent or (goal.agent if goal else None))
    if _wait_for(tx, agent):
        raise JudgeError(f"{agent_name(agent)} is limited or down.")
    if spec.never_reports_dollars(agent) and budgets.is_only_dollars(tx, task):
        raise JudgeError(spec.unpriced(agent_name(agent)))
    return agent


def judge_in(env: Mapping[str, str], default: Agent | None = None) -> Agent:
    if not (agent := env.get("LTT_JUDGE_AGENT", "").strip() or default):
        raise JudgeError("Give the task an `agent`, or set LTT_JUDGE_AGENT.")
    try:
        spec.check_agent(agent, ())
    except InvalidInputError as error:
        raise JudgeError(f"LTT_JUDGE_AGENT: {error}") from None
    return agent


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
    # A setback of the other agent's, or of the verifier's, doesn't end this one's series.
    before = (
        each
        for each in _tries(tx, task, goal)
        if each is not attempt
        and not (
            each.deferred_for in _PAUSES
            and each.deferred_for != reason
            and _agent_of(each) != _agent_of(attempt)
        )
    )
    same = list(takewhile(lambda each: each.deferred_for == reason, before))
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
    until = tx.now + backoff(first, len(same) + 1, longest)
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
    is_held_up = Goal.deferred_for.in_([*_PAUSES, "source_down"])
    for goal in tx.scalars(graph.unblocked(task).where(is_held_up)).all():
        goal.retry_at = goal.deferred_for = None
    waiting = select(Goal).filter_by(task_id=task.id, kind="agent", status="todo")
    named = {str(each): each for goal in tx.scalars(waiting) for each in _candidates(task, goal)}
    for agent in named.values():
        if _wait_for(tx, agent):
            tx.set_setting(f"agent_wait.{agent_name(agent)}", "null")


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


def _agent_of(attempt: Attempt) -> str | None:
    return attempt.session["agent"] if attempt.session else None


def _first_free(tx: Transaction, agents: list[Agent]) -> Agent | None:
    return min(agents, key=lambda agent: _wait_for(tx, agent) is not None, default=None)


def _wait_for(tx: Transaction, agent: Agent) -> tuple[float, str] | None:
    """Until when and why. A wait that began in the future comes from a wrong clock."""
    began, until, reason = json.loads(tx.setting(f"agent_wait.{agent_name(agent)}") or "0") or (
        0,
        0,
        "",
    )
    return (until, reason) if began - _AFTER_RESET_SECONDS <= tx.now < until else None


def _tries(tx: Transaction, task: Task, goal: Goal) -> list[Attempt]:
    """This cycle's, the latest first."""
    made = select(Attempt).filter_by(task_id=task.id, goal_key=goal.key, cycle=task.cycle)
    return list(tx.scalars(made.order_by(Attempt.id.desc()).limit(100)))
