"""Import an older TODO ledger: a SQLite file with one table, `tasks`, of items under topics."""

from __future__ import annotations

import hashlib
import json
import re
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

from long_term_task.ledger import limits, textfile
from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.knowledge import drafts, findings
from long_term_task.ledger.lifecycle import cycles, tasks
from long_term_task.ledger.plans import graph, reconcile, topics
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from long_term_task.ledger.times import parse_past
from long_term_task.ledger.transfer import ImportResult
from long_term_task.ledger.transfer.folders import goal_named
from long_term_task.ledger.types import GoalStatus

Row = dict[str, Any]
_COLUMNS = "id, topic, title, status, result, run_count, parent_id, created_at, updated_at"
_STATUSES: dict[str, GoalStatus] = {"done": "done", "failed": "failed", "dropped": "dropped"}


def read(path: Path) -> list[Row] | None:
    """The file's items, or None if it has no such table."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'tasks'").fetchone():
                return None
            rows = database.execute(f"SELECT {_COLUMNS} FROM tasks ORDER BY created_at, rowid")
            return [dict(row) for row in rows]
    except sqlite3.Error as error:
        raise InvalidInputError(
            f"Can't read {path} as a TODO ledger: {error}. It needs the table tasks({_COLUMNS})."
        ) from None


def load(tx: Transaction, rows: list[Row], timezone: str) -> ImportResult:
    result, by_topic = ImportResult("TODO ledger"), defaultdict(list)
    for row in rows:
        mark = "imported.item." + _hashed((row["topic"], row["id"], row["created_at"]), 24)
        if tx.setting(mark):
            result.already_here += 1
        else:
            tx.set_setting(mark, "yes")
            by_topic[goal_named(row["topic"]).title].append(row)
    for topic, items in by_topic.items():
        if (task := tasks.named(tx, topic)) is None:
            settings = TaskSpec(topic, order="free", timezone=timezone)
            task = tasks.create(tx, settings, may_be_empty=True)
            task.created_at = parse_past(items[0]["created_at"]) or tx.now
        try:
            _add_items(tx, task, items)
        except ValueError as error:
            raise InvalidInputError(f"Topic {topic!r}: {error} Nothing was imported.") from None
        result.warnings += [
            f"Item {row['id']} had the unknown status {row['status']!r}, and is `todo` now."
            for row in items
            if _status(row) not in (*_STATUSES, "todo", "in_progress")
        ]
        result.tasks.append(task.id)
    return result


def _add_items(tx: Transaction, task: Task, items: list[Row]) -> None:
    here = {goal.id for goal in graph.all_goals(tx, task)}
    rows = {_goal_id(row["id"], here): row for row in items}
    for parent_id, entries in _trees(rows, here).items():
        reconcile.insert(tx, task, entries, origin="added", parent_id=parent_id)
    goals = graph.all_goals(tx, task)
    for goal in goals:
        if goal.id in rows:
            _restore(tx, task, goal, rows[goal.id])
    graph.link(tx, task, goals)
    cycle = cycles.current(tx, task)
    if task.current_step or task.active_goals:
        cycle.started_at = cycle.started_at or task.created_at
        cycle.progress_at = task.last_end = max(goal.updated_at for goal in goals)
        cycle.milestone = max((m for m in task.spec.milestones if m <= task.percent), default=0)
    if task.is_complete:
        cycle.completed_at = task.last_end


def _trees(rows: dict[str, Row], here: set[str]) -> dict[str | None, list[GoalSpec]]:
    """The new items as trees, by parent goal id. A missing or circular parent makes a root."""
    entries = {goal_id: goal_named(row["title"], goal_id) for goal_id, row in rows.items()}
    ids = {str(row["id"]): goal_id for goal_id, row in rows.items()}
    trees: dict[str | None, list[GoalSpec]] = defaultdict(list)
    parents: dict[str, str] = {}
    for goal_id, row in rows.items():
        parent_id = above = ids.get(str(row["parent_id"]))
        while above and above != goal_id:
            above = parents.get(above)
        if parent_id and above is None:
            parents[goal_id] = parent_id
            entries[parent_id].goals.append(entries[goal_id])
        else:
            earlier = _goal_id(row["parent_id"], set())
            trees[earlier if earlier in here else None].append(entries[goal_id])
    return trees


def _restore(tx: Transaction, task: Task, goal: Goal, row: Row) -> None:
    status, result = _status(row), limits.storable(str(row["result"] or ""))
    goal.status = _STATUSES.get(status, "todo")
    if status == "in_progress" and goal.kind != "group":
        goal.status, goal.attempts = "in_progress", 1
        tx.add(
            Attempt(
                token=topics.new_item_id() + topics.new_item_id(),
                task_id=task.id,
                goal_key=goal.key,
                goal_id=goal.id,
                goal_title=goal.title,
                cycle=task.cycle,
                number=1,
                idempotency_key=attempts.idempotency_key(task, goal),
                started_at=tx.now,
            )
        )
    if result or status == "done":
        goal.result_json = json.dumps(result or None, ensure_ascii=False)
    if status == "done":
        findings.record(tx, task, drafts.parse(topics.conclusion_of(goal, result)), goal.id)
    goal.run_count = int(row["run_count"] or 0)
    goal.created_at = parse_past(row["created_at"]) or tx.now
    goal.updated_at = parse_past(row["updated_at"]) or goal.created_at


def _status(row: Row) -> str:
    return textfile.plain_key(row["status"] or "todo")


def _goal_id(item_id: object, taken: set[str]) -> str:
    """The item's own id, or its hash if the id is taken or is not a valid goal id."""
    is_usable = re.fullmatch(r"\w[\w.-]{0,63}", str(item_id)) and str(item_id) not in taken
    return str(item_id) if is_usable else _hashed(item_id, 12)


def _hashed(value: object, length: int) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:length]
