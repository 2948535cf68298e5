"""Running `git`, in the user's repository or in one of ltt's."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from long_term_task.ledger.errors import GitError

# A git hook that starts ltt has these, and they would lead to its repository or its index.
_LOCATING = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_PREFIX", "GIT_CEILING_DIRECTORIES",
)  # fmt: skip
_NO_PROGRAMS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_TIMEOUT_SECONDS = 900
LINK = "120000"


class Entry(NamedTuple):
    """A file in a tree or an index."""

    mode: str
    id: str


Changes = dict[str, tuple[Entry | None, Entry | None]]
"""Each path's entry before and after."""


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str]

    @classmethod
    def of_user(cls, folder: Path, env: Mapping[str, str]) -> Git:
        """With the user's configuration."""
        kept = {k: v for k, v in env.items() if k not in _LOCATING and not k.endswith("_PATHSPECS")}
        return cls(folder, kept)

    @classmethod
    def isolated(cls, folder: Path, env: Mapping[str, str]) -> Git:
        """With no configuration but the repository's own. Without HOME, git finds no other."""
        bare = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "LC_ALL": "C"}
        return cls(folder, {"PATH": env.get("PATH", os.defpath), **bare})

    def using(self, **variables: str | Path) -> Git:
        return replace(self, env={**self.env, **{k: str(v) for k, v in variables.items()}})

    def __call__(self, *arguments: str | Path, stdin: bytes = b"", ok: int = 0) -> bytes:
        """Its output. It fails with a status above `ok`."""
        ended = self._run(arguments, stdin)
        if not 0 <= ended.returncode <= ok:
            said = ended.stderr.decode(errors="replace").strip()[-1000:]
            raise GitError(f"`git {arguments[0]}` failed in {self.folder}: {said}")
        return ended.stdout

    def line(self, *arguments: str | Path, stdin: bytes = b"", ok: int = 0) -> str:
        return os.fsdecode(self(*arguments, stdin=stdin, ok=ok)).removesuffix("\n")

    def names(self, *arguments: str | Path, stdin: bytes = b"", ok: int = 0) -> list[str]:
        """For a command with `-z`."""
        return os.fsdecode(self(*arguments, stdin=stdin, ok=ok)).split("\0")[:-1]

    def attempt(self, *arguments: str | Path) -> bytes | None:
        """Its output, or None if it fails."""
        ended = self._run(arguments, b"")
        return None if ended.returncode else ended.stdout

    def resolve(self, name: str) -> str | None:
        return self.line("rev-parse", "--quiet", "--verify", name, ok=1) or None

    def empty_tree(self) -> str:
        return self.line("hash-object", "-t", "tree", "--stdin")

    def changes(self, before: str | None, after: str) -> Changes:
        before = before or self.empty_tree()
        fields = self.names("diff-tree", "-r", "-z", "--no-renames", before, after)
        found: Changes = {}
        for about, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = about[1:].split()
            found[path] = _entry(old_mode, old), _entry(new_mode, new)
        return found

    def files(self, tree: str | None, paths: Iterable[str]) -> dict[str, Entry]:
        """Those of the paths that are files in the tree."""
        wanted = set(paths)
        rows = self.names("ls-tree", "-r", "-z", tree) if tree and wanted else []
        listed = (row.partition("\t") for row in rows)
        return {path: Entry(*about.split()[::2]) for about, _, path in listed if path in wanted}

    def stage(self, entries: Mapping[str, Entry | None]) -> None:
        """Set the index's entries. None removes one."""
        gone = [path for path, entry in entries.items() if not entry]
        rows = [f"{each.mode} {each.id}\t{path}" for path, each in entries.items() if each]
        if gone:
            self("update-index", "--force-remove", "-z", "--stdin", stdin=joined(gone))
        if rows:
            self("update-index", "--replace", "-z", "--index-info", stdin=joined(rows))

    def read(self, entry: Entry) -> bytes:
        return self("cat-file", "blob", entry.id)

    def store(self, content: bytes, *options: str) -> str:
        return self.line("hash-object", "-w", "--stdin", *options, stdin=content)

    def _run(
        self, arguments: Iterable[str | Path], stdin: bytes
    ) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                ["git", *_NO_PROGRAMS, *arguments],
                cwd=self.folder,
                env=self.env,
                input=stdin,
                capture_output=True,
                check=False,
                timeout=_TIMEOUT_SECONDS,
                start_new_session=True,  # Ctrl-C is followed by a last checkpoint.
            )
        except FileNotFoundError as error:
            cause = "git is not installed" if error.filename == "git" else f"{self.folder} is gone"
            raise GitError(f"{cause}.") from None
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git could not work in {self.folder}: {error}") from None


def joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def _entry(mode: str, object_id: str) -> Entry | None:
    return Entry(mode, object_id) if int(mode) else None
