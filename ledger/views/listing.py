"""The tasks as a person lists them: subtasks folded, and why each is in its state."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.inbox_types import Need, Running
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.types import TaskSummary
from long_term_task.ledger.views import describe, inbox, needs
from long_term_task.ledger.views.roster import Roster
from long_term_task.text import format_duration

_NEEDS = {
    "approval": "needs approval: {title}",
    "question": "needs an answer: {text}",
    "failed": "{title}: {text}",
    "budget": "budget spent",
    "failing": "keeps failing: {text}",
    "put_off": "put off until {until}",
    "interrupted": "interrupted",
    "orphaned": "its worker is gone",
    "missed_slot": "missed a slot",
    "stalled": "no progress",
}
_ACTIVITIES = {
    "usage_limit": "usage limit, goes on in {}",
    "unavailable": "agent unavailable, next try in {}",
    "place": "waits for a place among the agents",
    "retry": "next try in {}",
    "deferred": "put off for another {}",
    "ready": "ready to go on",
    "caller": "waits for its caller",
}


@dataclass(frozen=True)
class Listed:
    summary: TaskSummary
    subtasks: str | None
    why: str
    seconds: float
    """For how long that has been so."""


def build(tx: Transaction, status: str | None) -> list[Listed]:
    """Newest first. A subtask has a row only if `status` leaves out its top-level task."""
    roster = Roster(tx)
    chosen = {task.id: task for task in tx.scalars(tasks.listed()) if status in (None, task.status)}
    found, running = inbox.open_matters(tx, roster)
    reasons = {each["task_id"]: _doing(tx, each) for each in running}
    for need in reversed(found):  # The first, which is the most pressing, is written last.
        if need["task_id"] and need["kind"] in _NEEDS:
            reasons[need["task_id"]] = reasons[roster.top(need["task_id"]).id] = _needing(need)
    rows = []
    for task in chosen.values():
        if not task.parent_id or roster.top(task.id).id not in chosen:
            why, since = reasons.get(task.id) or _at_rest(tx, task)
            seconds = max(tx.now - since, 0)
            rows.append(Listed(describe.summary(task), roster.subtasks(task.id), why, seconds))
    return rows


def _needing(need: Need) -> tuple[str, float]:
    why = "{tally[done]} done, {tally[failed]} failed" if "tally" in need else _NEEDS[need["kind"]]
    return why.format_map(need), _epoch(need["since"])


def _doing(tx: Transaction, running: Running) -> tuple[str, float]:
    left = running["until"] and format_duration(_epoch(running["until"]) - tx.now)
    why = _ACTIVITIES.get(running["state"], "").format(left) or running["title"] or ""
    return why, _epoch(running["since"])


def _at_rest(tx: Transaction, task: Task) -> tuple[str, float]:
    since = task.last_end or task.created_at
    if task.paused_by == "import":
        return "imported, and not yet resumed", since
    if task.paused_by:
        return "", needs.paused_at(tx, task)
    if task.next_slot_at:
        return f"next slot in {format_duration(task.next_slot_at - tx.now)}", since
    return "waits for its subtasks" if task.waiting_for == "subtasks" else "", since


def _epoch(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
