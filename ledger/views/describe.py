"""Tasks and goals as the JSON that users read."""

from __future__ import annotations

import json
from collections import Counter, namedtuple
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import func, select

from long_term_task.ledger import events, secrets
from long_term_task.ledger.db.models import Attempt, Brief, Cycle, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import (
    agents,
    approvals,
    board,
    budgets,
    diffs,
    failures,
    questions,
    results,
)
from long_term_task.ledger.lifecycle import cycles, slots, task_tree, waits
from long_term_task.ledger.plans import batches, graph
from long_term_task.ledger.specs import targets
from long_term_task.ledger.times import iso, iso_or_none, parse_duration
from long_term_task.ledger.types import (
    AttemptView,
    GoalView,
    TaskState,
    TaskSummary,
    TaskView,
    WaitingFor,
    WaitView,
)
from long_term_task.ledger.views import file_changes, ticks
from long_term_task.text import label_of

Json = dict[str, Any]
_EXCEPTIONS_SHOWN = 10
_GATES = {
    "en": {"approval": "approval", "check": "has a check", "verify": "has a verifier"},
    "zh": {"approval": "需审批", "check": "有检查", "verify": "有验证"},
}
_GoalRow = namedtuple(
    "_GoalRow",
    "id title status parent_id result_json run_count kind settings last_error retry_at question "
    "has_failed item_id item_json confirmed_by is_ticked is_coming defaults",
)


def goal(task: Task, row: Goal | _GoalRow) -> GoalView:
    is_done = row.status == "done" and not row.has_failed
    was_done = is_done and row.result_json is not None and row.kind != "batch"
    gates = row.settings | (row.defaults or {})
    view: GoalView = {
        "id": row.id,
        "title": row.title,
        "status": "failed" if row.has_failed else row.status,
        "parent_id": row.parent_id,
        "result": row.result_json and json.loads(row.result_json),
        "run_count": row.run_count,
        "kind": row.kind,
        # Every goal that someone did has a result, if only `null`.
        "skipped": is_done and row.result_json is None and row.kind != "group",
        "cycle": task.cycle,
        "needs": row.settings.get("needs"),
        "acceptance": row.settings.get("acceptance"),
        "last_error": row.last_error,
        "retry_at": iso_or_none(row.retry_at),
        "question_id": f"q{row.question}" if row.question and row.status == "todo" else None,
        "check": gates.get("check"),
        "verify": bool(gates.get("verify")),
        "confirmed_by": ticks.confirmation(row.kind, row.confirmed_by) if was_done else None,
    }
    if was_done and row.is_ticked:
        view["ticked"] = True
    if was_done and row.kind == "group":
        view["own_kind"] = graph.own_kind(row.settings, task.spec)
    if row.is_coming:
        view["status"], view["later"] = "todo", True
    if row.item_id:
        view["item_id"], view["item"] = row.item_id, json.loads(row.item_json or "null")
    return view


def tree(task: Task, goals: Sequence[Goal | _GoalRow]) -> list[GoalView]:
    """Goals in plan order, each with its `depth` below the top."""
    depths: dict[str | None, int] = {}
    for row in goals:
        depths[row.id] = depths.get(row.parent_id, -1) + 1
    views: list[GoalView] = [{**goal(task, row), "depth": depths[row.id]} for row in goals]
    items = [each for each in views if each.get("item_id") == each["id"]]
    for batch in (each for each in views if each["kind"] == "batch"):
        own = (each for each in items if each["parent_id"] == batch["id"])
        counts = Counter("dropped" if each["skipped"] else each["status"] for each in own)
        if total := counts.total() - counts["dropped"]:
            batch["batch"] = {"items": total, "done": counts["done"], "failed": counts["failed"]}
    return views


def batches_of(tx: Transaction, task: Task) -> list[GoalView]:
    """Those that have their items."""
    goals = tree(task, _goal_rows(tx, task)) if batches.of_task(tx, task) else []
    return [each for each in goals if "batch" in each]


