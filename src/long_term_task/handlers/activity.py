"""Whether files have changed, for a folder that has no checkpoints."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

_MOST_FILES = 50_000
_CACHES = ("__pycache__", "node_modules")


def has_changed(folder: str, since: float, work_dir: Path) -> bool:
    """By the times of files and folders. Hidden ones and caches don't count, nor do ltt's own."""
    for path in islice(_paths(os.path.realpath(folder), os.path.realpath(work_dir)), _MOST_FILES):
        with suppress(OSError):  # It has just gone.
            if os.lstat(path).st_mtime > since:
                return True
    return False


def _paths(root: str, own: str) -> Iterator[str]:
    for folder, below, files in os.walk(root):
        below[:] = [
            name
            for name in below
            if not (name.startswith(".") or name in _CACHES or os.path.join(folder, name) == own)
        ]
        yield folder
        yield from (os.path.join(folder, name) for name in files if not name.startswith("."))
