"""Keep `git clean -xfd` and `git stash -a` away from a work directory inside a repository.

Both remove ignored files, but not a folder that is a repository itself. Git no longer reads such a
folder's `.gitignore`, so the outer repository has to ignore it, or `git add -A` would fail.
"""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from long_term_task import log
from long_term_task.ledger import workdir

# Bare, so that git, when run inside the folder, has no files to clean either.
_CONFIG = """\
# ltt made this, so that `git clean` passes over its files.
[core]
    repositoryformatversion = 0
    bare = true
"""


def protect(own_dir: Path, env: Mapping[str, str]) -> None:
    """Only a folder that is all ltt's is hidden from git. `hazard` tells of any other."""
    own = own_dir.resolve()
    with log.ignoring("protect the work directory from git", OSError):
        if not (root := workdir.repository_above(str(own))) or not workdir.is_hidden(str(own)):
            return
        inner, config = own / ".git", own / ".git" / "config"
        is_ours = config.is_file() and config.read_bytes() == _CONFIG.encode()
        if workdir.is_repository(str(own)) and not is_ours:
            return
        if not (is_ours and _is_ignored(own, env)):
            _exclude(own, Path(root), env)
            if not _is_ignored(own, env):  # Git tracks a file in it, or a `!` rule lets it in.
                if is_ours:
                    shutil.rmtree(inner)
                return
        inner.mkdir(exist_ok=True)
        if not is_ours:
            workdir.write_atomically(config, _CONFIG)
        for folder in ("objects", "refs"):  # Some backups leave out empty folders.
            (inner / folder).mkdir(exist_ok=True)
        if not (inner / "HEAD").exists():
            workdir.write_atomically(inner / "HEAD", "ref: refs/heads/main\n")


def hazard(file: Path, env: Mapping[str, str]) -> str | None:
    """What git would do to this ledger and how to prevent it, if it can delete it."""
    folder = file.resolve().parent
    with log.ignoring("ask git what it would clean", OSError):
        if _git(folder, env, "rev-parse", "--is-inside-work-tree").stdout.strip() == b"true":
            return (
                f"`git clean -xfd` would delete {file}. Keep the ledger in a folder named .ltt, "
                "in which git tracks no file and which no `!` rule of a .gitignore lets in; or "
                "outside the repository."
            )
    return None


def _is_ignored(own: Path, env: Mapping[str, str]) -> bool:
    return _git(own.parent, env, "check-ignore", "--quiet", f"./{own.name}").returncode == 0


def _exclude(own: Path, root: Path, env: Mapping[str, str]) -> None:
    """In `info/exclude`, which is not committed, and holds on every branch."""
    found = _git(root, env, "rev-parse", "--git-path", "info/exclude")
    path = bytes(own.relative_to(root))
    if found.returncode or b"\n" in path:
        return
    file = root / found.stdout.removesuffix(b"\n").decode(errors="surrogateescape")
    line = b"/" + re.sub(rb"[\\*?\[]", rb"\\\g<0>", path) + b"/"
    before = file.read_bytes() if file.exists() else b""
    if line not in before.splitlines():
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as patterns:
            patterns.write((b"" if before[-1:] in (b"", b"\n") else b"\n") + line + b"\n")


def _git(
    folder: Path, env: Mapping[str, str], *arguments: str
) -> subprocess.CompletedProcess[bytes]:
    """Without the GIT_DIR that a git hook has, and running no program that the repository names."""
    return subprocess.run(
        ["git", "-c", "core.fsmonitor=false", *arguments],
        cwd=folder,
        env={name: value for name, value in env.items() if not name.startswith("GIT_")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
