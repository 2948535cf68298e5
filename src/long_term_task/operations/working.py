"""Doing a goal oneself: finding or claiming it, reporting on it, and the whiteboard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import (
    CheckFailedError,
    InvalidInputError,
    PausedError,
    RefusedError,
)
from long_term_task.ledger.execution import (
    attempts,
    board,
    budgets,
    caps,
    claims,
    endings,
    questions,
)
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.claims import Subject
from long_term_task.ledger.knowledge import drafts, findings
from long_term_task.ledger.plans import graph
from long_term_task.ledger.times import iso, parse_duration
from long_term_task.ledger.types import GoalView, QuestionView, Whiteboard
from long_term_task.ledger.views import describe
from long_term_task.operations import briefing, followup, trust
from long_term_task.operations.masking import masked
from long_term_task.operations.recording import AttemptRecorder
from long_term_task.operations.workspace import Workspace


def next_goals(
    ws: Workspace,
    task_id: str,
    claim: bool = False,
    agent: str | None = None,
    lease: str = "30m",
    renew: str | None = None,
) -> list[GoalView]:
    """The goals that are ready. `claim` takes one under a lease, and `renew` extends a claim."""
    if not claim and renew is None:
        with ws.reading(task_id) as (tx, task):
            return describe.ready(tx, task)
    if not (seconds := parse_duration(lease)):
        raise InvalidInputError("The lease is zero. Give a duration such as 30m.")
    agent = limits.require_title(agent, "The agent's name") if agent else None
    with ws.writing(task_id) as (tx, task):
        attempt = (
            claims.renew(tx, task, renew, seconds)
            if renew is not None
            else claims.claim(tx, task, agent, seconds)
        )
        return [describe.claim(tx, task, attempt)] if attempt else []


def done(
    ws: Workspace,
    task_id: str,
    goal: str | None = None,
    result: Any = None,
    found: object = (),
    claim: str | None = None,
    cycle: int | None = None,
    *,
    carry_on: bool = True,
) -> GoalView:
    """Report a goal done, with the findings `found`. With `carry_on`, ltt does what follows."""
    result, found = masked(ws, [result, found])
    output = Output(result, drafts.parse(found))
    return _complete(ws, task_id, Subject(goal, claim, cycle), output, carry_on=carry_on)


def approve(
    ws: Workspace,
    task_id: str,
    goal: str,
    cycle: int | None = None,
    note: str | None = None,
    seen: str | None = None,
) -> GoalView:
    """The note is the approval's result."""
    subject = Subject(goal, cycle=cycle, seen=seen)
    return _complete(ws, task_id, subject, Output(note or None), approving=True)


def ask(
    ws: Workspace,
    task_id: str,
    goal: str,
    text: str,
    options: Sequence[str] = (),
    claim: str | None = None,
) -> QuestionView:
    """The goal waits until a person answers."""
    asked = questions.parse(masked(ws, {"question": text, "options": options}))
    with ws.writing(task_id) as (tx, task):
        return questions.as_json(tx, claims.ask(tx, task, Subject(goal, claim), asked))


def answer(ws: Workspace, task_id: str, question_id: str, text: str) -> QuestionView:
    with ws.writing(task_id) as (tx, task):
        question, goal = questions.find_open(tx, task, question_id)
        trust.require_owner(ws, tx, "answer", task, goal)
        trust.allow_answer(ws, goal)
        questions.answer(tx, task, question, text)
        return questions.as_json(tx, question)


def fail(
    ws: Workspace,
    task_id: str,
    goal: str | None,
    error: str,
    claim: str | None = None,
    cycle: int | None = None,
    redo: str | None = None,
    seen: str | None = None,
) -> GoalView:
    error = masked(ws, error)
    with ws.writing(task_id) as (tx, task):
        failed = _reported(ws, tx, task, Subject(goal, claim, cycle, seen), is_done=False)
        claims.fail(tx, task, failed, error, redo)
        if failed.kind == "approval" and failed.status == "todo":
            trust.allow_feedback(ws, tx, task)
        return describe.goal(task, failed)


