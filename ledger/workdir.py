"""Locate the work directory, check that it is trusted, and find ltt's own folder in it.

The command-line client imports this on every call, so it imports nothing that is slow.
"""

from __future__ import annotations

import os
import sys
import zlib

from long_term_task import __version__
from long_term_task.ledger.errors import WorkDirError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

NAME = ".ltt"
SERVICE_FOLDER = "service"
LEDGER_FILE = "ledger.db"
LOCK_FILE = "ledger.lock"
LOCK_TEXT = "A ledger was created here.\n"
_INNER = ".ltt-data"  # Not `.ltt`, which would become the default for commands run in there.
_MARKER = ".seal"
_TRUSTED = ".trusted"
_LEDGER_FILES = (LEDGER_FILE, f"{LEDGER_FILE}-wal", f"{LEDGER_FILE}-shm", LOCK_FILE)
# A folder with only these counts as empty: template overrides, and files that the OS makes.
_IGNORABLE = {"templates", ".DS_Store", "lost+found"}
_IGNORED = (
    *(".gitignore", _MARKER, _TRUSTED, *_LEDGER_FILES, "tasks/task-*/", "installed.json"),
    *(".ltt-*", "task-resume-queue.original*.json"),
)


def absolute(path: str | os.PathLike[str], cwd: str, env: Mapping[str, str]) -> str:
    """Resolve `path` against the caller's home and current folder, not this process's."""
    text = os.fspath(path)
    if (text == "~" or text.startswith("~/")) and env.get("HOME"):
        text = env["HOME"] + text[1:]
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(text)))


def locate(named: str | os.PathLike[str] | None, cwd: str, env: Mapping[str, str]) -> str:
    """The work directory's path. Nothing is created."""
    if chosen := named or env.get("LTT_WORK_DIR"):
        path = absolute(chosen, cwd, env)
        return os.path.dirname(path) if os.path.basename(path) == _INNER else path
    default = absolute(f"~/{NAME}", cwd, env)
    folder = cwd
    while not os.path.isdir(found := os.path.join(folder, NAME)):
        if folder == os.path.dirname(folder):
            return default
        folder = os.path.dirname(folder)
    at_home = os.path.realpath(folder) == os.path.realpath(os.path.dirname(default))
    if at_home or is_trusted(found):
        return found
    import shlex

    remedy = (
        f"name it on each call, with --work-dir {shlex.quote(found)} or LTT_WORK_DIR"
        if os.path.islink(found)
        else f"run `ltt --work-dir {shlex.quote(found)} list` once"
    )
    raise WorkDirError(
        f"{found} was not created by you here, and a work directory can hold commands, so ltt "
        f"won't use it unasked. If you trust it, {remedy}. Otherwise delete it, or name another "
        "with --work-dir."
    )


def own_folder(work_dir: str | os.PathLike[str]) -> str:
    """Where ltt writes: the work directory, or a folder inside it if it holds the user's files.

    Every path that ltt writes starts here. Nothing is created.
    """
    path = os.fspath(work_dir)
    inner = os.path.join(path, _INNER)
    return path if not os.path.isdir(inner) and _is_for_ltt(path) else inner


def subfolder(work_dir: str | os.PathLike[str], name: str) -> str:
    """ltt's folder of this name, or `.ltt-<name>` if the user has one. Nothing is created."""
    own = own_folder(work_dir)
    usual, fallback = os.path.join(own, name), os.path.join(own, f".ltt-{name}")
    if os.path.isdir(fallback):
        return fallback
    is_ours = _has_our_name(own) or not os.path.lexists(usual) or _is_private(usual)
    return usual if is_ours or _had_a_service(own) else fallback


def make_subfolder(work_dir: str | os.PathLike[str], name: str) -> str:
    """Raises if the work directory was removed; it is never created again here."""
    if not os.path.isdir(path := subfolder(work_dir, name)):
        _mark_as_ours(own_folder(work_dir))
        make_private(path)
    return path


def prepare(path: str, *, named: bool) -> None:
    """Make ltt's own folder, and trust it if it is new or `named`."""
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        created = not os.path.isdir(path)
        own = own_folder(path)
        if created or os.access(own if os.path.isdir(own) else path, os.W_OK):
            _mark_as_ours(own, may_create=True)
            if (created or named) and not is_trusted(own):
                write_atomically(os.path.join(own, _TRUSTED), _fingerprint(own))
    except OSError as error:
        raise WorkDirError(
            f"Can't use {path} as the work directory: {error.strerror}. Fix that, or name "
            "another with --work-dir."
        ) from error


def socket_name(database_url: str | None) -> str:
    """Differs by installation and ledger, so that a client reaches only a matching service."""
    identity = f"{__version__} {sys.prefix} {sys.version} {database_url or ''}"
    return f"{zlib.crc32(identity.encode(errors='replace')):08x}.sock"


