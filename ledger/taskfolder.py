"""Removing ltt's files from a task's folder, where users and older tools keep files too."""

from __future__ import annotations

import re
from pathlib import Path

from long_term_task import log


def discard(task_dir: Path) -> None:
    """The folder itself goes only if nothing else is in it."""
    for cycle in task_dir.glob("logs/*"):
        if cycle.name.isdigit():
            discard_logs(cycle)
    _discard(task_dir / "logs")
    _discard(task_dir / "briefs", r"brief-\d{4,}\.md")
    # Without ltt's lock beside it, the whiteboard is an older tool's.
    is_ours = (task_dir / ".whiteboard.lock").exists()
    _discard(task_dir, r"whiteboard\.json|\.whiteboard\.lock" if is_ours else "")
    with log.ignoring("remove a task's folder", OSError):
        ignore = task_dir / ".gitignore"
        if list(task_dir.iterdir()) == [ignore] and ignore.read_bytes() == b"*\n":
            _discard(task_dir, r"\.gitignore")


def discard_logs(cycle_dir: Path) -> None:
    _discard(cycle_dir, r"\d+\.log")


def _discard(folder: Path, names: str = "") -> None:
    with log.ignoring("remove a task's files", OSError):
        for path in folder.iterdir():
            if re.fullmatch(names, path.name):
                path.unlink()
        folder.rmdir()
