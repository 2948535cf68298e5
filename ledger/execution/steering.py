"""What the owner tells a task's agents while it runs. The `owner_told` events are the record."""

from __future__ import annotations

from dataclasses import dataclass

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import OwnerTold
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph

_TEXT_CHARS = 10_000


@dataclass(frozen=True)
class Instruction:
    text: str
    at: float


def tell(tx: Transaction, task: Task, goal: Goal | None, text: str) -> OwnerTold:
    """An agent at work is stopped, which spends no retry, and its next attempt resumes it."""
    if not (text := limits.require_text(text, "The instruction").strip()):
        raise InvalidInputError("The instruction is empty. Fill it in.")
    limits.require_within(len(text), _TEXT_CHARS, "The instruction", "characters", "Shorten it.")
    if not goal and graph.by_id(tx, task, text):
        raise InvalidInputError(f"{text} is a goal. Give the instruction after it.")
    interrupted = []
    for each in (task, *task_tree.unfinished_descendants(tx, task)):
        for attempt in attempts.open_attempts(tx, each):
            at_work = tx.get_one(Goal, attempt.goal_key)
            is_meant = goal is None or goal in lineage(tx, at_work)
            if is_meant and attempt.run_id and at_work.kind == "agent":
                attempts.stop(tx, each, attempt)
                interrupted.append(at_work.id if each is task else f"{each.id}/{at_work.id}")
    told: OwnerTold = {
        "goal_id": goal.id if goal else None,
        "title": goal.title if goal else None,
        "text": text,
        "interrupted": interrupted,
    }
    events.emit(tx, task, owner_told=told)
    return told


def instructions(tx: Transaction, task: Task, goal: Goal | None) -> list[Instruction]:
    """Those for the goal, for what it is a part of and for the whole task. Oldest first."""
    told = [
        each
        for level in (task, *task_tree.waiting_ancestors(tx, task))
        for each in events.named(tx, level, "owner_told")
    ]
    above = lineage(tx, goal) if told and goal else []
    since = {(each.task_id, each.id): each.created_at for each in above}
    return [
        Instruction(each.data["text"], each.at)
        for each in sorted(told, key=lambda each: each.id)
        # A later goal may have been given the id of the one that was told.
        if each.data["goal_id"] is None
        or since.get((each.its_task_id, each.data["goal_id"]), float("inf")) <= each.at
    ]


def lineage(tx: Transaction, goal: Goal) -> list[Goal]:
    """The goal, and then each that it is a part of, also in the tasks that wait for its own."""
    found = [goal]
    while True:
        task = tx.get_one(Task, (last := found[-1]).task_id)
        if last.parent_id:
            above = graph.by_id(tx, task, last.parent_id)
        else:
            above = tx.get(Goal, task.parent_goal_key) if task.parent_goal_key else None
        if above is None:
            return found
        found.append(above)
