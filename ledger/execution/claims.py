"""What callers do with goals: claim them, and ask about them, and report on them."""

from __future__ import annotations

from dataclasses import dataclass

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import SETTLED, Attempt, Finding, Goal, Question, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import (
    AlreadyRunningError,
    InvalidInputError,
    LeaseLostError,
    RefusedError,
)
from long_term_task.ledger.execution import approvals, attempts, questions
from long_term_task.ledger.knowledge import findings
from long_term_task.ledger.lifecycle import cycles, intent, task_tree, waiting
from long_term_task.ledger.plans import graph
from long_term_task.ledger.resume import sessions
from long_term_task.text import shorten

_APPROVAL_GRACE_SECONDS = 60


@dataclass(frozen=True)
class Subject:
    """Which goal a report is about. With nothing named, it is the caller's next one."""

    goal: str | None = None
    claim: str | None = None
    cycle: int | None = None
    seen: str | None = None
    """For an approval: the token of what the person was shown."""


def claim(tx: Transaction, task: Task, agent: str | None, seconds: float) -> Attempt | None:
    """Take the caller's first ready goal, if there is one."""
    if task.paused_by or not (goals := graph.ready(tx, task, ("caller",), limit=1)):
        return None
    return attempts.begin(tx, task, goals[0], agent=agent, lease_until=tx.now + seconds)


def renew(tx: Transaction, task: Task, token: str, seconds: float) -> Attempt:
    attempt = _claim_on(tx, task, token)
    attempt.lease_until = tx.now + seconds
    return attempt


def find(tx: Transaction, task: Task, subject: Subject) -> Goal:
    """The goal that a report is about: one that may be reported now, or one that is done."""
    if subject.seen is not None:
        if not subject.goal:
            raise InvalidInputError("--seen is for an approval. Name that goal.")
        approvals.require_seen(tx, task, graph.find(tx, task, subject.goal), subject.seen)
    if subject.cycle is not None and subject.cycle != task.cycle:
        raise RefusedError(
            f"The report is for cycle {subject.cycle}, but task {task.id} is in cycle "
            f"{task.cycle}. Nothing was recorded; `ltt next {task.id}` shows what is open now."
        )
    if "" in (subject.goal, subject.claim):  # An unset shell variable must not mean "the next".
        raise InvalidInputError("The goal or the claim is empty. Fill it in or leave it out.")
    if subject.claim:
        return _claimed_goal(tx, task, subject.claim, subject.goal)
    goal = graph.find(tx, task, subject.goal) if subject.goal else _next_for_caller(tx, task)
    if goal.status == "dropped":
        raise RefusedError(
            f"Goal {goal.id} was dropped. Bring it back with `ltt goal reopen {task.id} {goal.id}`."
        )
    if (held := attempt_at(tx, task, goal)) and (held.run_id or held.lease_until):
        raise AlreadyRunningError(
            f"Goal {goal.id} is being worked on. If the claim is yours, add --claim TOKEN; "
            "otherwise wait until it ends."
        )
    if goal.has_failed:
        raise RefusedError(
            f"Goal {goal.id} failed, and the plan went on without it. To report on it, first run "
            f"`ltt goal reopen {task.id} {goal.id}`."
        )
    if goal.status == "todo" and goal.question:
        raise RefusedError(
            f"Goal {goal.id} waits for an answer. A person gives it with "
            f"`ltt answer {task.id} q{goal.question} TEXT`."
        )
    if goal.status != "done" and goal.key in task_tree.awaited_by_goal(tx, task):
        raise RefusedError(
            f"Goal {goal.id} waits for its subtasks. Finish or delete those first; "
            f"`ltt status {task.id}` lists them."
        )
    if goal.status != "done" and (goal.blockers or goal.open_children):
        raise RefusedError(
            f"Goal {goal.id} waits for other goals. Finish or drop those first; "
            f"`ltt next {task.id}` shows what is ready."
        )
    return goal


def require_kind(tx: Transaction, task: Task, goal: Goal, *, approving: bool) -> None:
    if approving and goal.kind != "approval":
        raise RefusedError(
            f"Goal {goal.id} is not an approval. `ltt context {task.id}` says what it needs."
        )
    if not approving and goal.kind == "approval":
        raise RefusedError(
            f"Goal {goal.id} is an approval. A person gives it with "
            f"`{approvals.matter_of(tx, task, goal).command}`."
        )


def complete(
    tx: Transaction, task: Task, goal: Goal, output: attempts.Output, *, carry_on: bool
) -> list[Finding]:
    """Complete a goal from `find`. With `carry_on`, ltt is asked to do what follows."""
    recorded = attempts.complete(tx, task, _reported_attempt(tx, task, goal), output)
    if not carry_on:
        intent.withdraw(tx, task, "caller_reports")
    elif not task.is_complete and task.spec.per_slot == "all":
        intent.request(tx, task)
    if goal.kind == "approval":  # The approver is not the caller.
        waiting.hand_over(tx, task)
    elif waiting.awaited(tx, task) == "approval":
        # The caller is told of the approval at once. If it stays open, notify a person too.
        cycles.report_within(tx, task, _APPROVAL_GRACE_SECONDS)
    return recorded


