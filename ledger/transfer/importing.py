"""Detect a path's format and import it, without starting work or notifying anyone."""

from __future__ import annotations

import io
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from long_term_task.ledger import events, workdir
from long_term_task.ledger.db.models import MIRRORED_EVENT, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph
from long_term_task.ledger.resume import file_mirror
from long_term_task.ledger.specs import spec
from long_term_task.ledger.transfer import MARKER, ImportResult, dump, folders, todos


def import_path(store: Store, path: Path, timezone: str) -> ImportResult:
    """Import in one transaction. Tasks with commands or receivers are paused until `resume`."""
    with _opened(path, timezone) as load, store.write() as tx, _skipping_mirror(tx):
        result = load(tx)
        # A TODO ledger has only titles, so it must not pause an existing task that it adds to.
        for task_id in result.tasks if result.format != "TODO ledger" else ():
            if _has_side_effects(tx, task := tx.get_one(Task, task_id)):
                task.paused_by = "import"
                result.paused.append(task_id)
        result.warnings += _name_clashes(tx, set(result.tasks))
        tasks.note_deployment_change(tx)
        tx.log("data_imported", tasks=len(result.tasks), queue_items=result.queue_items)
    return result


def import_on_first_open(store: Store, timezone: str) -> list[str]:
    """Import older tools' data from the store's own folder or file, once. Returns warnings."""
    rows = todos.read(store.file) if store.file else None
    with store.write() as tx, _skipping_mirror(tx):
        if tx.setting(store.opened_mark):
            return []
        tx.set_setting(store.opened_mark, "yes")
        warnings = todos.load(tx, rows or [], timezone).warnings
        return warnings + folders.load(tx, store.work_dir, timezone, strict=False).warnings


@contextmanager
def _skipping_mirror(tx: Transaction) -> Iterator[None]:
    """Mark imported events as already sent to Prefect, so that they trigger no automation."""
    was_up_to_date = int(tx.setting(MIRRORED_EVENT) or 0) >= events.last_id(tx)
    yield
    if was_up_to_date:
        tx.set_setting(MIRRORED_EVENT, str(events.last_id(tx)))


def _name_clashes(tx: Transaction, imported: set[str]) -> list[str]:
    rows = tx.execute(tasks.listed().with_only_columns(Task.id, Task.name)).all()
    taken = {name for task_id, name in rows if task_id not in imported}
    return [
        f"Task {task_id} is named {name!r}, like one that was here. Use ids, or delete one."
        for task_id, name in rows
        if task_id in imported and name in taken
    ]


def _has_side_effects(tx: Transaction, task: Task) -> bool:
    settings = [task.settings, *(goal.settings for goal in graph.all_goals(tx, task))]
    return any(map(spec.has_commands, settings)) or bool(task.settings.get("notify"))


@contextmanager
def _opened(path: Path, timezone: str) -> Iterator[Callable[[Transaction], ImportResult]]:
    """Yield the path's loader. A pipe is read to its end here, before the ledger is locked."""
    try:
        with ExitStack() as stack:
            if path.is_dir():
                folder = _older_work_dir(path)
                yield lambda tx: folders.load(tx, folder, timezone, strict=True)
                return
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            if not path.is_file():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            yield _loader(path, file, timezone)
    except OSError as error:
        raise InvalidInputError(f"Can't read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InvalidInputError(f"{path} is not UTF-8 or UTF-16 text. Export it again.") from None


def _older_work_dir(path: Path) -> Path:
    for folder in (path, path / workdir.NAME):
        if folders.task_folders(folder):
            return folder
    raise _unknown(path)


def _loader(path: Path, file: IO[bytes], timezone: str) -> Callable[[Transaction], ImportResult]:
    file.seek(0)
    head = file.read(200)
    file.seek(0)
    encoding = json.detect_encoding(head)
    opening = head.decode(encoding, errors="ignore").lstrip()
    if opening.lstrip('[{" \t\r\n').startswith(MARKER):
        return lambda tx: dump.load(tx, io.TextIOWrapper(file, encoding))
    if path.is_file():  # The other formats are opened again by path, which a pipe can't be.
        if head.startswith(b"SQLite format 3") and (rows := todos.read(path)) is not None:
            return lambda tx: todos.load(tx, rows, timezone)
        if opening.startswith("["):
            return lambda tx: _queue_file(tx, path)
    raise _unknown(path)


def _queue_file(tx: Transaction, path: Path) -> ImportResult:
    added, warnings = file_mirror.take_in(tx, path, original=path)
    return ImportResult("queue file", queue_items=added, warnings=warnings)


def _unknown(path: Path) -> InvalidInputError:
    return InvalidInputError(
        f"{path} is not an export, an older work directory, a TODO ledger or a queue file. For a "
        "ledger of this ltt, run `ltt export` there; for a task file, use `ltt apply`."
    )
