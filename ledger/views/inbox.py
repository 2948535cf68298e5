"""The inbox: what needs the user, and what all tasks have done since some moment.

Each part is a few queries over all tasks, so that a quiet task costs next to nothing.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import case, func, select

from long_term_task.ledger import config, limits
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Attempt, Brief, Finding
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import caps, spending
from long_term_task.ledger.inbox_types import (
    Change,
    ChangedItem,
    Cost,
    Delivery,
    InboxView,
    Moment,
    Paused,
    Running,
)
from long_term_task.ledger.knowledge import evidence
from long_term_task.ledger.knowledge.findings import with_value, words
from long_term_task.ledger.lifecycle import waits
from long_term_task.ledger.plans import graph
from long_term_task.ledger.times import iso, iso_or_none
from long_term_task.ledger.types import Usage
from long_term_task.ledger.views import file_changes, needs, plan_changes, source_news, ticks
from long_term_task.ledger.views.health import Say
from long_term_task.ledger.views.roster import Roster, Row

_ITEMS_SHOWN = 5
_UPCOMING_COUNTED = 20
_EXCERPT_CHARS = 600
_MARKS = ("gone", "corrected", "retracted", "new")


class _Changed(NamedTuple):
    task_id: str
    number: int
    mark: str
    previous: int | None


def build(tx: Transaction, since: float, say: Say, timezone: str = "UTC") -> InboxView:
    """The month is that of the settings' time zone, or else of `timezone`."""
    month = spending.span("month", tx.now, config.read(tx).timezone or timezone)
    roster = Roster(tx)
    by_task = waits.of_all(tx)
    found = [each for of_task in by_task.values() for each in of_task]
    needs_you, running = needs.find(tx, roster, found, say), _running(tx, roster, by_task)
    changes, finished = _changes(tx, roster, since), _finished(roster, since)
    usage, unpriced_runs, costs = _usage(tx, roster, since)
    edited, paused = plan_changes.since(tx, roster, since), _paused(found)
    diffs = file_changes.since(tx, roster, since)
    shown = {each["task_id"] for each in (*changes, *edited, *finished, *running, *paused)}
    shown |= {each["task_id"] for each in diffs}
    source_changes = source_news.since(tx, roster, since)
    delivered = _delivered(tx, roster, since)
    shown |= {each["task_id"] for each in (*source_changes, *delivered)}
    shown |= {roster.top(each["task_id"]).id for each in needs_you if each["task_id"]}
    shown |= {roster.top(each.task.id).id for each in found if each.reason == "cap"}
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
        "delivered": delivered,
        "changes": changes,
        "source_changes": source_changes,
        "plan_changes": edited,
        "diffs": diffs,
        "finished": finished,
        "paused": paused,
        "running": running,
        "upcoming": upcoming,
        "usage": usage,
        "unpriced_runs": unpriced_runs,
        "costs": costs,
        "month": spending.between(tx, *month),
        "caps": [cap.as_json() for cap in caps.in_force(tx)],
        "quiet": sum(row.id not in shown for row in roster.tops),
        "service_up": locks.is_held(tx, locks.SERVICE),
    }


def _running(
    tx: Transaction, roster: Roster, by_task: dict[str, list[waits.Wait]]
) -> list[Running]:
    """For each top-level task, the most active thing that it or a subtask is doing."""
    shown = []
    for top_id, found in by_task.items():
        wait = next((each for each in found if each.rule.section == "running"), None)
        if wait and not _is_idle(tx, wait, found):
            shown.append((list(waits.REASONS).index(wait.reason), wait, roster.rows[top_id]))
    shown.sort(key=lambda each: (each[0], each[1].until or each[1].since))
    return [
        {
            "task_id": top.id,
            "task_name": top.name,
            "state": wait.rule.kind or wait.reason,
            "reason": wait.reason,
            "title": wait.goal.title if wait.goal else None,
            "since": iso(wait.since),
            "until": iso_or_none(wait.until),
            "steps": f"{top.current_step}/{top.total_steps}",
            "subtasks": roster.subtasks(top.id),
        }
        for _, wait, top in shown
    ]


def _is_idle(tx: Transaction, wait: waits.Wait, found: list[waits.Wait]) -> bool:
    """Nothing is being done, and the task either needs the user or is a caller's own list."""
    if wait.reason not in ("ready", "no_service", "caller"):
        return False
    if found[0].rule.section == "needs_you":
        return True
    is_unasked = wait.reason == "caller" and not (wait.task.waiting_for or wait.task.intent)
    return is_unasked and (found[-1].reason == "slot" or graph.is_all_for_caller(tx, wait.task))


def _moment(top: Row, at: float) -> Moment:
    return {"task_id": top.id, "task_name": top.name, "at": iso(at)}


