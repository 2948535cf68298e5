"""Tries at a goal. Every goal is finished here, whoever did the work."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sqlalchemy import bindparam, func, select

from long_term_task.backoff import backoff
from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import RUN_BY_LTT, SETTLED, Attempt, Finding, Goal, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import LeaseLostError
from long_term_task.ledger.event_types import (
    ChangeRefused,
    Failure,
    GoalDeferred,
    GoalRestarted,
    SubtaskFailed,
)
from long_term_task.ledger.execution import failures, history, novelty, runaway, skipping, sources
from long_term_task.ledger.knowledge import evidence, findings, revising
from long_term_task.ledger.knowledge.drafts import Draft, Revisions
from long_term_task.ledger.lifecycle import cycles, intent, task_tree
from long_term_task.ledger.plans import batches, graph, later, reconcile
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.spec import GoalSpec
from long_term_task.ledger.times import iso, parse_duration
from long_term_task.ledger.types import Confirmation, GoalStatus
from long_term_task.text import shorten

_LONGEST_BACKOFF_SECONDS = 3600
_BY_TOKEN = select(Attempt).filter_by(token=bindparam("token"))


@dataclass
class Output:
    """What a successful attempt produces."""

    result: Any = None
    findings: list[Draft] = field(default_factory=list)
    goals: list[GoalSpec] = field(default_factory=list)
    skip_rest: bool = False
    revisions: Revisions = field(default_factory=Revisions)
    is_prose: bool = field(default=False, compare=False)
    """An agent's answer with no JSON, whose lack of findings says nothing."""
    reading: Any = field(default=None, compare=False)
    """For a `fetch`: the `Reading` that the result is from."""
    wishes: later.Wishes = field(default_factory=later.Wishes)


def idempotency_key(task: Task, goal: Goal) -> str:
    return f"{task.id}-{task.cycle}-{goal.key}-{goal.revision}"


def begin(tx: Transaction, task: Task, goal: Goal, **holder: Any) -> Attempt:
    """Open an attempt. `holder` is its `run_id`, or else an `agent` and a `lease_until`."""
    cycles.record_work(tx, task)
    graph.set_status(tx, task, goal, "in_progress")
    if goal.attempts and holder.get("run_id"):
        _emit_restart(tx, task, goal)
    goal.attempts += 1
    goal.run_count += 1
    goal.retry_at = goal.deferred_for = None
    tx.add(attempt := _new(tx, task, goal, **holder))
    tx.log("attempt_begun", task=task.id, goal=goal.id, attempt=attempt.number, run=attempt.run_id)
    return attempt


def _emit_restart(tx: Transaction, task: Task, goal: Goal) -> None:
    earlier = select(Attempt).filter_by(task_id=task.id, goal_key=goal.key)
    last = tx.scalar(earlier.order_by(Attempt.id.desc()).limit(1))
    if last is None or last.outcome in (None, "deferred"):  # That goal asked to be run later.
        return
    reason = "reopened" if last.outcome == "done" else str(last.outcome)
    if reason == "stopped" and last.run_id:
        reason = tx.get_one(Run, last.run_id).outcome or reason
    restart: GoalRestarted = {
        "goal_id": goal.id,
        "title": goal.title,
        "attempt": goal.attempts + 1,
        "reason": reason,
    }
    events.emit(tx, task, goal_restarted=restart)


def open_attempts(tx: Transaction, task: Task) -> list[Attempt]:
    if not task.active_goals:
        return []
    return list(tx.scalars(select(Attempt).filter_by(task_id=task.id, outcome=None)))


def latest_runs(tx: Transaction, task: Task, goal: Goal | None) -> list[Attempt]:
    """The attempts that ltt made, at a goal's children too, in the last cycle that has any."""
    made = [Attempt.task_id == task.id, Attempt.run_id.is_not(None)]
    if goal:
        family = graph.with_descendants(goal, graph.all_goals(tx, task))
        made.append(Attempt.goal_key.in_([each.key for each in family]))
    cycle = select(func.max(Attempt.cycle)).where(*made).scalar_subquery()
    query = select(Attempt).where(*made, Attempt.cycle == cycle).order_by(Attempt.id)
    return list(tx.scalars(query))


