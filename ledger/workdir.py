"""Finding the work directory, and deciding whether to trust it.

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
_SEAL = ".seal"
_TRUSTED = ".trusted"


def absolute(path: str | os.PathLike[str], cwd: str, env: Mapping[str, str]) -> str:
    """`path` as the caller means it: with their home for `~`, and from their folder."""
    text = os.fspath(path)
    if (text == "~" or text.startswith("~/")) and env.get("HOME"):
        text = env["HOME"] + text[1:]
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(text)))


def locate(named: str | os.PathLike[str] | None, cwd: str, env: Mapping[str, str]) -> str:
    """The work directory's path. Nothing is created."""
    if chosen := named or env.get("LTT_WORK_DIR"):
        return absolute(chosen, cwd, env)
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


def prepare(path: str, *, named: bool) -> None:
    """Make the directory owner-only and ignored by git, and trust it if it is new or `named`."""
    try:
        created = not os.path.isdir(path)
        os.makedirs(path, mode=0o700, exist_ok=True)
        status = os.stat(path)
        # A sticky folder such as /tmp is everyone's, whoever owns it.
        if status.st_mode & 0o077 and status.st_uid == os.getuid() and not status.st_mode & 0o1000:
            os.chmod(path, 0o700)
        if not os.access(path, os.W_OK):
            return
        if not any(os.path.lexists(os.path.join(path, name)) for name in (".gitignore", ".git")):
            write_atomically(os.path.join(path, ".gitignore"), "*\n")
        if (created or named) and not is_trusted(path):
            _trust(path)
    except OSError as error:
        raise WorkDirError(
            f"Can't use {path} as the work directory: {error.strerror}. Fix that, or name "
            "another with --work-dir."
        ) from error


def socket_name(database_url: str | None) -> str:
    """A client finds the service only if both are the same ltt, with the same ledger."""
    sameness = f"{__version__} {sys.prefix} {sys.version} {database_url or ''}"
    return f"{zlib.crc32(sameness.encode(errors='replace')):08x}.sock"


def is_trusted(path: str) -> bool:
    try:
        with open(os.path.join(path, _TRUSTED), "rb") as file:
            return not os.path.islink(path) and file.read(100) == _seal_of(path).encode()
    except OSError:
        return False


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Readers see the old text or the new. A symlink at `path` is replaced, not followed."""
    draft = f"{os.fspath(path)}.{os.urandom(4).hex()}.tmp"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def _trust(path: str) -> None:
    if not os.path.lexists(seal := os.path.join(path, _SEAL)):
        os.close(os.open(seal, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
    write_atomically(os.path.join(path, _TRUSTED), _seal_of(path))


def _seal_of(path: str) -> str:
    """The kernel picks a file's inode and change time, so no clone or archive can supply them."""
    status = os.lstat(os.path.join(path, _SEAL))
    if status.st_uid != os.getuid():
        raise PermissionError(1, "it belongs to another user")
    return f"{status.st_ino}:{status.st_ctime_ns}"
