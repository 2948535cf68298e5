"""What an agent needs in order to carry on, cut by priority to a budget of characters."""

from __future__ import annotations

import bisect
import heapq
import json
import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any

from sqlalchemy import Select, func, select

from long_term_task.ledger.db.models import Attempt, Finding, Goal, Question, Run, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import failures, questions, steering
from long_term_task.ledger.knowledge import evidence, findings, revising
from long_term_task.ledger.lifecycle import tasks, waits
from long_term_task.ledger.plans import batches, graph
from long_term_task.ledger.types import ContextView
from long_term_task.ledger.views import describe
from long_term_task.templates import evidence as marks
from long_term_task.templates import report
from long_term_task.templates import waits as wording
from long_term_task.templates.renderer import render

DEFAULT_BUDGET = 4000
_LEAST_BUDGET = 200
_SHORTEST_LINE = 12
_ANSWERS_SHOWN = 30
_CONCLUSIONS_SEARCHED = 5000
# Which kind of line is added next, and how many of them, as the budget allows.
_PRIORITIES = (
    ("told", 5),
    ("failure", 1),
    ("answers", 5),
    ("failures", 3),
    ("conclusions", 5),
    ("left", 5),
    ("results", 3),
    ("others", 5),
    ("conclusions", 20),
    ("left", 20),
    ("told", None),
    ("answers", None),
    ("failures", None),
    ("conclusions", None),
    ("left", None),
    ("results", None),
    ("others", None),
)


def most_recent(tx: Transaction) -> Task | None:
    """The unfinished task that the user touched last."""
    return next(iter(_open_tasks(tx, 1)), None)


