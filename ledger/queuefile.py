"""The workspace's `memory/task-resume-queue.json`: taken in once, and then kept as a mirror."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from sqlalchemy import select

from long_term_task.ledger import limits, queue, textfile, workdir
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.models import QueueItem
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
    entries = textfile.parse_json(text.rstrip() or "[]", str(path), "Fix it, or move it away.")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InvalidInputError(f"{path} must hold a list of items. Fix it, or move it away.")
    rows = tx.execute(select(QueueItem.id, QueueItem.title_digest))
    known = {row.id: row.title_digest for row in rows}
    added, seen = [], set[str]()
    for number, entry in enumerate(entries, start=1):
        try:
            if item := _new_item(tx, textfile.fields_of(entry), known, seen):
                added.append(item)
        except InvalidInputError as error:
            error.args = (f"{path}, item {number}: {error}",)
            raise
    if added:
        queue.require_room(tx, len(added))
        tx.add_all(added)
    return len(added)


def mirror(store: Store, path: Path) -> None:
    """Under the write lock, so that an older queue can't overwrite a newer one."""
    with store.write() as tx:
        if _is_as_seen(tx, path):  # Otherwise it has items that are yet to be taken in.
            items = [queue.as_json(item) for item in tx.scalars(queue.queued())]
            text = json.dumps(items, ensure_ascii=False, indent=2) + "\n"
            if hashlib.sha256(text.encode()).hexdigest() != tx.setting(_setting(path)):
                workdir.write_atomically(path, text)
                _remember(tx, path)


def _new_item(
    tx: Transaction, entry: dict[str, Any], known: dict[str, str], seen: set[str]
) -> QueueItem | None:
    """None if the ledger has it already; a queued item then takes the entry's text, if newer."""
    fields = ("title", "context", "acceptance", "source", "session")
    work = Work(*(_as_text(entry.get(name)) for name in fields))
    by_content = hashlib.sha256(ascii((work.title, work.context)).encode()).hexdigest()[:12]
    item_id = limits.require_title(str(entry.get("id") or by_content), "The id", 200)
    # Ids made from the clock or a counter can collide, and both items must be kept.
    title = queue.title_digest(work.title)
    if item_id in seen or known.get(item_id, title) != title:
        item_id = f"{item_id}-{by_content}"
    if item_id in seen:
        return None
    seen.add(item_id)
    updated_at = parse_past(entry.get("updated_at"))
    if item_id in known:
        item = queue.find(tx, item_id)
        if item.state == "queued" and (updated_at or 0) > item.updated_at:
            queue.revise(tx, item, work)
        return None
    item = queue.draft(tx, work, item_id)
    item.created_at = parse_past(entry.get("created_at")) or tx.now
    item.updated_at = updated_at or item.created_at
    return item


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_as_seen(tx: Transaction, path: Path) -> bool:
    return tx.setting(_setting(path)) == _digest(path)


def _remember(tx: Transaction, path: Path) -> None:
    tx.set_setting(_setting(path), _digest(path))


def _setting(path: Path) -> str:
    return f"queue_file.{path}"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
