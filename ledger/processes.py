"""Telling whether a recorded process still lives, and ending what a dead executor left."""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

from long_term_task import log

if TYPE_CHECKING:
    import psutil


class Identity(TypedDict):
    """The start time tells a process from a later one with the same pid."""

    host: str
    pid: int
    started: float | None


def identify(pid: int) -> Identity:
    return {"host": _host(), "pid": pid, "started": _start_time(pid)}


def is_here(process: Identity) -> bool:
    return process["host"] == _host()


def is_dead(process: Identity) -> bool:
    """True only if that is certain, so never for a process on another host."""
    if not is_here(process):
        return False
    started = _start_time(process["pid"])
    return started is None or started != process["started"]


def end_group(leader: Identity, task_id: str) -> None:
    """Kill a handler's process group, if it is on this host, and wait until it is gone."""
    if not is_here(leader):
        return
    members = _members(leader["pid"])
    # Once the leader is dead, unrelated processes may reuse the group's id.
    if is_dead(leader) and not any(_works_for(member, task_id) for member in members):
        return
    deadline = time.monotonic() + 5
    while members and time.monotonic() < deadline:
        with log.ignoring("kill a process group", PermissionError), suppress(ProcessLookupError):
            os.killpg(leader["pid"], signal.SIGKILL)
        time.sleep(0.01)
        members = _members(leader["pid"])


def _members(group_id: int) -> list[psutil.Process]:
    import psutil

    members = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group_id and _start_time(pid) is not None:
                members.append(psutil.Process(pid))
    return members


def _works_for(process: psutil.Process, task_id: str) -> bool:
    import psutil

    with log.ignoring("read a process's environment", psutil.Error):
        return process.environ().get("LTT_TASK_ID") == task_id
    return False


def _host() -> str:
    """A sandbox or container has its own pids, so it counts as another host."""
    try:
        return f"{os.uname().nodename} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return os.uname().nodename


def _start_time(pid: int) -> float | None:
    """None for a process that has ended, reaped or not."""
    if sys.platform == "linux":
        # Ticks since boot. psutil adds the boot time, which moves when the clock is set.
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        return None if fields[0] in (b"Z", b"X") else float(fields[19])
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.NoSuchProcess:
        return None
