"""What ltt remembers of each source with `only_new`: its readings, and whether it is broken."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import select

from long_term_task.ledger import events, limits, secrets
from long_term_task.ledger.db.models import Goal, Source, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import SourceBroken, SourceEvent
from long_term_task.ledger.execution import identities
from long_term_task.ledger.execution.comparison import Reading, View
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import fetching, spec
from long_term_task.log import ignoring
from long_term_task.text import shorten

_NAME_CHARS = 500
_WHAT_IS_READ = ("fetch", "select", "ignore", "only_new")


def key_of(goal: Goal) -> str:
    """Inside a batch, each item has a history of its own, wherever it is in the list."""
    if not goal.item_id:
        return goal.id
    step = graph.batch_id(goal) + goal.id.removeprefix(goal.item_id)
    return f"{step}:{identities.digest(item_of(goal))}"


def item_of(goal: Goal) -> Any:
    return json.loads(goal.item_json or "null")


def name_of(goal: Goal) -> str:
    """The address, without secrets; or for another goal its id, title and item."""
    name = f"[{goal.id}] {goal.title}" if goal.title != goal.id else f"[{goal.id}]"
    name += f": {goal.item_label}" if goal.item_json else ""
    if written := goal.settings.get("fetch"):
        with ignoring("name a source by its address", InvalidInputError):
            name = secrets.masked_address(fetching.address(written, item_of(goal), None))
    return shorten(limits.storable(name), _NAME_CHARS)


def is_watched_fetch(goal: Goal) -> bool:
    return goal.kind == "fetch" and bool(goal.settings.get("only_new"))


def find(tx: Transaction, task: Task, goal: Goal) -> Source | None:
    # The session holds rows only weakly, and would read this one again for each question.
    row = tx.info["source"] = tx.get(Source, (task.id, key_of(goal)))
    return row


def visit(tx: Transaction, task: Task, goal: Goal) -> Source:
    """The goal's row, as that of this cycle and with nothing found yet."""
    row = find(tx, task, goal) or Source(task_id=task.id, key=key_of(goal))
    row.name, row.goal_id, row.cycle = name_of(goal), goal.id, task.cycle
    row.has_news, row.is_baseline, row.passed_over = False, False, None
    tx.add(row)
    return row


def keep_reading(row: Source, goal: Goal, reading: Reading) -> None:
    row.latest_json = limits.require_json([_settings_of(goal), reading], "The result")


def last_reading(tx: Transaction, task: Task, goal: Goal) -> Reading | None:
    """Of a list it has no items, as those are seen or pending by now."""
    row = find(tx, task, goal) if goal.settings.get("only_new") else None
    reading: Reading | None = _if_comparable(goal, row.latest_json if row else None)
    return reading


def settle(row: Source) -> None:
    """The latest reading has been dealt with, and is what later ones are compared with."""
    if row.latest_json:
        settings, reading = json.loads(row.latest_json)
        row.settled_json = json.dumps([settings, reading.get("view", [])], ensure_ascii=False)


def settled_view(row: Source, goal: Goal) -> View | None:
    view: View | None = _if_comparable(goal, row.settled_json)
    return view


def _if_comparable(goal: Goal, stored: str | None) -> Any:
    """What another address or another `ignore` gave says nothing about the source."""
    settings, value = json.loads(stored or "[null, null]")
    return value if settings == _settings_of(goal) else None


def _settings_of(goal: Goal) -> str:
    written = {name: goal.settings.get(name) for name in _WHAT_IS_READ}
    written["fetch"] = secrets.masked_address(written["fetch"] or "")  # A new key is no new source.
    return identities.digest(written)


def note_broken(tx: Transaction, task: Task, goal: Goal, passed_over: Goal | None) -> None:
    """The fetch has failed for good. Unless it is `passed_over`, the task's failure says so."""
    row = visit(tx, task, goal)
    row.error = (goal.last_error or "").removeprefix(f"{row.name}: ")
    row.passed_over = passed_over.id if passed_over else None
    if row.broken_since is None:
        row.broken_since = tx.now
        if passed_over:
            broken: SourceBroken = {**named(goal), "error": row.error}
            events.emit(tx, task, source_broken=broken)


def note_working(tx: Transaction, task: Task, goal: Goal, row: Source) -> None:
    if row.broken_since is not None:
        row.broken_since = row.error = None
        events.emit(tx, task, source_recovered=named(goal))


def is_broken(tx: Transaction, task: Task, goal: Goal) -> bool:
    """Since an earlier cycle, which went on without it. It then gets one try a cycle."""
    row = find(tx, task, goal) if is_watched_fetch(goal) else None
    return bool(row and row.passed_over and row.cycle < task.cycle)


def passed_over(tx: Transaction, task: Task) -> set[str | None]:
    """The ids of the goals and items that this cycle went on without, for a broken source."""
    query = select(Source.passed_over).filter_by(task_id=task.id, cycle=task.cycle)
    return set(tx.scalars(query.where(Source.broken_since.is_not(None))))


def named(goal: Goal) -> SourceEvent:
    return {"goal_id": goal.id, "title": goal.title, "source": name_of(goal)}


def has_address_from_data(tx: Transaction, task: Task, goal: Goal) -> bool:
    """The items of a list that is written in the task file are the owner's own."""
    if not (goal.item_id and fetching.has_item(goal.settings["fetch"])):
        return False
    batch = graph.by_id(tx, task, graph.batch_id(goal))
    return not (batch and isinstance(batch.settings.get("for_each"), list))


def named_origins(tx: Transaction, task: Task, env: Mapping[str, str]) -> list[str]:
    """Those of the addresses that the task's own goals fetch."""
    origins = set()
    own = select(Goal).filter_by(task_id=task.id, item_id=None).where(Goal.status != "dropped")
    for goal in tx.scalars(own.where(Goal.kind.in_(("fetch", "batch")))):
        listed = goal.settings.get("for_each")
        for written in filter(None, (each.fetch for each, _, _ in spec.walk([goal.spec]))):
            with ignoring("find an address's origin", InvalidInputError):
                if not fetching.has_item_in_origin(written):
                    origins.add(fetching.written_origin(written, env))
                for item in listed if isinstance(listed, list) else ():
                    origins.add(fetching.origin_of(fetching.address(written, item, env)))
    return sorted(origins)
