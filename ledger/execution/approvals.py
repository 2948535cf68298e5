"""What an approval is about, and the rework that follows a no."""

from __future__ import annotations

from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.lifecycle import cycles, intent, waiting
from long_term_task.ledger.plans import edits, graph, reconcile
from long_term_task.ledger.types import ResultView

_RESULTS_SHOWN = 5


def results_under(tx: Transaction, task: Task, approval: Goal) -> list[ResultView]:
    """The last results that it waited for, leaving out those that an earlier approval covered."""
    goals = graph.all_goals(tx, task)
    earlier = graph.preceding(task, goals, approval)
    approved = [each for each in earlier if each.kind == "approval" and each.status == "done"]
    covered = {*approved, *(graph.preceding(task, goals, approved[-1]) if approved else ())}
    with_result = [each for each in earlier if each.result_text]
    shown = [each for each in with_result if each not in covered] or with_result
    return [
        {"goal_id": each.id, "title": each.title, "result": each.result}
        for each in shown[-_RESULTS_SHOWN:]
    ]


def goal_to_redo(tx: Transaction, task: Task, approval: Goal, named: str | None) -> Goal | None:
    """The goal that was named, or else the approval's `redo`, if it still waits for that one."""
    if named is None and not approval.spec.redo:
        return None
    if approval.kind != "approval":
        raise RefusedError(
            f"Goal {approval.id} is not an approval. To have another goal done again, run "
            f"`ltt goal reopen {task.id} GOAL`."
        )
    goals = graph.all_goals(tx, task)
    if named is None:
        earlier = (each for each in graph.preceding(task, goals, approval) if each.status == "done")
        return next((each for each in earlier if each.id == approval.spec.redo), None)
    goal = graph.find(tx, task, named)
    reconcile.require_before(task, goals, goal.id, approval)
    if goal.status == "dropped":
        raise RefusedError(f"Goal {goal.id} was dropped. Reopen it, or name another to redo.")
    return goal


def reject(tx: Transaction, task: Task, attempt: Attempt, feedback: str, first: Goal) -> None:
    """Have the work redone from `first`. The approval is asked again after that."""
    attempts.send_back(tx, task, attempt, feedback)
    edits.redo(tx, task, first, attempt.error or feedback)
    start_rework(tx, task)


def start_rework(tx: Transaction, task: Task) -> None:
    if task.spec.per_slot == "all":
        intent.request(tx, task)
    waiting.hand_over(tx, task)
    cycles.announce_ready(tx, task)