def _finished(roster: Roster, since: float) -> list[Moment]:
    """Newest first. A scheduled task's cycle is routine, and is news only by its brief."""
    one_offs = (row for row in roster.tops if row.next_slot_at is None and row.last_end)
    done = [r for r in one_offs if r.current_step >= r.total_steps and r.last_end >= since]
    return [_moment(row, row.last_end) for row in sorted(done, key=lambda row: -row.last_end)]


def _paused(found: list[waits.Wait]) -> list[Paused]:
    """By a person. What ltt has paused needs the user."""
    rows: list[Paused] = []
    for w in (each for each in found if each.rule.section == "paused"):
        rows.append(
            {"task_id": w.task.id, "task_name": w.task.name, "at": iso(w.since), "reason": w.reason}
        )
        if w.until:
            rows[-1]["until"] = iso(w.until)
    return rows


def _delivered(tx: Transaction, roster: Roster, since: float) -> list[Delivery]:
    """Newest first, with the beginnings of the first few results."""
    by_task: dict[str, Delivery] = {}
    recent = select(Brief).where(Brief.published_at >= since)
    recent = recent.where(Brief.content["delivered_count"].as_string().is_not(None))
    for brief in tx.scalars(recent.order_by(Brief.published_at.desc(), Brief.number.desc())):
        if latest := by_task.get(brief.task_id):
            latest["cycles"] += 1
        elif not roster.rows[brief.task_id].deleted_at:
            by_task[brief.task_id] = {
                **roster.named(brief.task_id),
                "at": iso(brief.published_at),
                "cycle": brief.cycle,
                "cycles": 1,
                "count": brief.content["delivered_count"],
                "results": [
                    each
                    | {"text": each["text"][:_EXCERPT_CHARS]}
                    | {"left_out": each["left_out"] + len(each["text"][_EXCERPT_CHARS:])}
                    for each in brief.content["delivered"][:_ITEMS_SHOWN]
                ],
                "command": f"ltt result {brief.task_id}",
            }
    return list(by_task.values())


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
        entries += [[number, "gone", None] for number in content.get("gone", ())]
        if not entries or roster.rows[task_id].deleted_at:
            continue
        top_id = roster.top(task_id).id
        for finding, mark, previous in entries:
            if finding not in content.get("doubts", ()):
                changed[top_id].pop((task_id, previous), None)
            changed[top_id][task_id, finding] = _Changed(task_id, finding, mark, previous)
        commands.setdefault(task_id, f"ltt brief {task_id} --since {number - 1}")
        latest[top_id] = at

    # A quote that was not found is what the reader most needs to see.
    failed = select(Finding.task_id, Finding.number).filter_by(
        status="standing", evidence="not_found"
    )
    unbacked = {(t, n) for t, n in tx.execute(failed.where(Finding.task_id.in_(commands)))}

    def rank(item: _Changed) -> tuple[bool, int]:
        return (item.task_id, item.number) not in unbacked, _MARKS.index(item.mark)

    shown = {top: sorted(each.values(), key=rank)[:_ITEMS_SHOWN] for top, each in changed.items()}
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
                "gone": counts["gone"],
                "items": [items[item] for item in shown[top_id]],
                "command": commands.get(top_id) or commands[shown[top_id][0].task_id],
            }
        )
    return changes


def _items(tx: Transaction, wanted: Sequence[_Changed]) -> dict[_Changed, ChangedItem]:
    found = {}
    columns = select(Finding.task_id, Finding.number, words(), Finding.value_json)
    columns = columns.add_columns(Finding.mark, Finding.certain, Finding.evidence)
    columns = columns.add_columns(Finding.source, Finding.quote, Finding.is_agents)
    task_ids = {each.task_id for each in wanted}
    sourced = evidence.with_sources(tx, task_ids)
    for some in limits.in_portions(wanted):
        numbers = {number for each in some for number in (each.number, each.previous) if number}
        of_tasks = Finding.task_id.in_({each.task_id for each in some})
        for row in tx.execute(columns.where(of_tasks, Finding.number.in_(numbers))):
            found[row.task_id, row.number] = row

    def item(each: _Changed) -> ChangedItem:
        row, old = found[each.task_id, each.number], found.get((each.task_id, each.previous))
        # It may have been settled as no correction since.
        mark = "new" if each.mark == "corrected" != row.mark else each.mark
        is_correction = mark == "corrected"
        shown: ChangedItem = {
            "mark": mark,
            "text": with_value(row.text, row.value_json),
            "previous": with_value(old.text, old.value_json) if old and is_correction else None,
            "certain": row.certain or not is_correction,
        }
        if mark != "retracted" and (row.quote or each.task_id in sourced):
            shown["evidence"], shown["source"] = row.evidence or "none", row.source
            shown["is_agents"] = bool(row.is_agents)
        return shown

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
