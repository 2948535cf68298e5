"""Committing one goal's changes as the user, and leaving their own changes as they are."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from long_term_task.checkpoints.git import LINK, Entry, Git, joined
from long_term_task.checkpoints.merging import ConflictError, merge
from long_term_task.checkpoints.patches import listed
from long_term_task.checkpoints.shadow import Shadow
from long_term_task.ledger import workdir
from long_term_task.ledger.errors import GitError

Run = Callable[[list[str], Mapping[str, str]], str | None]
"""Runs a command with that environment, and returns its error if it fails."""

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class RefusedCommitError(Exception):
    """Another attempt may mend it."""


class Committed(NamedTuple):
    """A goal's checkpoints, HEAD when it began, and ltt's commit for it."""

    before: str
    after: str
    began_at: str | None
    commit: str


def require_identity(root: Path, env: Mapping[str, str]) -> None:
    if Git.of_user(root, env).attempt("var", "GIT_COMMITTER_IDENT") is None:
        raise GitError("`commit` needs to know who you are. Set git's user.name and user.email.")


def commit(
    shadow: Shadow,
    before: str,
    after: str,
    subject: str,
    run: Run,
    *,
    began_at: str | None = None,
    put_back: Iterable[str] = (),
    branch: str | None = None,
) -> str | None:
    """Returns the commit, or None if HEAD has it all. `began_at` was HEAD when the goal began.

    With `branch`, the tree is the task's own, so no change in it is the user's.
    """
    user, head = shadow.user, shadow.user.resolve("HEAD")
    _require_ready(user, branch)
    changes = shadow.git.changes(before, after)
    # The agent may have committed a protected file, which has been put back since.
    committed = user.changes(began_at, head) if head else {}
    restored = committed.keys() & set(put_back) - changes.keys()
    present = shadow.git.files(after, restored)
    changes |= {path: (present.get(path), present.get(path)) for path in restored}
    paths = _committable(shadow, changes)
    at_head, at_start = user.files(head, paths), user.files(began_at, paths)
    entries, mixed, shared = {}, [], set()
    for path in paths:
        tip = at_head.get(path)
        old, new = (_as_stored(shadow, path, each, tip) for each in changes[path])
        if branch or old in (tip, at_start.get(path)):
            entries[path] = new
            continue
        shared.add(path)
        try:
            entries[path] = merge(user, old, new, tip)
        except ConflictError:
            mixed.append(path)
    if mixed:
        raise GitError(
            f"The goal changed lines that were already changed and not committed, in "
            f"{listed(mixed)}. Commit those files yourself, and run the task again."
        )
    return _commit(shadow, head, entries, entries.keys() - shared, subject, run)


def revert(shadow: Shadow, goals: Sequence[Committed], subject: str, run: Run) -> str | None:
    """Take the goals, newest first, off the branch.

    It goes by the commits: an undo also brings back uncommitted work that a goal had overwritten.
    """
    user, head = shadow.user, shadow.user.resolve("HEAD")
    _require_ready(user, None)
    entries: dict[str, Entry | None] = {}
    for goal in goals:
        changes = shadow.git.changes(goal.before, goal.after)
        commits = goal.began_at, user.resolve(f"{goal.commit}^"), goal.commit, head
        at_start, at_parent, made, at_head = (user.files(each, changes) for each in commits)
        for path in _committable(shadow, changes):
            first = at_start.get(path)
            was_clean = first == _as_stored(shadow, path, changes[path][0], first)
            old = first if was_clean else at_parent.get(path)
            try:
                entries[path] = merge(
                    user, made.get(path), old, entries.get(path, at_head.get(path))
                )
            except ConflictError:
                raise GitError(f"Later commits changed the same lines of {path}.") from None
    return _commit(shadow, head, entries, set(), subject, run)


def differing(shadow: Shadow, tree: str, stored: Mapping[str, Entry | None]) -> list[str]:
    """Of files as the user's repository has them, those that the checkpoint has otherwise."""
    files = shadow.git.files(tree, stored)
    return [p for p, entry in stored.items() if entry != _as_stored(shadow, p, files.get(p), entry)]


