"""A key that a batch's item gives belongs to that item, wherever it is in the list."""

from __future__ import annotations

import json

from sqlalchemy import select

from long_term_task.ledger.db.models import Finding, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import identities
from long_term_task.ledger.plans import graph
from long_term_task.log import ignoring
from long_term_task.text import label_of


def of_goal(tx: Transaction, task: Task, goal: Goal | None) -> str | None:
    """The batch and the item's identity: what the source's `only_new` picks, its id, or itself."""
    if not (goal and goal.item_id):
        return None
    batch, item = graph.batch_id(goal), json.loads(goal.item_json or "null")
    settings = select(Goal.settings).filter_by(task_id=task.id)
    source = (tx.scalar(settings.filter_by(id=batch)) or {}).get("for_each")
    of_source = tx.scalar(settings.filter_by(id=source)) if isinstance(source, str) else None
    identity = identities.of_item(True, item)
    with ignoring("identify an item as its source does", InvalidInputError):
        identity = identities.of_item((of_source or {}).get("only_new") or True, item)
    return f"{batch}:{identity}"


def of_key(tx: Transaction, task: Task, goal: Goal | None, key: str | None) -> str | None:
    """A key that has the item's name in it is about that name, as each new offer of Acme's is."""
    if not (key and goal and goal.item_id):
        return None
    batch, name = graph.batch_id(goal), goal.item_label
    if name.casefold() not in key.casefold():
        return None
    if name.casefold() != key.casefold():  # Two vendors' items may both be called "Pro".
        items = select(Goal.item_json).filter_by(task_id=task.id, parent_id=batch)
        alike = tx.scalars(items.where(Goal.item_json.contains(name, autoescape=True)))
        if sum(label_of(json.loads(each or "null")) == name for each in alike) > 1:
            return None
    return f"{batch}:{identities.digest(name.casefold())}"


def conclusion_for(
    tx: Transaction, task: Task, key: str, scope: str | None, goal_id: str | None
) -> Finding | None:
    """The one that a finding with this key is compared with."""
    query = select(Finding).filter_by(task_id=task.id, status="standing", key=key)
    found = list(tx.scalars(query.filter_by(scope=scope)))
    if not found and scope:
        unscoped = tx.scalars(query.filter_by(scope=None)).all()
        found = [each for each in unscoped if _is_inherited(tx, each, scope, goal_id)]
        for each in found:
            each.scope = scope
    elif not found:  # From outside the batch, a key is clear if only one item has it.
        found = list(tx.scalars(query.limit(2)))
        found = found if len({each.scope for each in found}) == 1 else []
    # A doubt whose quote was not found shares its key with the conclusion that it questions.
    return max(found, key=_weight, default=None)


def _weight(each: Finding) -> tuple[bool, bool, int]:
    return each.evidence != "not_found", each.certain, each.number


def _is_inherited(tx: Transaction, old: Finding, scope: str, goal_id: str | None) -> bool:
    """Release 1.1 stored no item. Where items shared the key, only the position tells whose."""
    batch = f"{scope.partition(':')[0]}."
    if not (giver := old.checked_by or old.goal_id or "").startswith(batch):
        return False
    givers = select(Finding.goal_id).filter_by(task_id=old.task_id, key=old.key, cycle=old.cycle)
    return giver == goal_id or len(set(tx.scalars(givers.filter_by(scope=None)))) == 1