def by_token(tx: Transaction, token: str) -> Attempt | None:
    return tx.scalar(_BY_TOKEN, {"token": limits.storable(token)})


def require_open(tx: Transaction, token: str) -> Attempt:
    """The open attempt with this fencing token. Raises `LeaseLostError` if it has ended."""
    attempt = by_token(tx, token)
    if attempt is None or attempt.outcome is not None:
        raise LeaseLostError(
            "That claim is unknown or has ended, and the goal may be someone else's by now. "
            "Nothing was recorded. Take a goal again with `ltt next TASK --claim`."
        )
    return attempt


def encode_result(result: Any) -> str:
    text = limits.require_json(result, "The result")
    limits.require_within(
        len(text.encode()),
        limits.RESULT_BYTES,
        "The result",
        "bytes (1 MiB)",
        "Save it in a file and give the path as the result.",
    )
    return text


def is_stored(goal: Goal, result: Any) -> bool:
    """Whether a repeated report gives the goal's result, which may be stored as a list."""
    forms = [json.loads(encode_result(result)), batches.list_in(result)]
    if isinstance(result, str):
        forms.append([line.strip() for line in result.splitlines() if line.strip()])
    return result is None or goal.result in forms


def complete(tx: Transaction, task: Task, attempt: Attempt, output: Output) -> list[Finding]:
    """Store the result, findings and new goals, and release what waited, all or nothing."""
    goal = tx.get_one(Goal, attempt.goal_key)
    has_changed = attempt.idempotency_key != idempotency_key(task, goal)
    if attempt.run_id and has_changed and goal.has_gate:  # Its gate is not the one that was passed.
        stop(tx, task, attempt)
        return []
    if output.skip_rest and (gated := skipping.gate_in_the_way(tx, task, goal)):
        refused = ChangeRefused(by=goal.id, action="skip", goal_id=gated.id, title=gated.title)
        events.emit(tx, task, change_refused=refused)
        output = replace(output, skip_rest=False)
    result_json = encode_result(_final_result(tx, task, goal, output))
    if output.goals and not output.skip_rest:
        add_goals(tx, task, goal, output.goals)
    later.apply(tx, task, goal, output.wishes)
    goal.confirmed_by = _confirmation(goal)
    goal.approved = graph.token_of(tx, task, goal) if goal.kind == "approval" else None
    recorded = findings.record(tx, task, output.findings, goal.id, by_agent=goal.kind == "agent")
    revising.apply(tx, task, output.revisions)
    if goal.spec.snapshot and (recorded or not (output.skip_rest or output.is_prose)):
        done = select(func.max(Attempt.ended_at)).filter_by(task_id=task.id, goal_key=goal.key)
        last_time = tx.scalar(done.filter_by(outcome="done")) or 0
        revising.retract_omitted(tx, task, goal.id, recorded, last_time)
    _record_duration(tx, task, goal, attempt)
    goal.handed_in = not output.skip_rest and goal.key in task_tree.awaited_by_goal(tx, task)
    _end(tx, task, attempt, "done", "todo" if goal.handed_in else "done")
    attempt.result_json = goal.result_json = result_json
    history.describe(tx, task, goal, attempt)
    if output.reading:
        evidence.keep(tx, task, sources.name_of(goal), output.reading, goal)
    goal.failures, goal.last_error = 0, None
    failed = graph.with_status(tx, task, "failed") if task.failed_goals else []
    task.retry_count, task.last_error = 0, failed[0].last_error if failed else None
    if not goal.handed_in:
        cycles.emit_goal_completed(tx, task, goal, attempt)
    nothing_new = novelty.is_nothing_new(tx, task, goal)
    skips = output.skip_rest or nothing_new
    freed = _skip_rest(tx, task, goal) if skips else _release(tx, task, goal)
    if not skips and (steps := novelty.needless_steps(tx, task, goal)):
        freed = _skip_rest(tx, task, goal, steps)
    if task.intent == "step" and not goal.handed_in:
        intent.withdraw(tx, task, "step_done")
    cycles.record_work(tx, task)
    cycles.record_progress(tx, task, nothing_new=nothing_new)
    if attempt.run_id is not None or goal.kind == "approval":
        cycles.announce(tx, task, freed)
    return recorded


