"""The watchdog's report on the unfinished and recent tasks, and on the queue."""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy import select

from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import cycles, tasks, waits
from long_term_task.ledger.plans import graph
from long_term_task.ledger.resume import queue
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import WatchdogReport, WatchedTask
from long_term_task.ledger.views import describe, health

_RECENT_SECONDS = 3600
_LISTED = 3


def build(tx: Transaction, continued: Collection[str], say: health.Say) -> WatchdogReport:
    under_way = (Task.current_step < Task.total_steps) | (Task.last_end > tx.now - _RECENT_SECONDS)
    listed = tx.scalars(tasks.listed().where(under_way)).all()
    found = waits.of_tasks(tx, listed)
    return {
        "checked_at": iso(tx.now),
        "continued": list(continued),
        "tasks": [_entry(tx, task, found[task.id], say) for task in listed],
        "queue": {
            "count": queue.count(tx, queue.queued()),
            "next": [queue.as_json(item) for item in tx.scalars(queue.due(tx).limit(_LISTED))],
            "stale": queue.stale(tx),
        },
    }


def _entry(tx: Transaction, task: Task, found: list[waits.Wait], say: health.Say) -> WatchedTask:
    done = select(Goal.title).filter_by(
        task_id=task.id, status="done", has_failed=None, item_id=None
    )
    latest = done.order_by(Goal.updated_at.desc(), Goal.position.desc()).limit(_LISTED)
    upcoming = select(Goal.title).filter_by(task_id=task.id, status="todo", open_children=0)
    return {
        **describe.summary(task),
        "done": list(tx.scalars(latest))[::-1],
        "in_progress": describe.titles(graph.with_status(tx, task, "in_progress")),
        "next": list(tx.scalars(upcoming.order_by(Goal.position).limit(_LISTED))),
        "estimated_remaining_seconds": cycles.remaining_seconds(tx, task),
        "issues": [" ".join(say(each, tx.now, task.id)) for each in health.faults(found)],
    }
