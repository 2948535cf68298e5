"""One attempt in a working tree: a checkpoint before and after it, and `protect` in between."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from long_term_task import log
from long_term_task.checkpoints import patches, restoring
from long_term_task.checkpoints.git import Git
from long_term_task.checkpoints.patches import listed
from long_term_task.checkpoints.protecting import Protection
from long_term_task.checkpoints.pulse import Pulse
from long_term_task.checkpoints.shadow import Checkpoint, Shadow
from long_term_task.ledger.db.models import Diff, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import GitError
from long_term_task.ledger.execution import changed_files, diffs
from long_term_task.ledger.execution.diffs import Content, Span
from long_term_task.ledger.execution.trees import Rules

_INSTALLED = ("node_modules", "site-packages")

Write = Callable[[Callable[[Transaction, Task], Any]], Any]


class Watch:
    """Records an open span, be it this process's or one that a dead executor left."""

    def __init__(
        self,
        shadow: Shadow,
        span: Span,
        held: Sequence[bytes],
        write: Write,
        *,
        will_commit: bool = False,
    ) -> None:
        self.shadow, self.span, self._held, self._write = shadow, span, held, write
        self._will_commit = will_commit
        self.pulse = Pulse(shadow, span.token)
        self._protection = Protection(shadow, span.protect, span.cwd)
        self.now = span.start
        """The latest checkpoint."""
        self.seen: str | None = None
        """The checkpoint that `look` described."""
        self._head = shadow.user.resolve("HEAD") if span.protect else None

    def look(self) -> Content:
        """The goal's changes so far. Nothing is put back or stored."""
        self._take_own()
        self.seen = self.now
        return patches.describe(self.shadow, self.span.before, self.now, self._held)

    def guard(self) -> str | None:
        """Put the protected files back. Returns why the attempt fails, if there were any."""
        if not self.span.protect:
            return None
        self.take()
        return self._breach()

    def close(self) -> str | None:
        """Store the goal's diff. Returns what `guard` does."""
        self.take()
        breach = self._breach()
        self._store([])
        return breach

    def close_abandoned(self) -> None:
        if not (self.pulse.exists() and self.shadow.has(self.span.before, self.span.start)):
            self.give_up("Its executor was lost, and so was its checkpoint.")
            return
        unsure = self._take_own()
        self._put_back()
        self._store(unsure)

    def _take_own(self) -> list[str]:
        """Without what changed after its executor died. Returns the files that may have."""
        self.take()
        changes = self.shadow.git.changes(self.span.start, self.now)
        later, unsure = self.pulse.sort(changes)
        self.now = self.shadow.with_entries(self.now, {path: changes[path][0] for path in later})
        return unsure

    def take(self) -> None:
        since = Checkpoint(self.span.start, self.pulse.ignored())
        also = partial(_in_spite_of_ignoring, self._protection, since.ignored)
        self.now = self.shadow.take(since, also).tree

    def _breach(self) -> str | None:
        return " ".join(filter(None, (self._put_back(), self._refuse_commits()))) or None

    def _refuse_commits(self) -> str | None:
        """ltt rewrites no history, so the goal is not done until a commit has restored them."""
        span, shadow = self.span, self.shadow
        found = self._protection.committed(span.before, span.start, self._head)
        self._head = shadow.user.resolve("HEAD") if span.protect else None
        if found:
            copies = {
                path: entry and entry._replace(id=shadow.git.store(shadow.user.read(entry)))
                for path, entry in found.items()
            }
            self._note_refused(self.now, shadow.with_entries(self.now, copies))
        if span.protect and not self._will_commit:
            refused = self._write(lambda tx, _: diffs.put_back(tx, span.key))
            earlier = self._protection.committed(span.before, span.start, span.head)
            found |= {path: entry for path, entry in earlier.items() if path in refused}
        if not found:
            return None
        remedy = "" if self._will_commit else " Commit them as they now are in the working tree."
        return f"Protected files were changed in a commit: {listed(list(found))}.{remedy}"

    def _note_refused(self, allowed: str, tried: str) -> None:
        refused = patches.describe(self.shadow, allowed, tried, self._held)
        self._write(lambda tx, _: diffs.note_put_back(tx, self.span, refused))

    def _put_back(self) -> str | None:
        if not (entries := self._protection.breaches(self.span.before, self.span.start, self.now)):
            return None
        allowed = self.shadow.with_entries(self.now, entries)
        self._note_refused(allowed, self.now)
        saved = restoring.restore(self.shadow, self.now, allowed, self.span.cwd)
        self.now = allowed
        return (
            f"Protected files were changed, so ltt put them back: {listed(list(entries))}. Do the "
            "goal without changing them, or report that it can't be done. The changed files are "
            f"in {saved}."
        )

    def _store(self, unsure: list[str]) -> None:
        content = patches.describe(self.shadow, self.span.before, self.now, self._held)
        self._write(lambda tx, _: diffs.close(tx, self.span, self.now, content, unsure))
        self.pulse.discard()

    def give_up(self, error: object) -> None:
        self._write(lambda tx, _: diffs.give_up_span(tx, self.span, str(error)))
        self.pulse.discard()


