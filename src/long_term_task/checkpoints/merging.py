"""Carrying one change over to another version of a file."""

from __future__ import annotations

import tempfile
from pathlib import Path

from long_term_task.checkpoints.git import LINK, Entry, Git


class ConflictError(Exception):
    """Both sides changed the same lines, or a file that has none."""


def merge(git: Git, was: Entry | None, now: Entry | None, onto: Entry | None) -> Entry | None:
    """`onto`, changed as `was` was changed to `now`."""
    if onto in (was, now):
        return now
    if was == now:
        return onto
    if not (was and now and onto) or LINK in (was.mode, now.mode, onto.mode):
        raise ConflictError
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("onto", "was", "now")]
        for file, entry in zip(files, (onto, was, now), strict=True):
            file.write_bytes(git.read(entry))
        merged = git.attempt("merge-file", "--stdout", *files)
    if merged is None:
        raise ConflictError
    return Entry(now.mode if onto.mode == was.mode else onto.mode, git.store(merged))