def folded(goals: list[GoalView]) -> list[GoalView]:
    """A `tree` for people. Of a batch's goals it has the first few that failed, run or ask."""
    by_id = {each["id"]: each for each in goals}
    shown, counts, last = [], Counter[str | None](), None
    for each in reversed(goals):  # A step comes before its item, and stands for it.
        if (item_id := each.get("item_id")) is None:
            shown.append(each)
        elif item_id != last and (
            each["status"] in ("failed", "in_progress") or each["question_id"]
        ):
            item, last = by_id[item_id], item_id
            title = f"{each['title']}: {label_of(each['item'])}"
            shown.append(
                {**each, "title": title, "parent_id": item["parent_id"], "depth": item["depth"]}
            )
    kept = []
    for each in reversed(shown):
        counts[each["parent_id"]] += "item_id" in each
        if "item_id" not in each or counts[each["parent_id"]] <= _EXCEPTIONS_SHOWN:
            kept.append(each)
    return kept


def ready(tx: Transaction, task: Task) -> list[GoalView]:
    """In a paused task, only the approvals, which can still be read and decided."""
    views = []
    for row in graph.ready(tx, task, ("approval",) if task.paused_by else ()):
        views.append(view := goal(task, row))
        if row.kind == "approval":
            matter = approvals.matter_of(tx, task, row)
            view["approving"], view["seen"] = matter.results, matter.seen
            if matter.diffs:
                view["diffs"] = matter.diffs
    return views


def gate_of(view: GoalView, lang: str = "en") -> str:
    """Whose word a finished goal is, or what an open one has yet to pass. It may be empty."""
    if view["status"] != "done":
        keys = {
            "approval": view["kind"] == "approval",
            "check": view["check"],
            "verify": view["verify"],
        }
        return " + ".join(_GATES[lang][key] for key, has in keys.items() if has)
    kind = view.get("own_kind", view["kind"])
    if view["skipped"] or kind in ("group", "batch"):
        return ""
    return ticks.label(ticks.word_of(kind, view["confirmed_by"], view.get("ticked")), lang)


def claim(tx: Transaction, task: Task, held: Attempt) -> GoalView:
    return {
        **goal(task, tx.get_one(Goal, held.goal_key)),
        "claim": held.token,
        "lease_until": iso_or_none(held.lease_until),
    }


def attempt(row: Attempt) -> AttemptView:
    return {
        "goal_id": row.goal_id,
        "title": row.goal_title,
        "cycle": row.cycle,
        "attempt": row.number,
        "outcome": row.outcome or "running",
        "started_at": iso(row.started_at),
        "error": row.error,
    }


def wait(found: waits.Wait) -> WaitView:
    return {
        "reason": found.reason,
        "who": found.rule.who,
        "task_id": found.task.id,
        "goal_id": found.goal.id if found.goal else None,
        "since": iso(found.since),
        "until": iso_or_none(found.until),
        "command": found.command,
    }


def summary(task: Task) -> TaskSummary:
    return {
        "id": task.id,
        "name": task.name,
        "status": task.status,
        "progress": f"{task.percent:.1f}%",
        "steps": f"{task.current_step}/{task.total_steps}",
    }


def timeline(tx: Transaction, task: Task, limit: int) -> list[Json]:
    """The latest cycles, newest first."""
    first = task.cycle - limit + 1
    failed = (
        select(Attempt.cycle, func.count())
        .where(Attempt.task_id == task.id, Attempt.cycle >= first)
        .where(Attempt.outcome.in_(("failed", "lost")))
        .group_by(Attempt.cycle)
    )
    counts = {number: count for number, count in tx.execute(failed)}  # noqa: C416
    changes = Counter[int]()
    for brief in tx.scalars(select(Brief).where(Brief.task_id == task.id, Brief.cycle >= first)):
        changes[brief.cycle] += len(brief.content["changes"]) + len(brief.content["retracted"])
    recent = select(Cycle).where(Cycle.task_id == task.id, Cycle.number >= first)
    return [
        {
            "number": cycle.number,
            "began_at": cycle.started_at or cycle.opened_at,
            "seconds": (cycle.progress_at or 0) - (cycle.started_at or cycle.progress_at or 0),
            "is_complete": task.is_complete
            if cycle.number == task.cycle
            else bool(cycle.completed_at),
            "changes": changes.get(cycle.number),
            "failures": counts.get(cycle.number, 0),
        }
        for cycle in tx.scalars(recent.order_by(Cycle.number.desc()))
    ]


