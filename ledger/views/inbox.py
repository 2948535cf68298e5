"""The inbox: what needs the user, and what all tasks have done since some moment.

Each part is a few queries over all tasks, so that a quiet task costs next to nothing.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from sqlalchemy import case, func, select

from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Attempt, Brief, Finding, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.inbox_types import (
    Activity,
    Change,
    ChangedItem,
    Cost,
    InboxView,
    Moment,
    Need,
    Running,
)
from long_term_task.ledger.knowledge.findings import with_value
from long_term_task.ledger.times import iso, iso_or_none
from long_term_task.ledger.types import Usage
from long_term_task.ledger.views import needs, plan_changes, ticks
from long_term_task.ledger.views.roster import IS_ACTIVE, Roster, Row

_ITEMS_SHOWN = 5
_UPCOMING_COUNTED = 20
_MARKS = ("corrected", "retracted", "new")
_ACTIVITIES = get_args(Activity)
_DEFERRALS: dict[str | None, Activity] = {
    None: "retry",
    "usage_limit": "usage_limit",
    "unavailable": "unavailable",
}


class _Doing(NamedTuple):
    task_id: str
    state: Activity
    title: str | None = None
    since: float | None = None
    until: float | None = None


class _Changed(NamedTuple):
    task_id: str
    number: int
    mark: str
    previous: int | None


def build(tx: Transaction, since: float) -> InboxView:
    roster = Roster(tx)
    needs_you, running = open_matters(tx, roster)
    changes, finished = _changes(tx, roster, since), _finished(roster, since)
    usage, unpriced_runs, costs = _usage(tx, roster, since)
    edited, paused = plan_changes.since(tx, roster, since), _paused(tx, roster)
    shown = {each["task_id"] for each in (*changes, *edited, *finished, *running, *paused)}
    shown |= {roster.top(each["task_id"]).id for each in needs_you if each["task_id"]}
    scheduled = [row for row in roster.tops if row.next_slot_at and not row.paused_by]
    upcoming: list[Moment] = [
        _moment(row, row.next_slot_at)
        for row in sorted(scheduled, key=lambda row: (row.next_slot_at, row.name))
    ]
    listed: list[Moment | Running] = [*finished, *running, *upcoming[:_UPCOMING_COUNTED]]
    worked = [each for each in listed if (roster.rows[each["task_id"]].last_end or 0) >= since]
    counts = ticks.count(tx, {each["task_id"] for each in worked})
    for each in worked:
        each["ticks"] = counts[each["task_id"]]
    return {
        "checked_at": iso(tx.now),
        "since": iso(since),
        "needs_you": needs_you,
        "changes": changes,
        "plan_changes": edited,
        "finished": finished,
        "paused": paused,
        "running": running,
        "upcoming": upcoming,
        "usage": usage,
        "unpriced_runs": unpriced_runs,
        "costs": costs,
        "quiet": sum(row.id not in shown for row in roster.tops),
        "service_up": locks.is_held(tx, locks.SERVICE),
    }


def open_matters(tx: Transaction, roster: Roster) -> tuple[list[Need], list[Running]]:
    """What needs the user, and what is under way. Neither depends on a span of time."""
    running = _running(tx, roster)
    idle = {each["task_id"] for each in running if each["state"] in ("ready", "caller")}
    found = needs.find(tx, roster, {each["task_id"] for each in running} - idle)
    told = idle & {each["task_id"] for each in found if each["kind"] != "undelivered"}
    told |= {roster.top(e["task_id"]).id for e in found if e["task_id"] and e["kind"] == "put_off"}
    return found, [e for e in running if e["task_id"] not in told or e["state"] == "running"]


def _running(tx: Transaction, roster: Roster) -> list[Running]:
    """For each top-level task, the most active thing that it or a subtask is doing."""
    found: dict[str, Running] = {}
    for doing in sorted(
        _doings(tx), key=lambda each: (_ACTIVITIES.index(each.state), each.until or each.since or 0)
    ):
        top, row = roster.top(doing.task_id), roster.rows[doing.task_id]
        if top.id not in found and (doing.state == "running" or roster.is_awaited(row.id)):
            found[top.id] = {
                "task_id": top.id,
                "task_name": top.name,
                "state": doing.state,
                "title": doing.title,
                "since": iso(doing.since or row.last_end or row.created_at),
                "until": iso_or_none(doing.until),
                "steps": f"{top.current_step}/{top.total_steps}",
                "subtasks": roster.subtasks(top.id),
            }
    return list(found.values())


def _doings(tx: Transaction) -> Iterator[_Doing]:
    at_work = select(Task.id).where(Task.active_goals > 0, Task.deleted_at.is_(None))
    attempts = select(Attempt.task_id, Attempt.goal_title, Attempt.started_at)
    attempts = attempts.where(Attempt.task_id.in_(at_work), Attempt.outcome.is_(None))
    for task_id, title, started_at in tx.execute(attempts):
        yield _Doing(task_id, "running", title, started_at)

    active = select(Task.id).where(IS_ACTIVE)
    delayed = select(Goal).filter_by(status="todo", blockers=0, open_children=0)
    waiting = set()
    for goal in tx.scalars(delayed.where(Goal.task_id.in_(active), Goal.retry_at > tx.now)):
        state = _DEFERRALS.get(goal.deferred_for, "deferred")
        waiting.add(goal.task_id)
        yield _Doing(goal.task_id, state, goal.title, goal.updated_at, goal.retry_at)
    is_asked = Task.intent.is_not(None) | Task.run_id.is_not(None) | Task.waiting_for.is_not(None)
    for task in tx.scalars(select(Task).where(IS_ACTIVE, is_asked, Task.active_goals == 0)):
        if task.is_queued:
            yield _Doing(task.id, "place", since=task.queued_at)
        elif task.id in waiting:
            continue
        elif task.run_id is not None:  # It is between two goals, or its subtasks are at work.
            yield _Doing(task.id, "running", since=tx.now)
        elif task.waiting_for == "caller":
            yield _Doing(task.id, "caller")
        elif task.intent and task.waiting_for in (None, "retry"):
            yield _Doing(task.id, "ready")


def _moment(top: Row, at: float) -> Moment:
    return {"task_id": top.id, "task_name": top.name, "at": iso(at)}


def _finished(roster: Roster, since: float) -> list[Moment]:
    """Newest first. A scheduled task's cycle is routine, and is news only by its brief."""
    one_offs = (row for row in roster.tops if row.next_slot_at is None and row.last_end)
    done = [r for r in one_offs if r.current_step >= r.total_steps and r.last_end >= since]
    return [_moment(row, row.last_end) for row in sorted(done, key=lambda row: -row.last_end)]


