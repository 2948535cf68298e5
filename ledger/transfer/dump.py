"""The whole ledger as JSON Lines: a header, a line for each row, and a count at the end."""

from __future__ import annotations

import base64
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from long_term_task.ledger import config
from long_term_task.ledger import secrets as rule
from long_term_task.ledger.db.models import Base, Brief, Finding, Goal, Task
from long_term_task.ledger.db.store import SCHEMA_VERSION
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.plans import graph
from long_term_task.ledger.resume import queue
from long_term_task.ledger.specs import spec
from long_term_task.ledger.transfer import MARKER, ImportResult, damaged, require_task_id

Json = dict[str, Any]
_BATCH = 1000

# Settings describe this ledger and its Prefect server, and only this ledger may deliver its
# outbox, so neither table is exported. Nor are the turns of its running goals, or its chats' codes.
_TABLES = {
    table.name.removeprefix("ltt_"): table
    for table in Base.metadata.sorted_tables
    if table.name not in ("ltt_settings", "ltt_outbox", "ltt_turns", "ltt_chat_messages")
}
# Columns that refer to this machine or its Prefect server, with the values that reset them.
_LOCAL = {
    "deployment": None,
    "deployment_id": None,
    "process_group": None,
    "left_in_prefect": False,
    "renew_by": None,
    "queued_at": None,
    "python": None,
    "file": None,
    "shell": None,
    "branch": None,
    "open_span": None,
}
# Each auto-increment key, with the columns that refer to it.
_SERIALS = {
    ("goals", "key"): (
        ("attempts", "goal_key"),
        ("questions", "goal_key"),
        ("diffs", "goal_key"),
        ("tasks", "parent_goal_key"),
    ),
    ("runs", "id"): (("attempts", "run_id"), ("tasks", "run_id")),
    ("attempts", "id"): (),
    ("events", "id"): (),
    ("queue", "key"): (),
}
# Tables whose rows are not owned by a task, with the column that identifies a duplicate.
_IDENTIFIED = {"tasks": "id", "queue": "id", "sessions": "id", "records": "path", "spending": "at"}
# Columns with what goals printed or reported, in which earlier releases masked no variable.
_OUTPUT = (
    "last_error", "error", "data", "session", "text", "source", "context", "answer", "patch",
    "put_back_patch", "newer_text", "quote", "passage", "content", "item", "address",
)  # fmt: skip


def export(tx: Transaction, *, secrets: bool) -> Iterator[Json]:
    settings = (config.set_keys if secrets else config.shown)(config.read(tx))
    header = {MARKER: SCHEMA_VERSION, "last_goal_key": _last_goal_key(tx)}
    yield header | ({"config": settings} if settings else {})
    count, cleaner = 0, None if secrets else _Cleaner(tx)
    # Sort by bytes, so that both databases give the same order.
    collation = "C" if tx.connection().dialect.name == "postgresql" else "BINARY"
    for name, table in _TABLES.items():
        order = [
            c.collate(collation) if isinstance(c.type, sa.Text) else c for c in table.primary_key
        ]
        query = sa.select(table).order_by(*order).execution_options(yield_per=_BATCH)
        # An event of no task is kept only for the outbox.
        found = tx.execute(query.where(table.c.task_id.is_not(None)) if name == "events" else query)
        rows: Iterable[Json] = (_portable(row) for row in found.mappings())
        for row in _parents_first(list(rows)) if name == "tasks" else rows:
            entry = {"table": name, "row": row}
            if cleaner is None or cleaner.clean(entry):
                count += 1
                yield entry
    yield {"rows": count}


def load(tx: Transaction, lines: Iterable[str]) -> ImportResult:
    """Insert the rows that are new. Auto-increment keys are offset past those in use."""
    from long_term_task.ledger.transfer import rows  # It imports pydantic.

    result = ImportResult("export")
    entries_read = rows.read(lines, _TABLES)
    header = next(entries_read)
    offsets = _key_offsets(tx, header["last_goal_key"])
    if header.get("config") and not config.shown(config.read(tx)):
        result.warnings.append(
            "The settings for all tasks were not taken in, so there is no cap and no digest. Run "
            "`ltt config FILE`. The export's first line has them, under `config`."
        )
    known = {
        name: set(tx.scalars(sa.select(_TABLES[name].c[key]))) for name, key in _IDENTIFIED.items()
    }
    for name, entries in itertools.groupby(entries_read, lambda entry: entry["table"]):
        new = (_prepare(each, offsets, result) for each in entries if _is_new(each, known, result))
        while batch := list(itertools.islice(new, _BATCH)):
            try:
                tx.connection().execute(sa.insert(_TABLES[name]), batch)
            except (sa.exc.IntegrityError, sa.exc.DataError, sa.exc.ProgrammingError):
                raise damaged(f"its {name} don't fit together") from None
    _advance_sequences(tx)
    if result.queue_items:
        queue.require_room(tx, 0)
    for task_id in result.tasks:
        _validate(tx, tx.get_one(Task, task_id))
    return result


def _portable(row: sa.RowMapping) -> Json:
    return {
        name: base64.b64encode(value).decode()
        if isinstance(value, bytes)
        else _LOCAL.get(name, value)
        for name, value in row.items()
    }


def _parents_first(rows: list[Json]) -> list[Json]:
    parents = {row["id"]: row["parent_id"] for row in rows}

    def depth(task_id: str | None) -> int:
        return 0 if task_id is None else 1 + depth(parents[task_id])

    return sorted(rows, key=lambda row: depth(row["id"]))


