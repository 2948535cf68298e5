"""Reading results: as a handler's input, and from the history."""

from __future__ import annotations

import json
from typing import Any

from sqlalchemy import bindparam, select

from long_term_task.ledger.db.models import Attempt, Finding, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import changes, failures, questions, steering
from long_term_task.ledger.knowledge import findings
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import SubtaskView

_ALL_RESULTS = select(Goal.position, Goal.id, Goal.result_json, Goal.previous_json).where(
    Goal.task_id == bindparam("task"),
    Goal.result_json.is_not(None) | Goal.previous_json.is_not(None),
)
_RESULTS = _ALL_RESULTS.where(Goal.item_id.is_(None))
_RESULTS_OF_ITEM = _ALL_RESULTS.where(Goal.item_id == bindparam("item"))


def handler_input(tx: Transaction, task: Task, goal: Goal) -> str:
    """The JSON text that a goal's handler and check are given. Other items' goals are not in it."""
    rows = sorted(
        (position, goal_id.removeprefix(f"{goal.item_id}."), now, before)
        for item_id in {None, goal.item_id}
        for position, goal_id, now, before in tx.execute(
            _RESULTS_OF_ITEM if item_id else _RESULTS, {"task": task.id, "item": item_id}
        )
    )
    # An id has no character that JSON escapes.
    results = ", ".join(f'"{goal_id}": {now}' for _, goal_id, now, _ in rows if now)
    previous = ", ".join(f'"{goal_id}": {before}' for _, goal_id, _, before in rows if before)
    columns = (Finding.number, findings.words(), Finding.key, Finding.source, Finding.value_json)
    standing = findings.standing(task).with_only_columns(*columns, Finding.quote, Finding.evidence)
    conclusions = [
        {"id": findings.id_of(number), "text": text, "key": key, "source": source}
        | ({"value": json.loads(value_json)} if value_json else {})
        | ({"quote": quote, "evidence": evidence} if quote else {})
        for number, text, key, source, value_json, quote, evidence in (
            tx.execute(standing) if task.findings_clock else ()
        )
    ]
    told = [each.text for each in steering.instructions(tx, task, goal)]
    rest = json.dumps(
        {
            "changes": changes.as_input(tx, task, goal),
            "conclusions": conclusions,
            "last_failure": goal.last_error,
            "answers": questions.answers(tx, task, goal),
            **({"instructions": told} if told else {}),
            "failures": [failures.as_json(each) for each in failures.seen_by(tx, task, goal)],
            **({"item": json.loads(goal.item_json)} if goal.item_json else {}),
            "subtasks": of_subtasks(tx, task),
        },
        ensure_ascii=False,
    )
    return f'{{"results": {{{results}}}, "previous": {{{previous}}}, {rest[1:]}'


def has_any(tx: Transaction, task: Task, goal: Goal) -> bool:
    """Whether `handler_input` has a goal's result, of this cycle or the last."""
    said = Goal.result_json.not_in(("null", '""')) | Goal.previous_json.not_in(("null", '""'))
    seen = Goal.item_id.is_(None) | (Goal.item_id == goal.item_id)
    return (
        tx.scalar(select(Goal.key).filter_by(task_id=task.id).where(said, seen).limit(1))
        is not None
    )


def of_subtasks(tx: Transaction, task: Task) -> list[SubtaskView]:
    """Each subtask of this cycle, with its goals' results. `result` is the last of those."""
    described: list[SubtaskView] = []
    for child in task_tree.of_this_cycle(tx, task):
        done = [goal for goal in graph.all_goals(tx, child) if goal.result_json]
        awaiting = tx.get(Goal, child.parent_goal_key)
        described.append(
            {
                "id": child.id,
                "name": child.name,
                "status": child.status,
                "goal_id": awaiting.id if awaiting else None,
                "result": done[-1].result if done else None,
                "results": {goal.id: goal.result for goal in done},
            }
        )
    return described


def of_cycle(tx: Transaction, task: Task, cycle: int) -> dict[str, Any]:
    done = select(Attempt.goal_id, Attempt.result_json).filter_by(
        task_id=task.id, cycle=cycle, outcome="done"
    )
    rows = [*tx.execute(done.order_by(Attempt.id))]
    if cycle == task.cycle:  # No attempt makes a batch's result.
        batch = select(Goal.id, Goal.result_json).filter_by(task_id=task.id, kind="batch")
        rows += tx.execute(batch.where(Goal.result_json.is_not(None)))
    return {goal_id: json.loads(result or "null") for goal_id, result in rows}