def _confirmation(goal: Goal) -> Confirmation | None:
    """No goal is completed before its gates have been passed."""
    if goal.kind == "approval":
        return "person"
    return "check" if goal.spec.check else "verifier" if goal.spec.verify else None


def add_goals(
    tx: Transaction, task: Task, goal: Goal, given: list[GoalSpec], *, as_parts: bool = False
) -> list[Goal]:
    """They follow the goal. Its parts go under it instead, and are done as it would be."""
    new, is_agent = _not_yet_added(tx, task, goal, given), goal.kind == "agent"
    for entry in list(new) if is_agent else ():
        title = entry.title or entry.id or ""
        if runaway.is_repeat(graph.all_goals(tx, task), goal, title):
            new.remove(entry)
            refused: ChangeRefused = {
                "by": goal.id,
                "action": "repeat",
                "goal_id": None,
                "title": shorten(limits.storable(title), limits.TITLE_CHARS),
            }
            events.emit(tx, task, change_refused=refused)
    if not new:
        return []
    for part, _, _ in spec.walk(new) if as_parts else ():
        for key in later.PASSED_ON if not (part.goals or part.approval) else ():
            if key in goal.settings:
                setattr(part, key, goal.settings[key])
    parent_id, after = (goal.id, None) if as_parts else (goal.parent_id, goal)
    added = reconcile.insert(tx, task, new, origin="cycle", parent_id=parent_id, after=after)
    for each in added:
        each.added_by = goal.added_by or goal.id
    graph.relink(tx, task)
    events.emit(tx, task, plan_changed={"added": [each.id for each in added], "by": goal.id})
    if is_agent:
        runaway.count_added(tx, task, added)
    return added


def _not_yet_added(
    tx: Transaction, task: Task, goal: Goal, given: list[GoalSpec]
) -> list[GoalSpec]:
    """A goal that is redone gives again the goals that it added, which were reopened with it."""
    if not goal.revision:
        return list(given)
    reopened = select(Goal.title).filter_by(task_id=task.id, origin="cycle", status="todo")
    titles = set(tx.scalars(reopened.where(Goal.parent_id == goal.parent_id, Goal.revision > 0)))
    return [each for each in given if (each.title or each.id) not in titles]


def _final_result(tx: Transaction, task: Task, goal: Goal, output: Output) -> Any:
    result = output.result
    if not output.skip_rest and batches.fed_by(tx, task, goal):
        result = batches.as_list(goal, result)
    if goal.settings.get("only_new"):
        limits.require_json(result := batches.list_in(result), "The result")
        result = novelty.keep_new(tx, task, goal, result, output.reading)
    return result


def fail(
    tx: Transaction,
    task: Task,
    attempt: Attempt,
    error: str,
    outcome: Literal["failed", "lost"] = "failed",
    *,
    final: bool = False,
) -> None:
    """Spend a retry, or fail the goal for good. A rejected approval is never retried."""
    goal = tx.get_one(Goal, attempt.goal_key)
    settings = goal.spec
    goal.failures += 1
    task.retry_count += 1
    final = final or goal.failures > settings.retries or goal.kind == "approval"
    final = final or (outcome == "failed" and sources.is_broken(tx, task, goal))
    _end(tx, task, attempt, outcome, "failed" if final else "todo")
    failure = _store_error(task, goal, attempt, error)
    error = failure["error"]
    events.emit(tx, task, task_failed=failure)
    ended = failures.ended_by(tx, task, goal) if final else []
    if final and sources.is_watched_fetch(goal):
        sources.note_broken(tx, task, goal, ended[-1] if ended else None)
    if ended:
        _pass_over(tx, task, ended)
    elif final:
        if task.intent == "step" or not has_work_left(tx, task):
            intent.withdraw(tx, task, "failed")
        events.emit(tx, task, task_failed_final=failure)
        task.is_failing = True
        below: SubtaskFailed = {
            "subtask_id": task.id,
            "subtask_name": task.name,
            "title": goal.title,
            "error": error,
        }
        for above in task_tree.waiting_ancestors(tx, task):  # Only the top one has receivers.
            above.last_error = f"Subtask {task.id} failed: {error}"
            events.emit(tx, above, subtask_failed=below)
    elif outcome == "failed" and goal.kind in RUN_BY_LTT:
        first = parse_duration(settings.retry_delay)
        goal.retry_at = tx.now + backoff(first, goal.failures, max(first, _LONGEST_BACKOFF_SECONDS))