def _paused(tx: Transaction, roster: Roster) -> list[Moment]:
    """By a person. What ltt has paused needs the user."""
    rows = (row for row in roster.tops if row.paused_by in ("user", "import"))
    return [
        _moment(row, needs.paused_at(tx, tx.get_one(Task, row.id)))
        for row in rows
        if row.next_slot_at or row.current_step < row.total_steps
    ]


def _changes(tx: Transaction, roster: Roster, since: float) -> list[Change]:
    """Newest first. What a later brief replaced or retracted is not news any more."""
    changed = defaultdict[str, dict[tuple[str, int | None], _Changed]](dict)
    commands: dict[str, str] = {}
    latest: dict[str, float] = {}
    published = select(Brief.task_id, Brief.number, Brief.published_at, Brief.content)
    published = published.where(Brief.published_at >= since)
    for task_id, number, at, content in tx.execute(
        published.order_by(Brief.published_at, Brief.number)
    ):
        entries = content["changes"] + [[n, "retracted", None] for n in content["retracted"]]
        if not entries or roster.rows[task_id].deleted_at:
            continue
        top_id = roster.top(task_id).id
        for finding, mark, previous in entries:
            if finding not in content.get("doubts", ()):
                changed[top_id].pop((task_id, previous), None)
            changed[top_id][task_id, finding] = _Changed(task_id, finding, mark, previous)
        commands.setdefault(task_id, f"ltt brief {task_id} --since {number - 1}")
        latest[top_id] = at

    shown = {
        top_id: sorted(each.values(), key=lambda item: _MARKS.index(item.mark))[:_ITEMS_SHOWN]
        for top_id, each in changed.items()
    }
    items = _items(tx, [item for each in shown.values() for item in each])
    changes: list[Change] = []
    for top_id in sorted(latest, key=lambda top_id: -latest[top_id]):
        counts = Counter(
            items[e]["mark"] if e in items else e.mark for e in changed[top_id].values()
        )
        changes.append(
            {
                **roster.named(top_id),
                "published_at": iso(latest[top_id]),
                "new": counts["new"],
                "corrected": counts["corrected"],
                "retracted": counts["retracted"],
                "items": [items[item] for item in shown[top_id]],
                "command": commands.get(top_id) or commands[shown[top_id][0].task_id],
            }
        )
    return changes