def _commit(
    shadow: Shadow,
    head: str | None,
    entries: Mapping[str, Entry | None],
    own: set[str],
    subject: str,
    run: Run,
) -> str | None:
    user = shadow.user
    at_head = user.files(head, entries)
    if not (entries := {path: new for path, new in entries.items() if new != at_head.get(path)}):
        return None
    _commit_alone(shadow, head, entries, subject, run)
    made = user.line("rev-parse", "HEAD")
    _update_index(user, head, made, own)
    return made


def _require_ready(user: Git, branch: str | None) -> None:
    folder = Path(user.line("rev-parse", "--absolute-git-dir"))
    if any((folder / name).exists() for name in _UNFINISHED):
        raise RefusedCommitError("ltt can't commit during a merge or a rebase. Finish that first.")
    if branch and user.line("symbolic-ref", "--quiet", "HEAD", ok=1) != f"refs/heads/{branch}":
        raise RefusedCommitError(f"The work belongs on the branch {branch}. Switch back to it.")


def _committable(shadow: Shadow, changed: Iterable[str]) -> list[str]:
    """Not those that git ignores, and not those of a submodule."""
    paths = [
        path
        for path in changed
        if not any(workdir.is_repository(f"{shadow.root}/{p}") for p in Path(path).parents[:-1])
    ]
    asked = joined(f"./{path}" for path in paths if (shadow.root / path).is_file())
    ignored = set(shadow.user.names("check-ignore", "-z", "--stdin", stdin=asked, ok=1))
    return [path for path in paths if f"./{path}" not in ignored]


def _as_stored(shadow: Shadow, path: str, entry: Entry | None, tip: Entry | None) -> Entry | None:
    """As `git add` would store it: through the user's filters, and with their line endings."""
    if entry is None:
        return None
    user, content = shadow.user, shadow.git.read(entry)
    if entry.mode == LINK:
        return Entry(LINK, user.store(content))
    mode = entry.mode
    if user.line("config", "--type=bool", "core.fileMode", ok=1) == "false":
        mode = tip.mode if tip else "100644"
    stored = user.store(content, f"--path={path}")
    if tip and b"\r\n" in content and b"\r\n" in user.read(tip):  # Git leaves such a file alone.
        stored = user.store(content)
    return Entry(mode, stored)


def _commit_alone(
    shadow: Shadow, head: str | None, entries: Mapping[str, Entry | None], subject: str, run: Run
) -> None:
    """From an index of its own, as git does for `git commit FILE`."""
    index = shadow.root / shadow.user.line("rev-parse", "--git-path", "index")
    with tempfile.TemporaryDirectory(dir=shadow.folder) as folder:
        git = shadow.user.using(GIT_INDEX_FILE=Path(folder, "index"))
        with suppress(FileNotFoundError):  # The copy saves git from reading every file.
            shutil.copy2(index, Path(folder, "index"))
        git("read-tree", "--reset", head or git.empty_tree())
        git.stage(entries)
        message = ("--cleanup=whitespace", f"--message={subject}")
        if error := run(["git", "-C", str(shadow.root), "commit", "--quiet", *message], git.env):
            raise RefusedCommitError(error)


def _update_index(user: Git, old: str | None, new: str, own: set[str]) -> None:
    """What the user has staged stays staged, on top of the new commit."""
    changes = user.changes(old, new)
    rows = (row.partition("\t") for row in user.names("ls-files", "-z", "--stage"))
    staged = {path: Entry(*about.split()[:2]) for about, _, path in rows if path in changes}
    entries = {}
    for path, (was, now) in changes.items():
        try:
            entries[path] = merge(user, was, now, staged.get(path))
        except ConflictError:
            if path in own:  # The agent staged an earlier version.
                entries[path] = now
    user.stage(entries)