def whiteboard(ws: Workspace, task_id: str, agent: str | None, data: Any) -> Whiteboard:
    """With `agent`, that one's entry is first replaced."""
    if (agent is None) != (data is None):
        raise InvalidInputError("To write to the whiteboard, give both an agent and its data.")
    data = data and masked(ws, data)
    with ws.reading(task_id) if agent is None else ws.writing(task_id) as (tx, task):
        if agent is not None:
            board.write(tx, task, agent, data)
        entries = board.read(tx, task)
    if agent is None and entries["agents"] and ws.store.url:  # Another machine may have written.
        followup.write_board(ws.store, task_id)
    return entries


def send_event(ws: Workspace, task_id: str, name: str, data: Mapping[str, Any]) -> None:
    """An event from the user's own tracker."""
    data = masked(ws, data)
    with ws.writing(task_id) as (tx, task):
        events.emit_reported(tx, task, name, data)


def _reported(
    ws: Workspace, tx: Transaction, task: Task, subject: Subject, *, is_done: bool
) -> Goal:
    """Trust comes first, so that the owner also sees a try at a goal that isn't ready."""
    named = graph.find(tx, task, subject.goal) if subject.goal else None
    if named:
        trust.allow_report(ws, tx, task, named, is_done=is_done)
    return claims.find(tx, task, subject)


def _complete(
    ws: Workspace,
    task_id: str,
    subject: Subject,
    output: Output,
    *,
    approving: bool = False,
    carry_on: bool = True,
) -> GoalView:
    """The check runs outside any transaction, so the goal is looked up again after it."""
    attempts.encode_result(output.result)  # Refuse a bad one before a long check.
    if output.findings:
        with ws.reading(task_id) as (tx, task):  # Likewise a bad goal, before a paid judge.
            claims.find(tx, task, subject)
    output.findings = briefing.judge(ws, task_id, output.findings)
    passed = None

    while True:
        with ws.writing(task_id) as (tx, task):
            goal = _reported(ws, tx, task, subject, is_done=True)
            claims.require_kind(tx, task, goal, approving=approving)
            gates = (goal.spec.check, goal.spec.verify)
            if (was_done := goal.status == "done") or not any(gates) or gates == passed:
                recorded = (
                    claims.repeat(tx, task, goal, output)
                    if was_done
                    else claims.complete(tx, task, goal, output, carry_on=carry_on)
                )
                return {
                    **describe.goal(task, goal),
                    "already_done": was_done,
                    "result_kept": not was_done or attempts.is_stored(goal, output.result),
                    "findings": [findings.as_json(tx, finding) for finding in recorded],
                }
            if task.paused_by == "import":
                raise PausedError(
                    f"Task {task.id} was imported, and its check is a command. If you trust it, "
                    f"run `ltt resume {task.id}` first."
                )
            from long_term_task.handlers.job import Job

            job = Job(ws.store, tx, task, goal, ws.starter)
            subject, passed = replace(subject, goal=goal.id, cycle=task.cycle), gates
            token = attempts.add_check(tx, task, goal).token if goal.spec.verify else ""
        recorder = AttemptRecorder.of_task(ws, task_id, token)
        with ws.starter.stop.watched():
            failure = job.check(recorder)
        if failure and ws.starter.stop.reason:
            raise RefusedError("The check was interrupted, so the goal is not done. Report again.")
        if isinstance(failure, endings.OverBudget):
            if not recorder.write(partial(budgets.pause_if_spent, needs_run=True)):
                with ws.store.read() as tx:
                    if cap := caps.reached(tx):
                        raise RefusedError(
                            "All tasks together have reached their cap, so the verifier can't "
                            f"run. Report again after {iso(cap.until)}."
                        )
            raise PausedError(
                f"Task {task.id} has no budget left for its verifier. Raise `budget`."
            )
        if isinstance(failure, endings.SetBack):
            raise RefusedError(
                f"The verifier gave no verdict, so report again later. {failure.detail}"
            )
        if failure:
            with ws.writing(task_id) as (tx, task):
                claims.note_failed_check(tx, task, subject, failure.error)
            gate = "its verification" if goal.spec.verify else f"`{goal.spec.check}`"
            raise CheckFailedError(
                f"Goal {goal.title!r} is not done until {gate} passes. Fix that and report "
                f"again. {failure.error}"
            )
