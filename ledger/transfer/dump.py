"""The whole ledger as JSON Lines: a header, a line for each row, and a count at the end."""

from __future__ import annotations

import base64
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from long_term_task.ledger.db.models import Attempt, Base, Brief, Finding, Goal, Task
from long_term_task.ledger.db.store import SCHEMA_VERSION
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.plans import graph
from long_term_task.ledger.resume import queue
from long_term_task.ledger.specs import spec, targets
from long_term_task.ledger.transfer import Intake, require_task_id

Json = dict[str, Any]
MARKER = "ltt_export"
_BATCH = 1000

# Left out: settings, which describe this ledger and its Prefect server, and the outbox, whose
# deliveries are this ledger's to make.
_TABLES = {
    table.name.removeprefix("ltt_"): table
    for table in Base.metadata.sorted_tables
    if table.name not in ("ltt_settings", "ltt_outbox")
}
# These columns name things of the machine or server that the ledger is leaving.
_LOCAL = {
    "deployment": None,
    "deployment_id": None,
    "process_group": None,
    "left_in_prefect": False,
}
# Each table that numbers its rows, with every column that holds such a number.
_SERIALS = {
    ("goals", "key"): (("attempts", "goal_key"), ("tasks", "parent_goal_key")),
    ("runs", "id"): (("attempts", "run_id"), ("tasks", "run_id")),
    ("attempts", "id"): (),
    ("events", "id"): (),
    ("queue", "key"): (),
}
# The tables whose rows belong to no task, and the column by which such a row is known again.
_IDENTIFIED = {"tasks": "id", "queue": "id", "sessions": "id", "records": "path"}
_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASS|PWD|AUTH|CRED|COOKIE|HOOK|DSN|SIGN", re.IGNORECASE
)
# Narrower, since metadata is the user's data: `author` and `keywords` stay.
_SECRET_FIELD = re.compile(
    r"(token|secret|passw(or)?d|(api|access|private|secret)[-_]?key|authorization|cookie)$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://(?:(?!://)\S)*[@?]|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{16}"
)


def export(tx: Transaction, *, secrets: bool) -> Iterator[Json]:
    yield {MARKER: SCHEMA_VERSION, "last_goal_key": _last_goal_key(tx)}
    count = 0
    for name, table in _TABLES.items():
        # By bytes, so that both databases give the same order.
        collation = "C" if tx.connection().dialect.name == "postgresql" else "BINARY"
        order = [
            c.collate(collation) if isinstance(c.type, sa.Text) else c for c in table.primary_key
        ]
        found = tx.execute(sa.select(table).order_by(*order).execution_options(yield_per=_BATCH))
        rows: Iterable[Json] = (_portable(row) for row in found.mappings())
        for row in _parents_first(list(rows)) if name == "tasks" else rows:
            count += 1
            omitted = _remove_secrets(row) if name == "tasks" and not secrets else None
            yield {"table": name, "row": row, **({"omitted": omitted} if omitted else {})}
    yield {"rows": count}


def load(tx: Transaction, lines: Iterable[str]) -> Intake:
    """Into an empty ledger every row comes as it was. Otherwise numbered rows are moved along."""
    intake = Intake("export")
    entries_read = _entries(lines)
    shifts = _shifts(tx, next(entries_read)["last_goal_key"])
    had = {
        name: set(tx.scalars(sa.select(_TABLES[name].c[key]))) for name, key in _IDENTIFIED.items()
    }
    for name, entries in itertools.groupby(entries_read, lambda entry: entry["table"]):
        new = (_arriving(entry, shifts, intake) for entry in entries if _is_new(entry, had, intake))
        while batch := list(itertools.islice(new, _BATCH)):
            try:
                tx.connection().execute(sa.insert(_TABLES[name]), batch)
            except (sa.exc.IntegrityError, sa.exc.DataError, sa.exc.ProgrammingError):
                raise _damaged(f"its {name} don't fit together") from None
    _advance_sequences(tx)
    if intake.queue_items:
        queue.require_room(tx, 0)
    for task_id in intake.tasks:
        _validate(tx, tx.get_one(Task, task_id))
    return intake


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


def _remove_secrets(row: Json) -> list[str]:
    settings = row["settings"]
    env = {
        name: value
        for name, value in settings.get("env", {}).items()
        if not (_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))
    }
    notify = [each for each in settings.get("notify", ()) if targets.masked(each) == each]
    omitted = [f"env {name}" for name in settings.get("env", {}) if name not in env]
    omitted += [targets.describe(each) for each in settings.get("notify", ()) if each not in notify]
    metadata = _without_secrets(settings.get("metadata", {}), omitted)
    kept = {"env": env, "notify": notify, "metadata": metadata}
    row["settings"] = settings | {key: value for key, value in kept.items() if key in settings}
    return omitted


