"""When an agent's `skip_rest` would get it past a check, verifier or approval."""

from __future__ import annotations

from long_term_task.ledger.db.models import SETTLED, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import spec


def gate_in_the_way(tx: Transaction, task: Task, goal: Goal) -> Goal | None:
    """The first goal with a gate that `goal` may not skip.

    A schedule's first agent may find nothing to do: no work then goes unchecked, and the gates are
    back in the next cycle.
    """
    if goal.kind != "agent":
        return None
    others = [each for each in graph.all_goals(tx, task) if each is not goal]
    if task.next_slot_at and not any(each.kind == "agent" and each.result_json for each in others):
        return None
    for child in task_tree.unfinished_descendants(tx, task):
        others += graph.all_goals(tx, child)
    return next((each for each in others if each.status not in SETTLED and _is_gated(each)), None)


def _is_gated(goal: Goal) -> bool:
    """A batch's steps count before it has items."""
    return any(each.check or each.verify or each.approval for each, _, _ in spec.walk([goal.spec]))