def titles(goals: Sequence[Goal | _GoalRow]) -> list[str]:
    return [row.title for row in goals if row.status != "dropped"]


def config(task: Task, goals: Sequence[Goal | _GoalRow]) -> Json:
    settings = task.spec
    minutes = parse_duration(settings.report_every) / 60
    notify = [targets.masked(target) for target in settings.notify]
    url = next((target["webhook"] for target in notify if "webhook" in target), None)
    added = {"goal_handler": settings.handler, "parent_id": task.parent_id}
    return asdict(settings) | {
        "notify": notify,
        "reporter_type": "webhook" if url else "file",
        "reporter_config": {"url": url} if url else {},
        "id": task.id,
        "goals": titles(goals),
        "env": dict.fromkeys(settings.env, "***"),
        "report_interval_minutes": int(minutes) if minutes.is_integer() else minutes,
        "metadata": settings.metadata | {key: value for key, value in added.items() if value},
        "created_at": iso(task.created_at),
    }


def _shown(settings: Json) -> Json:
    """Programs read these keys back from `config`, so only the status masks them."""
    keys = ("metadata", "handler", "agent", "fallback")
    return settings | {key: secrets.masked(settings[key]) for key in keys}


def state(tx: Transaction, task: Task) -> TaskState:
    return {
        "status": task.status,
        "current_step": task.current_step,
        "retry_count": task.retry_count,
        "last_error": task.last_error,
        "last_end": task.last_end,
        "waiting_for": _waiting_for(task),
        "subtasks": [child.id for child in task_tree.of_this_cycle(tx, task)],
        "events": events.recent(tx, task, 100),
    }


def status(tx: Transaction, task: Task) -> TaskView:
    goals = _goal_rows(tx, task)
    current = graph.current(tx, task)
    return {
        "id": task.id,
        "name": task.name,
        "status": task.status,
        **cycles.progress(tx, task),
        "current_goal": current.title if current else None,
        "cycle": task.cycle,
        "goals": with_diffs(tx, task, _with_agents(tx, task, tree(task, goals))),
        "ticks": ticks.count(tx, [task.id])[task.id],
        "waits": [wait(each) for each in waits.one_of_each(waits.of_task(tx, task))],
        "parent_id": task.parent_id,
        "subtasks": results.of_subtasks(tx, task),
        "whiteboard": board.read(tx, task),
        "deployment": task.deployment,
        "next_run": None if task.paused_by else iso_or_none(task.next_slot_at),
        "slots": slots.describe(tx, task),
        "failures": [failures.as_json(each) for each in failures.of_cycle(tx, task)],
        "questions": questions.of_cycle(tx, task),
        "usage": budgets.of_cycle(tx, task),
        "usage_total": budgets.in_total(tx, task),
        "config": _shown(config(task, goals)),
        "state": state(tx, task),
    }


def _goal_rows(tx: Transaction, task: Task) -> list[_GoalRow]:
    """A large plan is shown in half the time if the ORM doesn't track its goals."""
    columns = (getattr(Goal, name) for name in _GoalRow._fields)
    query = select(*columns).filter_by(task_id=task.id).order_by(Goal.position)
    return list(map(_GoalRow._make, tx.execute(query)))


def _waiting_for(task: Task) -> WaitingFor | None:
    if task.status != "waiting":
        return None
    return "place" if task.is_queued else task.waiting_for


def with_diffs(tx: Transaction, task: Task, goals: list[GoalView]) -> list[GoalView]:
    changed = {each["goal_id"]: each for each in file_changes.summaries(diffs.of_cycle(tx, task))}
    for each in goals:
        if each["id"] in changed:
            each["diff"] = changed[each["id"]]
    return goals


def _with_agents(tx: Transaction, task: Task, goals: list[GoalView]) -> list[GoalView]:
    sessions = agents.session_ids(tx, task)
    waiting = graph.unblocked(task).where(Goal.retry_at > tx.now)
    reasons = {row.id: row.deferred_for for row in tx.scalars(waiting)}
    for each in goals:
        each["session_id"], each["deferred_for"] = sessions.get(each["id"]), reasons.get(each["id"])
    return goals