def _items(tx: Transaction, wanted: Sequence[_Changed]) -> dict[_Changed, ChangedItem]:
    found = {}
    columns = select(Finding.task_id, Finding.number, Finding.text, Finding.value_json)
    columns = columns.add_columns(Finding.mark, Finding.certain)
    for start in range(0, len(wanted), 500):  # A statement takes only so many parameters.
        some = wanted[start : start + 500]
        numbers = {number for each in some for number in (each.number, each.previous) if number}
        of_tasks = Finding.task_id.in_({each.task_id for each in some})
        for row in tx.execute(columns.where(of_tasks, Finding.number.in_(numbers))):
            found[row.task_id, row.number] = row

    def item(each: _Changed) -> ChangedItem:
        row, old = found[each.task_id, each.number], found.get((each.task_id, each.previous))
        # It may have been settled as no correction since.
        mark = "new" if each.mark == "corrected" != row.mark else each.mark
        is_correction = mark == "corrected"
        return {
            "mark": mark,
            "text": with_value(row.text, row.value_json),
            "previous": with_value(old.text, old.value_json) if old and is_correction else None,
            "certain": row.certain or not is_correction,
        }

    return {each: item(each) for each in wanted}


def _usage(tx: Transaction, roster: Roster, since: float) -> tuple[Usage, int, list[Cost]]:
    """The total, the agent runs that reported no price, and each top-level task's share.

    An attempt counts whole if it was open at any time since then, in a deleted task too.
    """
    unpriced = func.sum(case((Attempt.usd.is_(None), Attempt.agent_runs)))
    tokens_used = (func.sum(Attempt.tokens), func.sum(Attempt.cached_tokens))
    sums = (func.sum(Attempt.usd), *tokens_used, func.sum(Attempt.agent_runs))
    has_used = Attempt.usd.is_not(None) | Attempt.tokens.is_not(None) | (Attempt.agent_runs > 0)
    query = select(Attempt.task_id, *sums, unpriced).group_by(Attempt.task_id)
    is_recent = Attempt.ended_at.is_(None) | (Attempt.ended_at >= since)
    by_top, unpriced_runs = defaultdict[str, list[Usage]](list), 0
    for task_id, usd, tokens, cached, runs, without in tx.execute(query.where(is_recent, has_used)):
        used: Usage = {"usd": usd, "tokens": tokens, "cached_tokens": cached, "runs": runs or 0}
        by_top[roster.top(task_id).id].append(used)
        unpriced_runs += int(without or 0)
    costs: list[Cost] = [{**roster.named(top), **_total(used)} for top, used in by_top.items()]
    costs.sort(key=lambda each: (each["usd"] or 0, each["tokens"] or 0), reverse=True)
    return _total(costs), unpriced_runs, costs


def _total(parts: Sequence[Usage]) -> Usage:
    usd = [each["usd"] for each in parts if each["usd"] is not None]
    tokens = [each["tokens"] for each in parts if each["tokens"] is not None]
    total: Usage = {
        "usd": round(sum(usd), 6) if usd else None,
        "tokens": int(sum(tokens)) if tokens else None,
        "runs": int(sum(each["runs"] for each in parts)),
    }
    if cached := sum(each.get("cached_tokens") or 0 for each in parts):
        total["cached_tokens"] = int(cached)
    return total
