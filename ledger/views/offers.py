"""What the owner can do with one click, each with a version of the state that it is for.

A click sends back only the version. So a repeated click, or one on an old page, matches nothing.
"""

from __future__ import annotations

import hashlib
from typing import Literal, NamedTuple

from sqlalchemy import func, select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import diffs
from long_term_task.ledger.lifecycle import waits
from long_term_task.ledger.lifecycle.waits import Wait

Action = Literal["start", "retry_failed", "again", "resume", "pause", "reopen"]


class Offer(NamedTuple):
    action: Action
    task_id: str
    """The task that it acts on. For a subtask's wait, that may be the parent."""
    version: str
    goal_id: str | None = None


def for_command(tx: Transaction, wait: Wait, command: str | None) -> Offer | None:
    """One of a wait's commands as a click, so that a button does just what the command would."""
    action: Action
    goal_id: str | None = None
    match (command or "").split():
        case _ if wait.reason == "budget":  # The task would pause again at once.
            return None
        case ["ltt", "start" | "exec", task_id]:
            action = "start"
        case ["ltt", "exec", task_id, "--failed"]:
            action = "retry_failed"
        case ["ltt", "exec", task_id, "--again"]:
            action = "again"
        case ["ltt", "resume", task_id]:
            action = "resume"
        case ["ltt", "pause", task_id]:
            action = "pause"
        case ["ltt", "goal", "reopen", task_id, named]:
            action, goal_id = "reopen", named
        case _:
            return None
    return Offer(action, task_id, _digest(command, of_wait(tx, wait)), goal_id)


def to_pause(tx: Transaction, task: Task) -> Offer | None:
    if task.paused_by or (task.is_complete and not task.next_slot_at):
        return None
    return Offer("pause", task.id, _digest("pause", task.id, _last(tx, task, "task_paused")))


def find(tx: Transaction, task: Task, version: str) -> Offer | None:
    own = (each for each in waits.of_task(tx, task) if each.task is task)
    found = [for_command(tx, w, each) for w in own for each in (w.command, w.other_command)]
    return next((o for o in (*found, to_pause(tx, task)) if o and o.version == version), None)


def of_wait(tx: Transaction, wait: Wait) -> str:
    """The same trouble after another try has another version."""
    task, goal = wait.task, wait.goal
    if goal:
        tries: object = goal.key, goal.attempts, goal.revision
    else:
        last = tx.scalar(select(func.max(Attempt.id)).filter_by(task_id=task.id))
        tries = last, _last(tx, task, "task_paused"), task.intent
    return _digest(task.id, task.cycle, wait.reason, wait.since, tries)


def to_undo(tx: Transaction, task: Task, goal: Goal) -> str:
    work = [(row.goal_key, row.before, row.after) for row in diffs.of_goal(tx, task, goal)]
    return _digest(task.id, task.cycle, goal.key, goal.status, goal.attempts, goal.revision, work)


def to_tell(tx: Transaction, task: Task, goal: Goal | None) -> str:
    return _digest(task.id, goal and goal.key, _last(tx, task, "owner_told"))


def _last(tx: Transaction, task: Task, name: str) -> int:
    return max((each.id for each in events.named(tx, task, name)), default=0)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