def _without_secrets(data: Any, omitted: list[str]) -> Any:
    if isinstance(data, list):
        return [_without_secrets(each, omitted) for each in data]
    if not isinstance(data, dict):
        return data
    secret = [key for key in data if _SECRET_FIELD.search(key) and isinstance(data[key], str)]
    omitted += [f"metadata {key}" for key in secret]
    return {key: _without_secrets(data[key], omitted) for key in data if key not in secret}


def _entries(lines: Iterable[str]) -> Iterator[Json]:
    """The header, and then the rows."""
    from long_term_task.ledger.transfer import rows

    count, has_ended, table = -1, False, None
    for number, line in enumerate(lines, start=1):
        if not (text := line.strip().strip(",[]")):  # `export --json` makes the lines a list.
            continue
        try:
            entry = dict(json.loads(text))
        except (ValueError, TypeError, RecursionError):
            raise _damaged(f"line {number} is not a JSON object") from None
        if count < 0 and str(entry.get(MARKER, "")) > SCHEMA_VERSION:
            raise InvalidInputError("A newer release of ltt made this export. Upgrade ltt.")
        if count >= 0 and entry.keys() == {"rows"}:
            has_ended = entry["rows"] == count
            continue
        if count >= 0 and (table := _TABLES.get(str(entry.get("table")))) is None:
            raise _damaged(f"line {number} is not a row of the ledger")
        if wrong := rows.fault(entry, table):
            raise _damaged(f"`{wrong[0]}` on line {number} is not valid ({wrong[1]})")
        has_ended = False
        yield entry
        count += 1
    if not has_ended:
        raise _damaged("it is cut short, or lines are missing")


def _is_new(entry: Json, had: dict[str, set[Any]], intake: Intake) -> bool:
    name, row = entry["table"], entry["row"]
    if name not in had:
        # Rows go only to the tasks that come with them, never to one that was here.
        return row["task_id"] not in had["tasks"]
    if name == "records" and row["path"].rsplit("-", 3)[0] in had["tasks"]:
        return False  # It would pass for the result of a goal that has not run here.
    is_new = row[_IDENTIFIED[name]] not in had[name]
    intake.already_here += not is_new and name in ("tasks", "queue")
    return is_new


def _arriving(entry: Json, shifts: dict[tuple[str, str], int], intake: Intake) -> Json:
    name, row = entry["table"], entry["row"]
    for column, value in row.items():
        if value and (name, column) in shifts:
            row[column] = value + shifts[name, column]
        row[column] = _LOCAL.get(column, row[column])
    if name == "records":
        row["content"] = base64.b64decode(row["content"])
    intake.queue_items += name == "queue"
    if name == "tasks":
        intake.tasks.append(row["id"])
        if omitted := entry.get("omitted"):
            intake.warnings.append(
                f"Task {row['id']} came without its secrets ({', '.join(omitted)}). "
                "Apply its task file again."
            )
    return dict(row)


def _last_goal_key(tx: Transaction) -> int:
    """A goal that was removed lives on in its attempts, and its key is not to be used again."""
    return max(tx.scalar(sa.select(sa.func.max(key))) or 0 for key in (Goal.key, Attempt.goal_key))


def _shifts(tx: Transaction, last_goal_key: int) -> dict[tuple[str, str], int]:
    shifts: dict[tuple[str, str], int] = {}
    for (name, column), references in _SERIALS.items():
        highest = tx.scalar(sa.select(sa.func.max(_TABLES[name].c[column]))) or 0
        if highest and name == "goals":
            # Past the export's own keys too, or a goal could get another's idempotency key.
            highest = max(highest, last_goal_key)
        shifts |= dict.fromkeys([(name, column), *references], highest)
    return shifts


def _advance_sequences(tx: Transaction) -> None:
    for name, column in _SERIALS:
        table = _TABLES[name]
        highest = (
            _last_goal_key(tx)
            if name == "goals"
            else tx.scalar(sa.select(sa.func.max(table.c[column]))) or 0
        )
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
        spec.validate(settings, may_be_empty=True)
    except (TypeError, AttributeError, InvalidInputError) as error:
        raise _damaged(f"task {task.id} is not valid: {error}") from None
    findings = {None, *tx.scalars(sa.select(Finding.number).filter_by(task_id=task.id))}
    for content in tx.scalars(sa.select(Brief.content).filter_by(task_id=task.id)):
        changed = (number for first, _, last in content["changes"] for number in (first, last))
        if {*changed, *content["unchanged"], *content["retracted"], *content["earlier"]} - findings:
            raise _damaged(f"a brief of task {task.id} names a finding that is missing")


def _damaged(how: str) -> InvalidInputError:
    return InvalidInputError(
        f"The export is damaged: {how}. Nothing was imported; export it again."
    )