def has_work_left(tx: Transaction, task: Task) -> bool:
    """Whether ltt has a goal to go on with, now or later, in spite of a failed one."""
    waiting = graph.unblocked(task, kinds=RUN_BY_LTT).limit(1)
    return bool(task.active_goals or tx.scalar(waiting))


def _pass_over(tx: Transaction, task: Task, ended: list[Goal]) -> None:
    family = graph.with_descendants(ended[-1], graph.all_goals(tx, task)) if len(ended) > 1 else ()
    keys = {goal.key for goal in family}
    for attempt in open_attempts(tx, task):
        if attempt.goal_key in keys:
            stop(tx, task, attempt)
    failures.end(tx, task, ended)
    if nothing_new := novelty.is_nothing_new(tx, task, ended[0]):
        _skip_rest(tx, task, ended[0])
    task_tree.withdraw_unawaited(tx, task)
    if not task.failed_goals:
        task.retry_count, task.last_error = 0, None
    if task.intent == "step":
        intent.withdraw(tx, task, "step_done")
    cycles.record_progress(tx, task, nothing_new=nothing_new)


def send_back(tx: Transaction, task: Task, attempt: Attempt, error: str) -> None:
    """A no to an approval that is to be asked again, so it is no final failure."""
    goal = _end(tx, task, attempt, "failed", "failed")
    events.emit(tx, task, task_failed=_store_error(task, goal, attempt, error))


def _store_error(task: Task, goal: Goal, attempt: Attempt, error: str) -> Failure:
    error = shorten(limits.storable(error), limits.ERROR_CHARS)
    attempt.error = goal.last_error = task.last_error = error
    failure = Failure(error=error, goal_id=goal.id, title=goal.title, attempt=attempt.number)
    if goal.item_json:
        failure["item"] = goal.item_label
    return failure


def suspend(tx: Transaction, task: Task, attempt: Attempt, reason: str) -> Goal:
    """End the attempt of a goal that has to wait. No retry is spent."""
    attempt.deferred_for = reason
    return _end(tx, task, attempt, "deferred", "todo")


def defer(
    tx: Transaction, task: Task, attempt: Attempt, until: float, reason: str, detail: str = ""
) -> None:
    """End the attempt, and try the goal again at `until`. No retry is spent."""
    goal = suspend(tx, task, attempt, reason)
    attempt.error = shorten(limits.storable(detail), limits.ERROR_CHARS) or None
    if reason == "requested" and runaway.ask_if_put_off_too_often(tx, task, goal):
        attempt.deferred_for = "question"
        return
    postpone(tx, task, goal, until, reason, attempt.error)
    if (
        reason == "requested"
        and not goal.open_children
        and any(
            child.parent_goal_key == goal.key and (child.last_end or 0) > attempt.started_at
            for child in task_tree.of_this_cycle(tx, task)
        )
    ):
        goal.retry_at = None  # The subtasks that it deferred for have already finished.


