"""The workspace's `memory/task-resume-queue.json`: imported once, and then kept as a mirror."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from long_term_task.ledger import limits, textfile, workdir
from long_term_task.ledger.db.models import QueueItem
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.resume import queue
from long_term_task.ledger.resume.queue import Work
from long_term_task.ledger.times import parse_past
from long_term_task.text import shorten, text_or_json

_LARGEST_BYTES = 1 << 30
_ID_CHARS = 200
_TEXT_FIELDS = ("title", "context", "acceptance", "source", "session")


@dataclass
class _Entry:
    id: str
    by_content: str
    work: Work
    note: str
    created_at: float | None
    updated_at: float | None


def path_for(store: Store) -> Path | None:
    """None if there is none. A link is not followed, since a cloned repository can supply one."""
    path = store.work_dir.parent / "memory" / "task-resume-queue.json"
    return path if path.is_file() and not (path.is_symlink() or path.parent.is_symlink()) else None


def take_in_changes(store: Store, tx: Transaction, path: Path) -> None:
    """Import the file if another program has written it.

    The mirror will replace the file, so it is kept if it is the first or an item was altered.
    """
    if _is_unchanged(tx, path):
        return
    original = first = store.own_dir / "task-resume-queue.original.json"
    if first.exists() and _digest(first) != (digest := _digest(path)):
        original = first.with_suffix(f".{digest[:12]}.json")
    _, warnings = take_in(tx, path, original)
    if (warnings or original == first) and not original.exists():
        original.touch(0o600)
        original.write_bytes(path.read_bytes())
    _store_digest(tx, path)


def take_in(tx: Transaction, path: Path, original: Path) -> tuple[int, list[str]]:
    """Add the items that the ledger has never had. Returns how many, and what was altered."""
    text = textfile.read(path, _LARGEST_BYTES, str(path))
    entries = textfile.parse_json(text.rstrip() or "[]", str(path), "Fix it, or move it away.")
    if not isinstance(entries, list):
        raise InvalidInputError(f"{path} must hold a list of items. Fix it, or move it away.")
    rows = tx.execute(select(QueueItem.id, QueueItem.title_digest))
    known = {row.id: row.title_digest for row in rows}
    added, warnings, seen = [], [], set[str]()
    for number, written in enumerate(entries, start=1):
        entry = _entry(written, original)
        if item := _new_item(tx, entry, known, seen):
            added.append(item)
        if entry.note:
            warnings.append(f"Item {number}: {entry.note}")
    if added:
        queue.require_room(tx, len(added))
        tx.add_all(added)
    return len(added), warnings


def mirror(store: Store, path: Path) -> None:
    """Under the write lock, so that an older queue can't overwrite a newer one."""
    with store.write() as tx:
        if _is_unchanged(tx, path):  # Otherwise it has items that are yet to be imported.
            items = [queue.as_json(item) for item in tx.scalars(queue.queued())]
            text = json.dumps(items, ensure_ascii=False, indent=2) + "\n"
            if hashlib.sha256(text.encode()).hexdigest() != tx.setting(_setting(path)):
                workdir.write_atomically(path, text)
                _store_digest(tx, path)


def _entry(written: object, original: Path) -> _Entry:
    """Any item comes in. What can't be stored as it is gets a note in the item's context."""
    faults = []
    try:
        fields = textfile.fields_of(written)
    except InvalidInputError:
        fields = {"context": written}
        faults.append("its fields could not be read")
    given = {name: _as_text(fields.get(name)).strip() for name in _TEXT_FIELDS}
    by_content = hashlib.sha256(ascii((given["title"], given["context"])).encode()).hexdigest()[:12]
    given["id"] = str(fields.get("id") or "").strip() or by_content
    if not given["title"]:
        given["title"] = "Untitled"
        faults.append("it had no title")
    times = dict.fromkeys(("created_at", "updated_at"))
    for name in times:
        try:
            times[name] = parse_past(fields.get(name))
        except InvalidInputError:
            faults.append(f"its {name} was not a time")
    kept = {}
    for name, text in given.items():
        storable = limits.storable(text)
        if storable != text:
            faults.append(f"characters in its {name} were replaced")
        kept[name] = _shortened(name, storable)
        if kept[name] != storable:
            faults.append(f"its {name} was shortened")
    note = ""
    if faults:
        note = limits.storable(f"{', and '.join(faults)}. The original is in {original}.")
        kept["context"] = _shortened(
            "context", f"{kept['context']}\n\n[From the queue file: {note}]"
        )
    return _Entry(kept.pop("id"), by_content, Work(**kept), note, **times)


def _shortened(name: str, text: str) -> str:
    """Both ends stay, since the next step is often last."""
    if name in ("id", "title"):
        return shorten(text, _ID_CHARS if name == "id" else limits.TITLE_CHARS)
    limit = limits.ENTRY_BYTES if name in ("context", "acceptance") else limits.TITLE_CHARS
    if len(data := text.encode()) <= limit:
        return text
    half = (limit - len(" … ".encode())) // 2
    return " … ".join(end.decode(errors="ignore") for end in (data[:half], data[-half:]))


def _new_item(
    tx: Transaction, entry: _Entry, known: dict[str, str], seen: set[str]
) -> QueueItem | None:
    """None if the ledger has it already; a queued item then takes the entry's text, if newer."""
    item_id, work = entry.id, entry.work
    # Ids made from the clock or a counter can collide, and both items must be kept.
    title = queue.title_digest(work.title)
    if item_id in seen or known.get(item_id, title) != title:
        item_id = f"{item_id}-{entry.by_content}"
    if item_id in seen:
        return None
    seen.add(item_id)
    if item_id in known:
        item = queue.find(tx, item_id)
        if item.state == "queued" and (entry.updated_at or 0) > item.updated_at:
            queue.revise(tx, item, work)
        return None
    item = queue.draft(tx, work, item_id)
    item.created_at = entry.created_at or tx.now
    item.updated_at = entry.updated_at or item.created_at
    return item


def _as_text(value: object) -> str:
    return "" if value is None else text_or_json(value)


def _is_unchanged(tx: Transaction, path: Path) -> bool:
    return tx.setting(_setting(path)) == _digest(path)


def _store_digest(tx: Transaction, path: Path) -> None:
    tx.set_setting(_setting(path), _digest(path))


def _setting(path: Path) -> str:
    return f"queue_file.{path}"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
