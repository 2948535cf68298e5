"""What the work directory knows of its service: a lock that it holds, and where it listens."""

from __future__ import annotations

import fcntl
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO

from long_term_task.ledger import processes, workdir


@dataclass
class ServiceState:
    process: processes.Identity
    settings: dict[str, str] = field(repr=False)
    """The PREFECT_* variables that lead to its server."""
    own_server: bool
    version: str
    ready: bool = False
    children: dict[str, int] = field(default_factory=dict)
    inbox_url: str | None = None
    page_url: str = ""
    """The owner's page. It signs nobody in."""
    network: str = ""
    """Its network namespace."""

    @property
    def is_in_reach(self) -> bool:
        """ltt's own server listens on loopback, and a network namespace has its own."""
        return not self.own_server or self.network in ("", _network())

    @property
    def pid(self) -> int:
        return int(self.process["pid"])

    def save(self, work_dir: Path) -> None:
        self.network = self.network or _network()
        workdir.write_atomically(folder(work_dir) / "service.json", json.dumps(asdict(self)))


def _network() -> str:
    with suppress(OSError):
        return os.readlink("/proc/self/ns/net")
    return ""


def folder(work_dir: Path) -> Path:
    return Path(workdir.make_subfolder(work_dir, workdir.SERVICE_FOLDER))


def socket_path(work_dir: Path, database_url: str | None) -> Path:
    return folder(work_dir) / workdir.socket_name(database_url)


def log_path(work_dir: Path, name: str) -> Path:
    return folder(work_dir) / f"{name}.log"


def last(work_dir: Path) -> ServiceState | None:
    """The record of the last service here, whether or not it is still up."""
    try:
        path = Path(workdir.subfolder(work_dir, workdir.SERVICE_FOLDER), "service.json")
        return ServiceState(**json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        return None


def current(work_dir: Path) -> ServiceState | None:
    record = last(work_dir)
    if record is None or processes.is_dead(record.process):
        return None
    return record if is_locked(work_dir) else None


def lock(work_dir: Path) -> IO[bytes] | None:
    """Become this work directory's service, unless it has one. The lock ends with the process."""
    file = (folder(work_dir) / "lock").open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    # A killed service's record can't be seen to be dead from another container or boot.
    if (before := last(work_dir)) and before.ready:
        replace(before, ready=False).save(work_dir)
    return file


def is_removed(held: IO[bytes]) -> bool:
    """Whether the file that `lock` gave has left its place, even if a new one is there by now."""
    try:
        return not os.path.samestat(os.fstat(held.fileno()), os.stat(held.name))
    except (FileNotFoundError, NotADirectoryError):
        return True


def is_locked(work_dir: Path) -> bool:
    descriptor = os.open(folder(work_dir) / "lock", os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