def build(
    store: Store,
    tx: Transaction,
    task: Task,
    budget: int = DEFAULT_BUDGET,
    *,
    goal: Goal | None = None,
    with_others: bool = False,
    shown: Collection[str] = (),
) -> ContextView:
    """With `goal`, it is the background in that goal's prompt: only data, and no next action.

    `shown` has the ids of the goals, results and conclusions that the prompt gives elsewhere.
    """
    if budget < _LEAST_BUDGET:
        raise InvalidInputError(f"The budget is too small. Give at least {_LEAST_BUDGET}.")
    at = goal or graph.current(tx, task)
    lines, totals = _gather(tx, task, at, budget // _SHORTEST_LINE, with_others, bool(goal))
    if goal:
        _keep_background(lines, totals, shown, {each.id for each in steering.lineage(tx, goal)})
    lang, order = report.language(tx, task), _in_order_of_priority(lines)
    held_by = [] if goal else wording.lines(waits.of_task(tx, task), tx.now, task.id, lang)
    summary = {**describe.summary(task), "cycle": task.cycle}
    summary["description"] = "" if goal else task.spec.description
    done, failed = failures.done_and_failed(tx, task)
    summary |= {"steps": f"{done}/{task.total_steps}", "failed": failed}

    has_sources = bool(lines["conclusions"]) and evidence.has_sources(tx, task)
    counted = [] if goal else describe.batches_of(tx, task)

    def text_with(count: int, clip: int = budget) -> tuple[str, dict[str, int]]:
        taken = Counter(order[:count])
        left_out = {
            kind: totals[kind] - taken[kind] for kind in lines if totals[kind] > taken[kind]
        }
        return render(
            store.work_dir,
            "context.txt",
            lang,
            task=summary,
            goal=at and {**describe.goal(task, at), "check": at.spec.check},
            waits=held_by,
            batches=counted,
            is_background=goal is not None,
            note=partial(marks.note, lang=lang, has_sources=has_sources),
            clip=clip,
            left_out=left_out,
            **{kind: each[: taken[kind]] for kind, each in lines.items()},
        ), left_out

    # If the next action alone exceeds the budget, shorten the longest texts first.
    clip = budget // 3
    while clip > 20 and len(text_with(0, clip)[0]) > budget:
        clip //= 2
    text, left_out = text_with(len(order), clip)
    if len(text) > budget:
        fitting = bisect.bisect(range(len(order)), budget, key=lambda n: len(text_with(n, clip)[0]))
        text, left_out = text_with(max(fitting - 1, 0), clip)
    if len(text) > budget:
        # Keep the last line, which says what was left out, and cut the text before it.
        last = text.splitlines()[-1][: budget // 2] + "\n" if left_out else ""
        text = f"{text[: budget - len(last) - 2].rstrip()}…\n{last}"
    return {"task_id": task.id, "text": text, "left_out": left_out}


def _gather(
    tx: Transaction, task: Task, at: Goal | None, most: int, with_others: bool, is_background: bool
) -> tuple[dict[str, list[Any]], dict[str, int]]:
    most = min(most, 2000)
    of_task = select(Goal.id, Goal.title).filter_by(task_id=task.id, item_id=None)
    open_goals = of_task.where(Goal.status.in_(("todo", "in_progress", "failed")))
    open_goals = open_goals.add_columns((Goal.status == "in_progress").label("is_running"))
    left = open_goals.where(Goal.key != (at.key if at else None)).order_by(Goal.position)
    done = of_task.add_columns(Goal.result_json.label("result"))
    done = done.filter_by(status="done", blockers=0, open_children=0)  # As the index is ordered.
    results = done.where(Goal.result_json.not_in(("null", '""'))).order_by(Goal.position.desc())
    others = [each for each in _open_tasks(tx, 21) if each is not task] if with_others else []
    tally = None if is_background else failures.short_tally(tx, task)
    lines: dict[str, list[Any]] = {
        "told": [each.text for each in reversed(steering.instructions(tx, task, at))],
        "failure": [{"error": at.last_error}] if at and at.last_error else [],
        "failures": tally["failures"] if tally else [],
        "answers": [
            {"question": each.text, "answer": each.answer}
            for each in questions.latest_answered(tx, task, _ANSWERS_SHOWN)
        ],
        "conclusions": _most_relevant(tx, task, at)[:most],
        "left": [row._asdict() for row in tx.execute(left.limit(min(most, 60)))],
        "results": [
            row._asdict() | {"result": json.loads(row.result)}
            for row in tx.execute(results.limit(10))
        ],
        "others": [describe.summary(each) for each in others[:20]],
    }
    totals = {kind: len(each) for kind, each in lines.items()}
    totals["left"] = max(task.total_steps - task.current_step - 1, 0)
    if batches.of_task(tx, task):
        totals["left"] = _count(tx, left)
    totals["failures"] = tally["failed"] if tally else 0
    totals["results"] = _count(tx, results)
    totals["conclusions"] = _count(tx, findings.standing(task))
    if len(others) > 20:
        totals["others"] = _count(tx, tasks.unfinished()) - 1
    return lines, totals


def _keep_background(
    lines: dict[str, list[Any]], totals: dict[str, int], shown: Collection[str], above: set[str]
) -> None:
    for kind in ("told", "failure", "answers"):
        lines[kind], totals[kind] = [], 0
    for kind, ids in (("results", shown), ("conclusions", shown), ("left", {*shown, *above})):
        kept = [each for each in lines[kind] if each["id"] not in ids]
        lines[kind], totals[kind] = kept, totals[kind] - len(lines[kind]) + len(kept)


def _count(tx: Transaction, query: Select[*tuple[Any, ...]]) -> int:
    counting = query.order_by(None).with_only_columns(func.count(), maintain_column_froms=True)
    return tx.scalar(counting) or 0


def _in_order_of_priority(lines: dict[str, list[Any]]) -> list[str]:
    order: list[str] = []
    for kind, count in _PRIORITIES:
        order += [kind] * (len(lines[kind][:count]) - order.count(kind))
    return order


def _most_relevant(tx: Transaction, task: Task, goal: Goal | None) -> list[Any]:
    """Conclusions, ordered by the words that they share with the goal, and then newest first."""
    query = findings.standing(task).order_by(None).order_by(Finding.number.desc())
    rows = tx.execute(
        query.with_only_columns(
            Finding.number,
            findings.words(),
            Finding.key,
            Finding.value_json,
            Finding.evidence,
            Finding.source,
            Finding.quote,
            Finding.is_agents,
        ).limit(_CONCLUSIONS_SEARCHED)
    )
    about = f"{goal.title} {goal.spec.acceptance or ''}".lower()[:2000] if goal else ""
    terms = {*re.findall(r"[a-z0-9]{4,}", about), *re.findall(r"(?=([\u4e00-\u9fff]{2}))", about)}
    ranked = sorted(rows, key=lambda row: -sum(map(row.text.lower().__contains__, terms)))
    doubts = {new.number: old.number for new, old in tx.execute(revising.doubts(task))}
    return [
        {
            "id": findings.id_of(number),
            "text": findings.with_value(text, value_json),
            "key": key,
            "may_replace": findings.id_of(doubts[number]) if number in doubts else None,
            "cited": {
                "evidence": mark or "none",
                "source": source,
                "quote": quote,
                "is_agents": is_agents,
            },
        }
        for number, text, key, value_json, mark, source, quote, is_agents in ranked
    ]


def _open_tasks(tx: Transaction, limit: int) -> list[Task]:
    """Latest first by what a user did. Unattended runs and new subtasks don't count."""
    attended = select(func.max(Run.started_at)).where(Run.is_unattended.is_not(True))
    reported = select(func.max(func.coalesce(Attempt.ended_at, Attempt.started_at)))
    reported = reported.where(Attempt.run_id.is_(None))
    query = tasks.unfinished().add_columns(
        attended.where(Run.task_id == Task.id, Task.parent_id.is_(None)).scalar_subquery(),
        reported.where(Attempt.task_id == Task.id).scalar_subquery(),
        select(func.max(Question.answered_at)).filter_by(task_id=Task.id).scalar_subquery(),
    )

    def rank(row: Any) -> tuple[bool, float, float]:
        task, *times = row
        touched_at = max(filter(None, (*times, not task.parent_id and task.created_at)), default=0)
        return not task.paused_by, touched_at, task.last_end or task.created_at

    return [row[0] for row in heapq.nlargest(limit, tx.execute(query), key=rank)]