class _Cleaner:
    """Takes the secrets out of settings, and masks them wherever else they were written."""

    def __init__(self, tx: Transaction) -> None:
        self._omitted: dict[str, list[str]] = defaultdict(list)
        held = rule.in_settings({"notify": config.read(tx).notify}, {})
        for query in (sa.select(Task.id, Task.settings), sa.select(Goal.task_id, Goal.settings)):
            for task_id, settings in tx.execute(query.execution_options(yield_per=_BATCH)):
                rule.without_secrets(settings, self._omitted[task_id])
                held |= rule.in_settings(settings, {})
        self._held = sorted(held, key=len, reverse=True)

    def clean(self, entry: Json) -> bool:
        """Returns False for a row that is left out."""
        name, row = entry["table"], entry["row"]
        if name == "records":  # Only Prefect's copy of a result, which it can do without.
            content = base64.b64decode(row["content"]).decode(errors="replace")
            return not any(json.dumps(each)[1:-1] in content for each in self._held)
        if name == "tasks" and (omitted := self._omitted[row["id"]]):
            entry["omitted"] = sorted(set(omitted))
        for column, value in row.items():
            if column == "settings":
                row[column] = rule.without_secrets(value, [])
            elif column in _OUTPUT and name != "seen":
                row[column] = self._masked(value)
            elif column.endswith("_json") and value and self._held:
                data = json.loads(value)
                if (masked := self._masked(data)) != data:
                    row[column] = json.dumps(masked, ensure_ascii=False)
        return True

    def _masked(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self._masked(value) for key, value in data.items()}
        if isinstance(data, list):
            return [*map(self._masked, data)]
        for each in self._held if isinstance(data, str) else ():
            data = data.replace(each, rule.MASK)
        return data


def _is_new(entry: Json, known: dict[str, set[Any]], result: ImportResult) -> bool:
    name, row = entry["table"], entry["row"]
    if name not in known:
        # Never add rows to a task that the ledger already has.
        return row["task_id"] is not None and row["task_id"] not in known["tasks"]
    if name == "records" and row["path"].rsplit("-", 3)[0] in known["tasks"]:
        return False  # Prefect would use it as the cached result of a goal that has not run.
    is_new = row[_IDENTIFIED[name]] not in known[name]
    result.already_here += not is_new and name in ("tasks", "queue")
    return is_new


def _prepare(entry: Json, offsets: dict[tuple[str, str], int], result: ImportResult) -> Json:
    name, row = entry["table"], entry["row"]
    for column, value in row.items():
        if column in _LOCAL:
            row[column] = _LOCAL[column]
        elif value and (name, column) in offsets:
            row[column] += offsets[name, column]
    if name == "records":
        row["content"] = base64.b64decode(row["content"])
    result.queue_items += name == "queue"
    if name == "tasks":
        result.tasks.append(row["id"])
        if omitted := entry.get("omitted"):
            result.warnings.append(
                f"Task {row['id']} came without its secrets ({', '.join(omitted)}). "
                "Apply its task file again."
            )
    return dict(row)


def _last_goal_key(tx: Transaction) -> int:
    """Includes removed goals, whose keys are still in their attempts and must not be reused."""
    return max(_highest(tx, "goals", "key"), _highest(tx, "attempts", "goal_key"))


def _highest(tx: Transaction, table: str, column: str) -> int:
    return tx.scalar(sa.select(sa.func.max(_TABLES[table].c[column]))) or 0


def _key_offsets(tx: Transaction, last_goal_key: int) -> dict[tuple[str, str], int]:
    offsets: dict[tuple[str, str], int] = {}
    for (name, column), references in _SERIALS.items():
        highest = _highest(tx, name, column)
        if highest and name == "goals":
            # Past the export's own keys too, or a goal could get another's idempotency key.
            highest = max(highest, last_goal_key)
        offsets |= dict.fromkeys([(name, column), *references], highest)
    return offsets


def _advance_sequences(tx: Transaction) -> None:
    for name, column in _SERIALS:
        table = _TABLES[name]
        highest = _last_goal_key(tx) if name == "goals" else _highest(tx, name, column)
        if tx.connection().dialect.name == "postgresql":
            sequence = sa.func.pg_get_serial_sequence(table.name, column)
            last = sa.func.greatest(highest, sa.func.nextval(sequence))
            tx.execute(sa.select(sa.func.setval(sequence, last)))
        else:
            advance = "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?"
            tx.connection().exec_driver_sql(advance, (highest, table.name))


def _validate(tx: Transaction, task: Task) -> None:
    require_task_id(task.id)
    try:
        settings = task.spec
        settings.goals = [
            goal.spec for goal in graph.all_goals(tx, task) if goal.status != "dropped"
        ]
        spec.validate(settings, may_be_empty=True, is_stored=True)
    except (TypeError, AttributeError, InvalidInputError) as error:
        raise damaged(f"task {task.id} is not valid: {error}") from None
    findings = {None, *tx.scalars(sa.select(Finding.number).filter_by(task_id=task.id))}
    for content in tx.scalars(sa.select(Brief.content).filter_by(task_id=task.id)):
        changed = (number for first, _, last in content["changes"] for number in (first, last))
        lists = ("unchanged", "retracted", "earlier", "gone", "unbacked")
        if {*changed, *(number for name in lists for number in content.get(name, ()))} - findings:
            raise damaged(f"a brief of task {task.id} names a finding that is missing")