def is_trusted(path: str) -> bool:
    try:
        return not os.path.islink(path) and _file_equals(path, _TRUSTED, _fingerprint(path))
    except OSError:
        return False


def repository_above(path: str) -> str | None:
    """The root of the git repository that has this folder in it."""
    folder = os.path.realpath(path)
    while folder != (folder := os.path.dirname(folder)):
        if is_repository(folder):
            return folder
    return None


def is_repository(folder: str) -> bool:
    """A linked worktree's `.git` is a file. Git takes no notice of an empty folder of that name."""
    git = os.path.join(folder, ".git")
    return os.path.isfile(git) or os.path.exists(os.path.join(git, "HEAD"))


def is_hidden(own: str) -> bool:
    """Whether git is to see nothing in the folder, rather than just none of ltt's files."""
    return _file_equals(own, ".gitignore", "*\n")


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Readers see the old text or the new. A symlink at `path` is replaced, not followed.

    A file keeps its mode, and a new one is owner-only.
    """
    temporary = f"{os.fspath(path)}.{os.urandom(4).hex()}.tmp"
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            if os.path.isfile(path) and not os.path.islink(path):
                os.fchmod(descriptor, os.stat(path).st_mode & 0o777)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _is_for_ltt(path: str) -> bool:
    """Whether the folder is missing, empty, or one that ltt has laid out."""
    if _has_our_name(path) or _file_equals(path, _MARKER, ""):
        return True
    try:
        names = set(os.listdir(path))
    except OSError:
        return True
    if names <= _IGNORABLE:  # Only a folder that is all ltt's can be kept from `git clean`.
        return _is_private(path) or not repository_above(path)
    return _awaits_its_marker(path, names)


def _awaits_its_marker(path: str, names: set[str]) -> bool:
    """The first release left none in a folder that only LTT_WORK_DIR named. `prepare` adds it."""
    return (
        _file_equals(path, LOCK_FILE, LOCK_TEXT)
        or (_file_equals(path, LOCK_FILE, "") and LEDGER_FILE not in names)
        or (is_hidden(path) and _is_private(path))
        or _had_a_service(path)
    )


def _mark_as_ours(own: str, *, may_create: bool = False) -> None:
    """Mark the folder as ltt's, and keep ltt's files in it from other users and from git."""
    if not os.path.isdir(own) and (may_create or os.path.basename(own) == _INNER):
        make_private(own, with_marker=True)
    elif _has_our_name(own) and os.stat(own).st_uid == os.getuid():
        if not _is_private(own):
            os.chmod(own, 0o700)
        _add_gitignore(own, "*\n")
    if _create(own, _MARKER, "") and not _has_our_name(own):
        # The folder is the user's, who may yet put files in it.
        _add_gitignore(own, "".join(f"/{name}\n" for name in _IGNORED))
        if not os.path.lexists(tasks := os.path.join(own, "tasks")):
            os.makedirs(tasks, mode=0o700, exist_ok=True)


def make_private(path: str, *, with_marker: bool = False) -> None:
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:  # Another process is making it.
        if not os.path.isdir(path):
            raise
    if with_marker:  # First, or another process could mistake our files for the user's.
        _create(path, _MARKER, "")
    if not os.path.lexists(ignore := os.path.join(path, ".gitignore")):
        write_atomically(ignore, "*\n")


def _add_gitignore(folder: str, patterns: str) -> None:
    if not os.path.lexists(os.path.join(folder, ".git")):
        _create(folder, ".gitignore", patterns)


def _create(folder: str, name: str, text: str) -> bool:
    """False if something has that name already."""
    try:
        descriptor = os.open(
            os.path.join(folder, name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600
        )
    except FileExistsError:
        return False
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    return True


def _file_equals(folder: str, name: str, text: str) -> bool:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return file.read(len(text) + 1) == text.encode()
    except OSError:
        return False


def _has_our_name(path: str) -> bool:
    return os.path.basename(os.path.realpath(path)) in (NAME, _INNER)


def _is_private(path: str) -> bool:
    return os.path.isdir(path) and not os.stat(path).st_mode & 0o077


def _had_a_service(path: str) -> bool:
    folder = os.path.join(path, SERVICE_FOLDER)
    return _file_equals(folder, "lock", "") and os.path.isfile(os.path.join(folder, "service.json"))


def _fingerprint(path: str) -> str:
    """The marker's inode and ctime. The kernel sets them, so no clone or archive can forge them."""
    status = os.lstat(os.path.join(path, _MARKER))
    if status.st_uid != os.getuid():
        raise PermissionError(1, "it belongs to another user")
    return f"{status.st_ino}:{status.st_ctime_ns}"
