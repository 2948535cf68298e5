"""The workspace's `memory/task-resume-queue.json`: taken in once, and then kept as a mirror."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from long_term_task.ledger import limits, queue, textfile, workdir
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.queue import Work
from long_term_task.ledger.store import Store, Transaction
from long_term_task.ledger.times import parse_past

_LARGEST_BYTES = 1 << 30


def path_for(store: Store) -> Path | None:
    """None if there is none. A link is not followed, since a cloned repository can supply one."""
    path = store.work_dir.parent / "memory" / "task-resume-queue.json"
    return path if path.is_file() and not (path.is_symlink() or path.parent.is_symlink()) else None


def take_in_changes(store: Store, tx: Transaction, path: Path) -> None:
    """Take in what ltt itself didn't write. The first such file is also kept as it was."""
    if _is_as_seen(tx, path):
        return
    take_in(tx, path)
    original = store.work_dir / "task-resume-queue.original.json"
    if not original.exists():
        original.write_bytes(path.read_bytes())
    _remember(tx, path)


def take_in(tx: Transaction, path: Path) -> int:
    """Add the file's items that the ledger has never had. Returns how many."""
    text = textfile.read(path, _LARGEST_BYTES, str(path))
    try:
        entries = json.loads(text.strip() or "[]")
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not JSON ({error}). Fix it, or move it away.") from None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InvalidInputError(f"{path} must hold a list of items. Fix it, or move it away.")
    added, seen = 0, set[str]()
    for number, entry in enumerate(entries, start=1):
        try:
            added += _take_item(
                tx, {key.strip().lower(): value for key, value in entry.items()}, seen
            )
        except InvalidInputError as error:
            error.args = (f"{path}, item {number}: {error}",)
            raise
    return added


def mirror(store: Store, path: Path) -> None:
    """Under the write lock, so that an older queue can't overwrite a newer one."""
    with store.write() as tx:
        if _is_as_seen(tx, path):  # Otherwise it has items that are yet to be taken in.
            items = [queue.as_json(item) for item in tx.scalars(queue.queued())]
            workdir.write_atomically(path, json.dumps(items, ensure_ascii=False, indent=2) + "\n")
            _remember(tx, path)


def _take_item(tx: Transaction, entry: dict[str, Any], seen: set[str]) -> bool:
    fields = ("title", "context", "acceptance", "source", "session")
    work = Work(*("" if entry.get(name) is None else str(entry[name]) for name in fields))
    by_content = hashlib.sha256(ascii((work.title, work.context)).encode()).hexdigest()[:12]
    item_id = limits.require_title(str(entry.get("id") or by_content), "The id", 200)
    if item_id in seen:  # Ids made from the clock can collide, and both items must be kept.
        item_id = f"{item_id}-{by_content}"
    seen.add(item_id)
    if queue.by_id(tx, item_id):
        return False
    item = queue.create(tx, work, item_id)
    item.created_at = parse_past(entry.get("created_at")) or tx.now
    item.updated_at = parse_past(entry.get("updated_at")) or item.created_at
    return True


def _is_as_seen(tx: Transaction, path: Path) -> bool:
    return tx.setting(f"queue_file.{path}") == _digest(path)


def _remember(tx: Transaction, path: Path) -> None:
    tx.set_setting(f"queue_file.{path}", _digest(path))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
