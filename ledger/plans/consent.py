"""What a yes is for: an approval's own text, and the work before it, with its diffs."""

from __future__ import annotations

import hashlib
from functools import lru_cache

from long_term_task.ledger.db.models import SETTLED, Goal, Task
from long_term_task.ledger.plans.order import Order


def token(task: Task, order: Order, approval: Goal) -> str:
    """It also changes if work is redone with the same result, since its files may differ."""
    work = sorted(filter(None, map(_state, order.preceding(approval))))
    text = approval.title, approval.settings.get("acceptance"), approval.item_json
    return _digest(ascii((task.id, task.cycle, text, work)))[:10]


def outdated(task: Task, order: Order, goals: list[Goal]) -> list[Goal]:
    """The approvals that count as done, but have no yes for what is there now."""
    passed = (g for g in goals if g.settings.get("approval") and g.status == "done")
    return [each for each in passed if not each.has_failed and _is_outdated(task, order, each)]


def _is_outdated(task: Task, order: Order, approval: Goal) -> bool:
    if approval.result_json is None:  # It was skipped, along with what follows it.
        own = (each for each in order.behind(approval) if approval.item_id in (None, each.item_id))
        return any(each.status not in SETTLED for each in own)
    # Format 2 stored no token with a yes.
    if not approval.approved and all(g.status in SETTLED for g in order.preceding(approval)):
        approval.approved = token(task, order, approval)
    return approval.approved != token(task, order, approval)


def _state(goal: Goal) -> str:
    if goal.status not in SETTLED:
        return "open"
    if goal.has_failed:
        return "failed"
    is_done = goal.status == "done" and goal.result_json
    result = f"{goal.run_count or 0} {_digest(goal.result_json)}" if is_done else ""
    return result + (goal.diff_digest or "")


@lru_cache(maxsize=8)  # Each item's approval in a batch has the same long list before it.
def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
