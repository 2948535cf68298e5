"""Whether a task needs someone's attention: `ltt check`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from long_term_task.ledger import events, outbox
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import waits
from long_term_task.ledger.lifecycle.waits import Wait
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import Health
from long_term_task.ledger.views import describe

Say = Callable[[Wait, float, str], tuple[str, str]]
"""Words a wait and its remedy, at a moment, as seen from a task."""

_DELIVERY_REMEDY = "Check the receiver. The service, or `ltt watchdog`, tries each event for a day."
_SHOWN = 5


def check(tx: Transaction, task: Task, say: Say) -> Health:
    found = waits.of_task(tx, task)
    issues = [say(each, tx.now, task.id) for each in faults(found)]
    # These are shown, but the work itself is not in trouble because of them.
    undelivered = outbox.undelivered(tx, task)
    listed = issues + [(outbox.in_words(each), _DELIVERY_REMEDY) for each in undelivered]
    return {
        "task_id": task.id,
        "task_name": task.name,
        "checked_at": iso(tx.now),
        "status": task.status,
        "issues": [issue for issue, _ in listed],
        "recommendations": [remedy for _, remedy in listed],
        "waits": [describe.wait(each) for each in waits.one_of_each(found)],
        "undelivered": undelivered,
        "needs_attention": bool(issues),
        "is_orphan": task.orphaned and task.status in ("orphaned", "failed"),
        "retry_count": task.retry_count,
        "cycle": task.cycle,
        "recent_events": events.recent(tx, task, 10),
        "progress": {
            "current_step": task.current_step,
            "total_steps": task.total_steps,
            "percent": round(task.percent, 1),
            "retry_count": task.retry_count,
        },
    }


def faults(found: Iterable[Wait]) -> list[Wait]:
    return a_few_of_each(each for each in found if each.rule.is_fault)


def a_few_of_each(found: Iterable[Wait]) -> list[Wait]:
    counts, kept = Counter[str](), []
    for each in found:
        counts[each.reason] += 1
        if counts[each.reason] <= _SHOWN:
            kept.append(each)
    return kept


def schedule_warning(tx: Transaction, task: Task) -> str | None:
    if task.next_slot_at is None or locks.is_held(tx, locks.SERVICE):
        return None
    return (
        f"Its next slot is at {iso(task.next_slot_at)}, but nothing would run it: the service is "
        "not up. Run `ltt up`, or `ltt deploy` if you have workers of your own."
    )