def repeat(tx: Transaction, task: Task, goal: Goal, output: attempts.Output) -> list[Finding]:
    """A report on a goal that is done stores only the findings that this cycle has not had."""
    since = cycles.current(tx, task).opened_at
    new = [
        each for each in output.findings if not findings.is_repeat(tx, task, each, goal.id, since)
    ]
    return findings.record(tx, task, new, goal.id)


def note_failed_check(tx: Transaction, task: Task, subject: Subject, error: str) -> None:
    """Store the error. No retry is spent and no claim ends, so the caller can report again."""
    goal = graph.by_id(tx, task, subject.goal or "")
    if goal and goal.status not in SETTLED and subject.cycle == task.cycle:
        goal.last_error = task.last_error = shorten(limits.storable(error), limits.ERROR_CHARS)


def fail(tx: Transaction, task: Task, goal: Goal, error: str, redo: str | None = None) -> None:
    """For an approval, the goal `redo`, or else the approval's own `redo`, is done again."""
    if goal.status == "done":
        raise RefusedError(
            f"Goal {goal.id} is done. To have it done again: `ltt goal reopen {task.id} {goal.id}`."
        )
    first = approvals.goal_to_redo(tx, task, goal, redo)
    if goal.status == "failed" and not first:
        raise RefusedError(
            f"Goal {goal.id} has already failed for good. `ltt goal reopen {task.id} {goal.id}` "
            "gives it new tries."
        )
    if not error.strip():
        raise InvalidInputError("The error is empty. Say what went wrong, for the next attempt.")
    attempt = _reported_attempt(tx, task, goal)
    if first:
        approvals.reject(tx, task, attempt, error, first)
    else:
        attempts.fail(tx, task, attempt, error)


def ask(tx: Transaction, task: Task, subject: Subject, asked: questions.Ask) -> Question:
    goal = find(tx, task, subject)
    if goal.status == "done" or goal.kind == "approval":
        raise RefusedError(
            f"Goal {goal.id} is {'done' if goal.status == 'done' else 'an approval'}, so nothing "
            f"would use the answer. `ltt next {task.id}` shows the goals that are open."
        )
    return questions.ask(tx, task, _reported_attempt(tx, task, goal), asked)


def attempt_at(tx: Transaction, task: Task, goal: Goal) -> Attempt | None:
    if goal.status != "in_progress":
        return None
    return next((a for a in attempts.open_attempts(tx, task) if a.goal_key == goal.key), None)


def _reported_attempt(tx: Transaction, task: Task, goal: Goal) -> Attempt:
    """The attempt that a report ends. A goal that was not claimed gets one now."""
    sessions.reactivate_for(tx, task)
    waiting.after_report(tx, task)
    return attempt_at(tx, task, goal) or attempts.begin(tx, task, goal)


def _claim_on(tx: Transaction, task: Task, token: str) -> Attempt:
    attempt = attempts.require_open(tx, token)
    if attempt.task_id != task.id or attempt.run_id is not None:
        raise LeaseLostError(f"That claim is not on task {task.id}. Name the task it came from.")
    return attempt


def _claimed_goal(tx: Transaction, task: Task, token: str, reference: str | None) -> Goal:
    attempt = attempts.by_token(tx, token)
    is_repeat = (
        attempt is not None
        and attempt.outcome == "done"
        and (attempt.task_id, attempt.cycle) == (task.id, task.cycle)
        and tx.get_one(Goal, attempt.goal_key).status == "done"
    )
    if attempt is None or not is_repeat:
        attempt = _claim_on(tx, task, token)
    goal = tx.get_one(Goal, attempt.goal_key)
    if reference and graph.find(tx, task, reference) is not goal:
        raise RefusedError(f"That claim is for goal {goal.id}. Report that goal, or name none.")
    return goal


def _next_for_caller(tx: Transaction, task: Task) -> Goal:
    for status in ("in_progress", "todo", "failed"):
        for goal in tx.scalars(
            graph.unblocked(task, status, ("caller",)).filter_by(question=None).limit(1)
        ):
            if status == "in_progress" and graph.ready(tx, task, ("caller",), limit=1):
                raise RefusedError(
                    "Some goals are claimed and others are ready, so it is unclear which you "
                    "mean. Name the goal, or give --claim TOKEN."
                )
            return goal
    raise RefusedError(
        f"No goal is waiting for a report. `ltt context {task.id}` says what is next."
    )
