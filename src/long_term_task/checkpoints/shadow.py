"""A repository of ltt's own that holds the checkpoints of one working tree.

It shares nothing with the user's: no objects, index, refs, configuration or attributes. So nothing
shows in theirs, their `gc` takes nothing away, and a checkpoint has each file's exact bytes.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from long_term_task.checkpoints.git import Entry, Git, joined
from long_term_task.checkpoints.merging import ConflictError, merge
from long_term_task.ledger import limits, workdir
from long_term_task.ledger.errors import GitError

# This file outranks every .gitattributes, with which an agent could also hide a file's lines.
_ATTRIBUTES = "* -text -filter -ident !eol !working-tree-encoding !diff !merge\n"
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Checkpoint:
    tree: str
    ignored: frozenset[str] = frozenset()
    """What was there and left out. A folder ends with a slash."""


class Shadow:
    def __init__(self, work_dir: Path, root: str, env: Mapping[str, str]) -> None:
        self.root, self._work_dir = Path(root), work_dir
        name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self.folder = Path(workdir.subfolder(work_dir, "checkpoints"), name).absolute()
        self.user = Git.of_user(self.root, env)
        self.git = Git.isolated(self.folder, env).using(GIT_DIR=self.folder)
        self._in_tree = Git(self.root, self.git.env).using(GIT_WORK_TREE=self.root)
        own = Path(workdir.own_folder(work_dir)).resolve()
        self._own = f"{own.relative_to(self.root)}/" if self.root in own.parents else None

    def take(
        self,
        since: Checkpoint | None = None,
        also: Callable[[set[str]], Iterable[str]] = lambda _: (),
    ) -> Checkpoint:
        """Record the tree. `also` is given what is ignored, and names further files to record.

        A change of the ignore rules `since` a checkpoint neither adds a file nor deletes one.
        """
        with self._locked():
            known, changed, listed, ignored = self._survey()
            if since and (revealed := tuple(since.ignored - ignored)):
                folders = tuple(each for each in revealed if each.endswith("/"))
                listed = {each for each in listed if not each.startswith(folders)} - {*revealed}
            extra = set(also(ignored))
            tree = self._record(known, changed, listed | extra)
            if since and since.tree != tree:
                changes = self.git.changes(since.tree, tree)
                if hidden := [p for p, (_, now) in changes.items() if not now and self._is_file(p)]:
                    self._add(hidden)
                    tree = self._in_tree.line("write-tree")
            self.keep(tree)
            return Checkpoint(tree, frozenset(ignored - extra))

    def keep(self, tree: str) -> None:
        self.git("update-ref", f"refs/kept/{int(time.time() // _DAY_SECONDS)}/{tree}", tree)

    def has(self, *trees: str | None) -> bool:
        return self.folder.is_dir() and all(
            re.fullmatch(r"[0-9a-f]{40,64}", each or "") and self.git.resolve(f"{each}^{{tree}}")
            for each in trees
        )

    def with_entries(self, tree: str, entries: Mapping[str, Entry | None]) -> str:
        if not entries:
            return tree
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            git = self.git.using(GIT_INDEX_FILE=Path(folder, "index"), GIT_WORK_TREE=folder)
            git = Git(Path(folder), git.env)
            git("read-tree", tree)
            git.stage(entries)
            self.keep(made := git.line("write-tree"))
        return made

    def without(self, before: str, after: str, tree: str) -> tuple[str, list[str]]:
        """`tree` with a change taken out, and the files that conflict. These are as `before`."""
        if tree == after:
            return before, []
        changes = self.git.changes(before, after)
        present = self.git.files(tree, changes)
        entries, conflicts = {}, []
        for path, (old, new) in changes.items():
            try:
                entries[path] = merge(self.git, new, old, present.get(path))
            except ConflictError:
                entries[path] = old
                conflicts.append(path)
        made = self.with_entries(tree, entries)
        # A file that comes back may displace a folder of that name, or the other way round.
        return made, conflicts + sorted(self.git.changes(tree, made).keys() - changes.keys())

    def tidy(self) -> None:
        """Once a day, forget the old checkpoints and pack the others."""
        today, stamp = int(time.time() // _DAY_SECONDS), self.folder / "tidied"
        with self._locked():
            if stamp.exists() and stamp.read_text() == str(today):
                return
            stamp.write_text(str(today))
            refs = self.git.line("for-each-ref", "--format=%(refname)", "refs/kept").split()
            old = (r for r in refs if int(r.split("/")[2]) < today - limits.CHECKPOINT_DAYS)
            self.git("update-ref", "--stdin", stdin="".join(f"delete {r}\n" for r in old).encode())
            if refs:
                self.git("gc", "--quiet", "--prune=1.day.ago")
        # Nothing else tidies those of a tree in which no goal works any more.
        for other in self.folder.parent.glob("*/tidied"):
            if (last := other.read_text()) and int(last) < today - limits.CHECKPOINT_DAYS - 1:
                shutil.rmtree(other.parent, ignore_errors=True)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _survey(self) -> tuple[set[str], list[str], set[str], set[str]]:
        """The files last recorded, those of them that changed, those there now, and the ignored."""
        with ThreadPoolExecutor() as pool:
            changed = pool.submit(self._in_tree.names, "diff-files", "--name-only", "-z")
            ignored = pool.submit(self._ignored_in, "")
            indexed = pool.submit(self._in_tree.names, "ls-files", "-z")
            listed, known = self._listed_in(""), set(indexed.result())
        left_out, unseen = ignored.result(), list(listed - known)
        while unseen:  # A submodule's files are recorded like any others.
            path = unseen.pop()
            if self._own and f"{path}/".startswith(self._own):
                listed.discard(path)
            elif workdir.is_repository(inner := f"{self.root}/{path}") and not os.path.islink(
                inner.rstrip("/")
            ):
                listed |= (found := self._listed_in(prefix := path.rstrip("/") + "/"))
                left_out |= self._ignored_in(prefix)
                unseen += found - known - {prefix}
        return known, changed.result(), listed, left_out

    def _listed_in(self, prefix: str) -> set[str]:
        git = Git(self.root / prefix, self.user.env)
        names = git.names("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return {prefix + each for each in names} if prefix else set(names)

    def _ignored_in(self, prefix: str) -> set[str]:
        git = Git(self.root / prefix, self.user.env)
        names = git.names("ls-files", "-zoi", "--exclude-standard", "--directory")
        # Git also lists a folder that merely has nothing but ignored files in it.
        above = {f"{parent}/" for each in names for parent in Path(each).parents}
        return {prefix + each for each in names if each not in above}

    def _record(self, known: set[str], changed: list[str], wanted: set[str]) -> str:
        if len(wanted) > limits.CHECKPOINT_FILES:
            raise GitError(
                f"{self.root} has over {limits.CHECKPOINT_FILES:,} files that git doesn't ignore."
            )
        touched = (wanted - known) | wanted.intersection(changed)
        files = {path for path in touched if self._is_file(path)}
        gone = (known - wanted) | ((touched - files) & known)
        self._in_tree.stage(dict.fromkeys(gone))
        self._add(sorted(files))
        return self._in_tree.line("write-tree")

    def _add(self, paths: list[str]) -> None:
        if sum(map(self._size, paths)) > limits.CHECKPOINT_BYTES:
            largest = max(paths, key=self._size)
            raise GitError(
                f"The new and changed files in {self.root} are over 1 GiB. The largest is "
                f"{largest}; have git ignore such files."
            )
        if paths:
            options = ("--add", "--remove", "--replace", "-z", "--stdin")
            self._in_tree("update-index", *options, stdin=joined(paths))

    def _size(self, path: str) -> int:
        try:
            return os.lstat(f"{self.root}/{path}").st_size
        except OSError:
            return 0

    def _is_file(self, path: str) -> bool:
        """A plain file or a link, which is not reached through a link."""
        whole = f"{self.root}/{path}"
        try:
            mode = os.lstat(whole).st_mode
        except OSError:
            return False
        folder = os.path.dirname(whole)
        return (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and os.path.realpath(folder) == folder

    @contextmanager
    def _locked(self) -> Iterator[None]:
        workdir.make_subfolder(self._work_dir, "checkpoints")
        self.folder.mkdir(exist_ok=True)
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (attributes := self.folder / "info" / "attributes").exists():
                self.git("init", "--quiet", "--bare", "--template=")
                attributes.parent.mkdir(exist_ok=True)
                workdir.write_atomically(attributes, _ATTRIBUTES)
            (self.folder / "index.lock").unlink(missing_ok=True)  # A killed git left it.
            yield
