"""Writing a checkpoint's files into the working tree, and saving whatever that replaces."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from long_term_task.checkpoints import patches
from long_term_task.checkpoints.git import LINK, Entry
from long_term_task.checkpoints.shadow import Shadow


def obstacles(shadow: Shadow, now: str, wanted: str) -> list[str]:
    """What no checkpoint has, such as an ignored file, and stands where a file is to go."""
    changes = shadow.git.changes(now, wanted)
    found = []
    for path, (_, entry) in changes.items():
        if entry and (blocker := _in_the_way(shadow.root, path)):
            inside = blocker.rglob("*") if _is_folder(blocker) else [blocker]
            names = (str(each.relative_to(shadow.root)) for each in inside if not _is_folder(each))
            found += [name for name in names if name not in changes]
    return found


def restore(shadow: Shadow, now: str, wanted: str, cwd: str | None = None) -> Path:
    """Returns a folder with the files as they were, and a patch that brings them back."""
    changes = shadow.git.changes(now, wanted)
    (kept := shadow.folder.parent / "saved").mkdir(exist_ok=True)
    saved = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=kept))
    (saved / "changes.patch").write_bytes(patches.whole(shadow, wanted, now))
    for path, (old, _) in changes.items():  # All are saved before any is touched.
        if old and os.path.lexists(file := shadow.root / path):
            shutil.copy2(file, _made_room(saved / "files" / path), follow_symlinks=False)
    for path, (_, entry) in changes.items():
        if not entry:
            _remove(shadow.root, path, cwd)
    for path, (_, entry) in changes.items():
        if entry:
            if blocker := _in_the_way(shadow.root, path):
                shutil.move(blocker, _made_room(saved / "moved" / blocker.relative_to(shadow.root)))
            _write(_made_room(shadow.root / path), entry, shadow.git.read(entry))
    return saved


def _in_the_way(root: Path, path: str) -> Path | None:
    for parent in reversed(Path(path).parents[:-1]):
        if os.path.lexists(root / parent) and not _is_folder(root / parent):
            return root / parent
    return root / path if _is_folder(root / path) else None


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _made_room(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def _remove(root: Path, path: str, cwd: str | None) -> None:
    (root / path).unlink(missing_ok=True)
    with suppress(OSError):  # The first folder that is not empty ends it.
        for parent in Path(path).parents[:-1]:
            if cwd and root / parent == Path(cwd).resolve():
                break
            (root / parent).rmdir()


def _write(file: Path, entry: Entry, content: bytes) -> None:
    """A file keeps its permissions, but for the right to run it."""
    temporary = file.with_name(f".ltt-{os.urandom(4).hex()}")
    try:
        if entry.mode == LINK:
            temporary.symlink_to(os.fsdecode(content))
        else:
            temporary.touch(exist_ok=False)
            is_plain = file.is_file() and not file.is_symlink()
            mode = (file if is_plain else temporary).stat().st_mode & 0o777
            runnable = mode | (mode & 0o444) >> 2 if entry.mode == "100755" else mode & ~0o111
            with temporary.open("wb") as opened:
                temporary.chmod(runnable)
                opened.write(content)
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)