def postpone(
    tx: Transaction, task: Task, goal: Goal, until: float, reason: str, detail: str | None = None
) -> None:
    # A time in the past must not make the executor spin.
    goal.retry_at, goal.deferred_for = (until := max(until, tx.now + 1)), reason
    deferred: GoalDeferred = {
        "goal_id": goal.id,
        "title": goal.title,
        "reason": reason,
        "until": iso(until),
        "detail": detail,
    }
    if until > tx.now + graph.LONG_WAIT_SECONDS:
        deferred["needs_owner"] = True
    events.emit(tx, task, goal_deferred=deferred)


def add_check(tx: Transaction, task: Task, goal: Goal) -> Attempt:
    """A row for what a command's verifier or judge uses, which is no attempt at the goal."""
    tx.add(row := _new(tx, task, goal, outcome="stopped", ended_at=tx.now))
    return row


def _new(tx: Transaction, task: Task, goal: Goal, **fields: Any) -> Attempt:
    return Attempt(
        token=os.urandom(8).hex(),
        task_id=task.id,
        goal_key=goal.key,
        goal_id=goal.id,
        goal_title=goal.title,
        cycle=task.cycle,
        number=goal.attempts,
        idempotency_key=idempotency_key(task, goal),
        started_at=tx.now,
        **fields,
    )


def stop(tx: Transaction, task: Task, attempt: Attempt) -> None:
    """Cancel the attempt. No retry is spent."""
    _end(tx, task, attempt, "stopped", "todo")


def reset_retries(tx: Transaction, task: Task, kinds: Sequence[str] = ()) -> None:
    """Give the goals that failed for good, or those of some kinds, their full number of retries."""
    for goal in graph.with_status(tx, task, "failed") if task.failed_goals else ():
        if goal.kind in kinds or not kinds:
            graph.set_status(tx, task, goal, "todo")
            goal.failures, goal.announced, task.retry_count = 0, False, 0


def _end(
    tx: Transaction,
    task: Task,
    attempt: Attempt,
    outcome: Literal["done", "failed", "lost", "deferred", "stopped"],
    status: GoalStatus,
) -> Goal:
    goal = tx.get_one(Goal, attempt.goal_key)
    attempt.outcome = outcome
    tx.log("attempt_ended", task=task.id, goal=goal.id, attempt=attempt.number, outcome=outcome)
    attempt.ended_at = task.last_end = tx.now
    graph.set_status(tx, task, goal, status)
    return goal


def _record_duration(tx: Transaction, task: Task, goal: Goal, attempt: Attempt) -> None:
    """Keep a moving average for the ETA. An unclaimed report took the time since the last one."""
    seconds = tx.now - attempt.started_at
    if attempt.run_id is None and attempt.lease_until is None:
        seconds = tx.now - (cycles.current(tx, task).progress_at or tx.now)
    if seconds > 0:
        goal.usual_seconds = ((goal.usual_seconds or seconds) + seconds) / 2


def _release(tx: Transaction, task: Task, finished: Goal) -> list[Goal]:
    if finished.blockers or finished.open_children:  # It has subtasks, or the plan has changed.
        graph.relink(tx, task)
        return graph.ready(tx, task, limit=100)
    freed = []
    for goal in graph.release(tx, task, finished):
        if goal.kind == "group":
            graph.set_status(tx, task, goal, "done")
            cycles.emit_goal_completed(tx, task, goal, None)
            freed += _release(tx, task, goal)
        else:
            freed.append(goal)
    return freed


def _skip_rest(
    tx: Transaction, task: Task, finished: Goal, only: Sequence[Goal] = ()
) -> list[Goal]:
    """Count the remaining goals as done, with no result, so that `previous` keeps the last one."""
    for attempt in open_attempts(tx, task):
        if not only or any(goal.key == attempt.goal_key for goal in only):
            stop(tx, task, attempt)
    goals = graph.all_goals(tx, task)
    skipped = [goal for goal in only or goals if goal.status not in SETTLED]
    graph.set_statuses(skipped, "done")
    for goal in skipped:
        goal.retry_at = None
    graph.link(tx, task, goals)
    task_tree.withdraw_unawaited(tx, task)
    if skipped:
        events.emit(tx, task, plan_changed={"skipped": [g.id for g in skipped], "by": finished.id})
    return []