def close_abandoned(
    shadow: Shadow, held: Sequence[bytes], write: Write, own: diffs.Key | None = None
) -> None:
    """An attempt that was withdrawn, and is still ending, records itself, unless it is `own`."""
    for span in write(lambda tx, _: diffs.abandoned(tx, str(shadow.root))):
        watch = Watch(shadow, span, held, write)
        if span.key == own or not watch.pulse.is_alive():
            try:
                watch.close_abandoned()
            except (GitError, OSError) as error:
                if span.protect:  # Or what it did to protected files would be the new normal.
                    raise
                watch.give_up(error)


@contextmanager
def watching(
    work_dir: Path,
    rules: Rules,
    cwd: str,
    env: Mapping[str, str],
    held: Sequence[bytes],
    write: Write,
) -> Iterator[Watch | None]:
    """Yields None if no checkpoint can be taken and the goal can do without. The caller closes."""
    with ExitStack() as stack:
        try:
            if rules.tree is None:
                raise GitError(f"{cwd} is not in a git working tree.")
            shadow = Shadow(work_dir, rules.tree, env)
            close_abandoned(shadow, held, write, rules.key)
            span, start = _begin(shadow, rules, cwd, write(lambda tx, _: tx.get(Diff, rules.key)))
            watch: Watch | None = Watch(shadow, span, held, write, will_commit=rules.commits)
            stack.enter_context(Pulse(shadow, span.token).beating(start.ignored))
            write(lambda tx, _: diffs.begin(tx, span))
        except (GitError, OSError) as error:
            cause, watch = str(error), None
            if needing := rules.needs_checkpoints:
                raise GitError(
                    f"`{needing}` needs a checkpoint, and there is none. {cause}"
                ) from None
            write(lambda tx, _: diffs.give_up(tx, rules.key, cause))
        yield watch


def _begin(shadow: Shadow, rules: Rules, cwd: str, row: Diff | None) -> tuple[Span, Checkpoint]:
    """An earlier attempt's changes are carried over, without what others have done since."""
    is_below = Path(cwd).resolve() != shadow.root
    if is_below and Git(Path(cwd), shadow.user.env).attempt("check-ignore", "--quiet", ".") == b"":
        raise GitError(f"Git ignores the folder {cwd}.")
    with log.ignoring("tidy the checkpoints", GitError, level=logging.INFO):
        shadow.tidy()
    earlier = None
    if row and row.files and row.tree == str(shadow.root) and shadow.has(row.before, row.after):
        earlier = str(row.before), str(row.after)
    own = shadow.git.changes(*earlier) if earlier else {}
    protection = Protection(shadow, rules.protect, cwd)
    start = shadow.take(
        also=lambda ignored: {*own, *_in_spite_of_ignoring(protection, ignored, ignored)}
    )
    token, head = os.urandom(8).hex(), shadow.user.resolve("HEAD")
    if row and (earlier or row.put_back):
        head = row.head and shadow.user.resolve(f"{row.head}^{{commit}}")
    span = Span(
        rules.key, str(shadow.root), token, cwd, rules.protect, start.tree, start.tree, head
    )
    if row and earlier:
        before, mixed = shadow.without(*earlier, start.tree)
        unfinished = [each["path"] for each in row.files] if not row.commit else []
        span = replace(span, before=before, mixed=mixed, unfinished=unfinished)
    return span, start


def _in_spite_of_ignoring(
    protection: Protection, at_start: AbstractSet[str], ignored: AbstractSet[str]
) -> set[str]:
    """The ignored files that `protect` names, or that can switch tests off.

    A test runner also finds them in a new, ignored folder among the tests.
    """
    paths, root = set(ignored), protection.shadow.root
    for folder in ignored - at_start:
        if folder.endswith("/") and changed_files.is_test(folder):
            for here, below, names in os.walk(root / folder):
                if os.path.basename(here) in _INSTALLED:
                    below.clear()
                paths.update(str(Path(here, name).relative_to(root)) for name in names)
    return protection.named(paths) | set(filter(changed_files.sets_up_tests, paths))
