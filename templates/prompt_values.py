"""What a goal's prompts show of the ledger: its input, and what the owner has said."""

from __future__ import annotations

import json
import re
from itertools import accumulate
from typing import Any

from sqlalchemy import func, select

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Finding, Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import (
    asking,
    failures,
    history,
    permissions,
    questions,
    results,
    sources,
    steering,
)
from long_term_task.ledger.knowledge import evidence, findings, revising
from long_term_task.ledger.plans import batches, graph, later
from long_term_task.ledger.specs import spec
from long_term_task.templates import changes, context
from long_term_task.templates.renderer import excerpt

_INPUT_CHARS = 36_000
_CONTEXT_CHARS = 10_000
_EARLIER_CHARS = 3_000
_LEAST_CHARS = 600
_NEAREST, _MOST_NEEDED = 3, 30
_LISTED = 10
_ANSWERS_SHOWN = 30
_ASKS_FOR_FINDINGS = re.compile(r"\bfindings?\b|发现|结论", re.IGNORECASE)


def of_new_session(store: Store, tx: Transaction, task: Task, goal: Goal) -> dict[str, Any]:
    """Includes the latest results, so that an agent seldom has to read the input file."""
    without_news = changes.without_news(tx, task, goal)
    left_out = without_news | _lists_with_item(tx, task, goal)
    inputs = _inputs(tx, task, goal, left_out)
    fed = batches.fed_by(tx, task, goal)
    failed = failures.seen_by(tx, task, goal)
    subtasks = [each for each in results.of_subtasks(tx, task) if each["result"] is not None]
    share = max(_INPUT_CHARS // max(len(subtasks), _NEAREST), _LEAST_CHARS)
    latest = subtasks[-(_INPUT_CHARS // share) :]
    doubts = [
        [(findings.id_of(each.number), excerpt(each.words, 500)) for each in pair]
        for pair in tx.execute(revising.doubts(task).limit(_LISTED))
        if not findings.is_outweighed(pair[0].evidence, pair[1])
    ]
    shown = {each.id for each, _ in inputs} | {new for (new, _), _ in doubts} | left_out
    unbacked = findings.standing(task).where(Finding.evidence.in_(("gone", "not_found")))
    gone = tx.scalars(unbacked.limit(_LISTED)).all()
    shown |= {findings.id_of(each.number) for each in gone}
    has_sources, last = evidence.has_sources(tx, task), history.last_of(tx, task, goal)
    is_recurring = task.spec.schedule != "manual" or task.cycle > 1
    planned = later.waiting(graph.all_goals(tx, task), goal) if is_recurring else []
    shown |= {each.id for each in (*planned, *fed)}
    has_conclusions = tx.scalar(findings.standing(task).limit(1)) is not None
    return {
        "changed": changes.for_prompt(tx, task, goal, {each.id for each, _ in inputs}),
        "parents": [
            {"title": each.title, "acceptance": each.spec.acceptance}
            for each in steering.lineage(tx, goal)[1:]
            if each.title != each.id.partition(".")[0]
            or each.spec.acceptance  # A bare id says nothing.
            if each.title != goal.title  # An item's goal has its batch's title.
        ],
        "item": item_of(goal),
        "results": [(each.id, text) for each, text in inputs],
        "titles": {each.id: excerpt(each.title, 80) for each, _ in inputs},
        "subtasks": [(excerpt(each["name"]), excerpt(each["result"], share)) for each in latest],
        "subtasks_left_out": len(subtasks) - len(latest),
        "failures": [excerpt(failures.as_json(each), _LEAST_CHARS) for each in failed[:_LISTED]],
        "failures_left_out": max(len(failed) - _LISTED, 0),
        "context": context.build(store, tx, task, _CONTEXT_CHARS, goal=goal, shown=shown)["text"],
        "doubts": doubts,
        "is_list": bool(fed),
        "item_work": [title for batch in fed for title in _work_of(batch)][:_LISTED],
        "old_items": _old_items(goal, [each for each, _ in inputs]) if task.cycle > 1 else None,
        "is_snapshot": goal.spec.snapshot,
        "has_conclusions": has_conclusions,
        "uses_findings": has_sources or _uses_findings(task, goal),
        "cut_lists": {each.id: cut for each, text in inputs if (cut := _items_in(each, text))},
        "last_result": "" if last in (None, "") else _fitted(last, _EARLIER_CHARS),
        "gone": [(findings.id_of(each.number), each) for each in gone],
        "has_sources": has_sources,
        "fetched": _fetched(tx, task, goal) if has_sources else [],
        "hosts": task.spec.sources,
        "is_delivered": history.is_delivered(tx, task, goal),
        "is_recurring": is_recurring,
        "planned": [(each.id, excerpt(each.title, 200)) for each in planned],
        "later_limit": limits.LATER_GOALS,
    }


def item_of(goal: Goal) -> str | None:
    return goal.item_json and excerpt(goal.item_json, _INPUT_CHARS)


def owners_words(tx: Transaction, task: Task, goal: Goal) -> list[dict[str, Any]]:
    """Instructions, answers and decisions on permissions, oldest first."""
    timed: list[tuple[float, dict[str, Any]]] = []
    for each in reversed(questions.latest_answered(tx, task, _ANSWERS_SHOWN)):
        is_own = (each.goal_key, each.cycle) == (goal.key, task.cycle)
        question = each.text if is_own else excerpt(each.text)
        answer = each.answer if is_own else excerpt(each.answer, 700)
        said = {"kind": "answer", "question": question, "answer": answer, "is_own": is_own}
        timed.append((each.answered_at or 0, said))
    for each, rules in permissions.answered(tx, task):
        if (is_yes := asking.is_yes(each)) or each.cycle == task.cycle:
            kind, is_own = "allowed" if is_yes else "refused", each.goal_key == goal.key
            timed.append((each.answered_at or 0, {"kind": kind, "rules": rules, "is_own": is_own}))
    told = steering.instructions(tx, task, goal)
    timed += [(each.at, {"kind": "told", "text": each.text, "is_own": True}) for each in told]
    return [said for _, said in sorted(timed, key=lambda pair: pair[0])]


def _work_of(batch: Goal) -> list[str]:
    """The titles of what is done for each item. A bare id says nothing."""
    steps = (each for each, _, _ in spec.walk([batch.spec]))
    return [excerpt(each.title, 200) for each in steps if each.title != each.id]


def _old_items(goal: Goal, inputs: list[Goal]) -> str:
    """What becomes of an item that the goal gave in an earlier cycle, if it gives it again."""
    if goal.spec.only_new:
        return "skipped"
    lists = [each for each in inputs if isinstance(each.result, list)]
    return "not_offered" if lists and all(each.spec.only_new for each in lists) else "done_again"


def _lists_with_item(tx: Transaction, task: Task, goal: Goal) -> set[str]:
    """The batch's list, and those that the item was picked from. It is to work on its own item."""
    batch = graph.by_id(tx, task, graph.batch_id(goal)) if goal.item_id else None
    if not (batch and isinstance(source := batch.settings.get("for_each"), str)):
        return set()
    item = json.loads(goal.item_json or "null")
    item_id = item.get("id") if isinstance(item, dict) else None

    def is_item(entry: Any) -> bool:
        has_id = item_id is not None and isinstance(entry, dict) and entry.get("id") == item_id
        return bool(has_id or entry == item)

    lists = select(Goal).filter_by(task_id=task.id, item_id=None, status="done")
    lists = lists.where(Goal.result_json.startswith("["), Goal.id.not_in(goal.spec.needs or ()))
    nearest = tx.scalars(lists.order_by(Goal.position.desc()).limit(_MOST_NEEDED))
    return {source, *(each.id for each in nearest if any(map(is_item, each.result)))}


def _inputs(tx: Transaction, task: Task, goal: Goal, left_out: set[str]) -> list[tuple[Goal, str]]:
    """Its parts' results and those that it needs, or else the nearest. In plan order."""
    done = select(Goal).filter_by(task_id=task.id, status="done").where(Goal.id.not_in(left_out))
    done = done.where(Goal.result_json.not_in(("null", '""'))).order_by(Goal.position.desc())
    parts = tx.scalars(done.filter_by(parent_id=goal.id).limit(_MOST_NEEDED)).all()
    if needs := goal.spec.needs:
        done = done.where(Goal.id.in_(needs))
    else:  # A finished goal's result sums up those of its parts.
        wholes = done.where(Goal.kind != "batch").with_only_columns(Goal.id).order_by(None)
        done = done.where(func.coalesce(Goal.parent_id, "").not_in(wholes.correlate(None)))
    most = _MOST_NEEDED if needs else _NEAREST
    found = (
        each
        for item in {None, goal.item_id}
        for each in tx.scalars(done.filter_by(item_id=item).limit(most))
    )
    nearest = sorted(found, key=lambda each: -each.position)[:most]
    own = {*parts, *(nearest if needs else nearest[:1])}
    texts = {each: _fitted(each.result, _EARLIER_CHARS) for each in nearest}
    room = _INPUT_CHARS
    # The shortest first, so that what they leave goes to the longer ones.
    for count, each in enumerate(sorted(own, key=lambda each: len(each.result_text))):
        texts[each] = _fitted(each.result, room // (len(own) - count))
        room -= len(texts[each])
    return sorted(texts.items(), key=lambda pair: pair[0].position)


def _fitted(result: Any, room: int) -> str:
    """A list is cut after an item, if even one fits."""
    if isinstance(result, list):
        sizes = (len(json.dumps(each, ensure_ascii=False)) + 2 for each in result)
        result = result[: sum(total <= room for total in accumulate(sizes))] or result
    return excerpt(result, room)


def _items_in(goal: Goal, text: str) -> tuple[int, int] | None:
    """For a list that was cut: how many of its items are shown whole, and of how many."""
    if not isinstance(whole := goal.result, list):
        return None
    shown = len(json.loads(text)) if text.endswith("]") else 0
    return (shown, len(whole)) if shown < len(whole) else None


def _fetched(tx: Transaction, task: Task, goal: Goal) -> list[tuple[str, str]]:
    """The ids and addresses of this cycle's fetches. An item is told only of its own."""
    done = select(Goal).filter_by(task_id=task.id, kind="fetch", status="done")
    done = done.where(Goal.result_json.is_not(None))
    if goal.item_id:
        done = done.where(Goal.item_id.is_(None) | (Goal.item_id == goal.item_id))
    goals = tx.scalars(done.order_by(Goal.position).limit(_MOST_NEEDED))
    return [(each.id, sources.name_of(each)) for each in goals]


def _uses_findings(task: Task, goal: Goal) -> bool:
    settings = task.spec
    return bool(
        task.findings_clock
        or goal.spec.snapshot
        or settings.schedule != "manual"
        or task.settings.keys() & {"brief", "judge"}
        or _ASKS_FOR_FINDINGS.search(f"{settings.description} {goal.title} {goal.spec.acceptance}")
    )
