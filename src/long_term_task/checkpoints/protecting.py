"""Which changes `protect` forbids. Git itself matches the patterns."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from long_term_task.checkpoints import committing
from long_term_task.checkpoints.git import Changes, Entry, Git, joined
from long_term_task.checkpoints.shadow import Shadow


@dataclass(frozen=True)
class Protection:
    shadow: Shadow
    patterns: Sequence[str]
    cwd: str
    """The patterns hold from this folder, and from the root of the working tree."""

    def named(self, paths: Iterable[str]) -> set[str]:
        """Those whose own name a pattern spells out. Ignoring such a file doesn't hide it."""
        last = (each.rpartition("/")[2] for each in self.patterns)
        names = {re.sub(r"\\(.)", r"\1", each).casefold() for each in last if each}
        return self._matching(each for each in paths if each.rpartition("/")[2].casefold() in names)

    def breaches(self, began: str, start: str, now: str) -> dict[str, Entry | None]:
        """What is to be put back as it was at the attempt's `start`. The goal `began` earlier."""
        changes = self.shadow.git.changes(start, now) if self.patterns else {}
        return {path: changes[path][0] for path in self._forbidden(began, changes)}

    def committed(self, began: str, start: str, since: str | None) -> dict[str, Entry | None]:
        """The forbidden versions that HEAD got after the commit `since`, by the user's ids.

        A commit of a file as it was at the attempt's `start` is none.
        """
        if not self.patterns or (head := self.shadow.user.resolve("HEAD")) in (None, since):
            return {}
        changes = self.shadow.user.changes(since, str(head))
        stored = {path: changes[path][1] for path in self._forbidden(began, changes)}
        return {path: stored[path] for path in committing.differing(self.shadow, start, stored)}

    def _forbidden(self, began: str, changes: Changes) -> list[str]:
        existing = self.shadow.git.files(began, self._matching(changes))
        created = self.named(path for path, (old, _) in changes.items() if not old)
        return sorted({*existing, *created})

    def _matching(self, paths: Iterable[str]) -> set[str]:
        if not (asked := joined(f"./{each}" for each in paths)):
            return set()
        root, here = self.shadow.root, Path(self.cwd).resolve()
        with tempfile.TemporaryDirectory(dir=self.shadow.folder) as empty:
            for folder in {root, here if here.is_relative_to(root) else root}:
                (inner := Path(empty, folder.relative_to(root))).mkdir(parents=True, exist_ok=True)
                (inner / ".gitignore").write_text("\n".join(self.patterns), encoding="utf-8")
            git = Git(Path(empty), self.shadow.git.env).using(GIT_WORK_TREE=empty)
            found = git.names("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=1)
        return {each.removeprefix("./") for each in found}
