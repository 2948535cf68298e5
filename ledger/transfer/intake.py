"""Telling which format a path holds, and what an import may and may not set going."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from long_term_task.ledger import events, plan, queuefile, spec, tasks, textfile, workdir
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.models import MIRRORED_EVENT, Task
from long_term_task.ledger.store import Store, Transaction
from long_term_task.ledger.transfer import Intake, dump, folders, todos


def take_in(store: Store, path: Path, timezone: str) -> Intake:
    """All or nothing. A task that could run or send something waits for the user's `resume`."""
    with store.write() as tx, _as_history(tx):
        intake = _read(tx, path, timezone)
        # A TODO ledger brings only titles, also when it adds them to a task that was here.
        for task_id in intake.tasks if intake.format != "TODO ledger" else ():
            if _can_act(tx, task := tx.get_one(Task, task_id)):
                task.paused_by = "import"
                intake.paused.append(task_id)
        intake.warnings += _shared_names(tx, set(intake.tasks))
        tasks.note_deployment_change(tx)
    return intake


def take_in_own(store: Store, timezone: str) -> list[str]:
    """What older tools left in this very work directory or file. Returns warnings."""
    rows = todos.read(store.file) if store.file else None
    with store.write() as tx, _as_history(tx):
        if tx.setting(store.opened_mark):
            return []
        tx.set_setting(store.opened_mark, "yes")
        warnings = todos.take_in(tx, rows or [], timezone).warnings
        return warnings + folders.take_in(tx, store.work_dir, timezone, strict=False).warnings


@contextmanager
def _as_history(tx: Transaction) -> Iterator[None]:
    """The events that come in are not news for Prefect's automations."""
    was_up_to_date = int(tx.setting(MIRRORED_EVENT) or 0) >= events.last_id(tx)
    yield
    if was_up_to_date:
        tx.set_setting(MIRRORED_EVENT, str(events.last_id(tx)))


def _shared_names(tx: Transaction, arrived: set[str]) -> list[str]:
    rows = tx.execute(tasks.listed().with_only_columns(Task.id, Task.name)).all()
    taken = {name for task_id, name in rows if task_id not in arrived}
    return [
        f"Task {task_id} is named {name!r}, like one that was here. Use ids, or delete one."
        for task_id, name in rows
        if task_id in arrived and name in taken
    ]


def _can_act(tx: Transaction, task: Task) -> bool:
    settings = [task.settings, *(goal.settings for goal in plan.all_goals(tx, task))]
    return any(map(spec.has_commands, settings)) or bool(task.settings.get("notify"))


def _read(tx: Transaction, path: Path, timezone: str) -> Intake:
    if path.is_dir():
        for folder in (path, path / workdir.NAME):
            if folders.task_folders(folder):
                return folders.take_in(tx, folder, timezone, strict=True)
        raise _unknown(path)
    try:
        with path.open("rb") as file:
            return _read_file(tx, path, file, timezone)
    except OSError as error:
        raise InvalidInputError(f"Can't read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InvalidInputError(f"{path} is not UTF-8 or UTF-16 text. Export it again.") from None


def _read_file(tx: Transaction, path: Path, file: io.BufferedReader, timezone: str) -> Intake:
    head = file.peek(200)[:200]  # A pipe can't be read twice.
    if head.startswith(b"SQLite format 3") and (rows := todos.read(path)) is not None:
        return todos.take_in(tx, rows, timezone)
    # UTF-8 that is cut inside a character can pass for GBK.
    encoding = (textfile.encoding_of(head) or "utf-8").replace("gb18030", "utf-8")
    opening = head.decode(encoding, errors="ignore").lstrip()
    if opening.lstrip('[{" \t\r\n').startswith(dump.MARKER):
        return dump.load(tx, io.TextIOWrapper(file, encoding))
    if opening.startswith("[") and path.is_file():
        return Intake("queue file", queue_items=queuefile.take_in(tx, path))
    raise _unknown(path)


def _unknown(path: Path) -> InvalidInputError:
    return InvalidInputError(
        f"{path} is not an export, an older work directory, a TODO ledger or a queue file. For a "
        "ledger of this ltt, run `ltt export` there; for a task file, use `ltt apply`."
    )
