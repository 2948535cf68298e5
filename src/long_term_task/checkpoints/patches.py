"""The difference between two checkpoints, as a patch and as a list of files."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from long_term_task.checkpoints.shadow import Shadow
from long_term_task.ledger import limits, secrets
from long_term_task.ledger.execution.diffs import Content
from long_term_task.ledger.types import ChangedFile

_PATHS_NAMED = 20
_DIFF = ("-c", "core.quotePath=false", "diff-tree", "-r", "--no-renames")


def whole(shadow: Shadow, before: str, after: str) -> bytes:
    """With binary files and secrets, so that it applies."""
    return shadow.git(*_DIFF, "--patch", "--binary", before, after)


def describe(shadow: Shadow, before: str, after: str, held: Sequence[bytes]) -> Content:
    """What may be stored and shown. `held` are the secrets that the goal was given."""
    if before == after:
        return Content([], "")
    changes, files, has_secret = shadow.git.changes(before, after), [], False
    for row in shadow.git.names(*_DIFF, "--numstat", "-z", before, after):
        added, removed, path = row.split("\t", 2)
        old, new = changes[path]
        is_binary = added == "-"
        file: ChangedFile = {
            "path": limits.storable(path),
            "change": "changed" if old and new else "added" if new else "deleted",
            "added": None if is_binary else int(added),
            "removed": None if is_binary else int(removed),
        }
        files.append(file)
        for content in (shadow.git.read(e) for e in (old, new) if e and is_binary and held):
            has_secret |= any(each in content for each in held)
    exact = os.fsdecode(shadow.git(*_DIFF, "--patch", before, after))
    shown = masked(exact, held)
    stored = _within_limit(limits.storable(shown))
    is_exact = stored == exact and all(each["added"] is not None for each in files)
    return Content(files, stored, is_exact, has_secret or shown != exact)


def masked(patch: str, held: Sequence[bytes]) -> str:
    """No line is added or lost, so that the rest can still be read."""
    for secret in sorted(map(os.fsdecode, held), key=len, reverse=True):
        if "\n" not in secret:  # Each of its long lines is a secret too.
            patch = patch.replace(secret, secrets.MASK)
    # Apart from its line, a minus sign doesn't pass for the start of a longer word.
    files = _by_file(re.sub(r"(?m)^-", "- ", patch))
    return re.sub(r"(?m)^- ", "-", "".join(map(secrets.mask_in_code, files)))


def listed(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _PATHS_NAMED} more" if len(paths) > _PATHS_NAMED else ""
    return limits.storable(", ".join(paths[:_PATHS_NAMED])) + more


def _within_limit(patch: str) -> str:
    """A file that doesn't fit keeps only its first line."""
    kept, room = [], limits.PATCH_CHARS
    for each in _by_file(patch):
        part = each if len(each) <= room else each.partition("\n")[0] + "\n"
        if len(part) <= room:
            kept.append(part)
            room -= len(part)
    return "".join(kept)


def _by_file(patch: str) -> list[str]:
    return re.split(r"(?m)^(?=diff --git )", patch)
