"""Telling whether a recorded process still lives, and ending what a dead executor left."""

from __future__ import annotations

import math
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NotRequired

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.

from long_term_task import log
from long_term_task.ledger import machine

if TYPE_CHECKING:
    import psutil

_KILL_SECONDS = 5


class Identity(TypedDict):
    """The start time tells a process from a later one with the same pid."""

    host: str
    pid: int
    started: float | None
    # A sandbox may hide these, and a record without them is known by its host's name.
    boot: NotRequired[str]
    machine: NotRequired[str]


def identify(pid: int) -> Identity:
    return {
        "host": machine.name(),
        "pid": pid,
        "started": _start_time(pid),
        "boot": machine.boot_id(),
        "machine": machine.lasting_id(),
    }


def is_here(process: Identity) -> bool:
    """Whether its pid and its monotonic clock are those that this process sees."""
    if process.get("boot") and machine.boot_id():
        return process["boot"] == machine.boot_id()
    # Linux counts coarse ticks from boot, so there two machines' processes can look alike.
    return process["host"] == machine.name() or (sys.platform != "linux" and _is_running(process))


def is_dead(process: Identity) -> bool:
    """True only if that is certain, so never for a process on another host."""
    if is_here(process):
        return not _is_running(process)
    # From before a reboot. The name must agree too, since cloned machines share their id.
    is_this_machine = bool(machine.lasting_id()) and process.get("machine") == machine.lasting_id()
    return is_this_machine and process["host"] == machine.name()


def is_same(local: Identity, other: Identity) -> bool:
    """Two records of one process differ if the host name or the boot time changed in between."""
    return (
        local["pid"] == other["pid"]
        and _is_same_start(local["started"], other["started"])
        and is_here(other)
    )


def end_group(leader: Identity, task_id: str) -> None:
    """Kill a handler's process group and its descendants, if on this host, and wait for that."""
    if not is_here(leader):
        return
    members = _members(leader["pid"])
    # Once the leader is dead, unrelated processes may reuse the group's id.
    if is_dead(leader) and not any(_works_for(member, task_id) for member in members):
        return
    kill_with_descendants(lambda pid: os.getpgid(pid) == leader["pid"])


def kill_with_descendants(is_root: Callable[[int], bool]) -> None:
    """Kill them, but never the caller, and wait until they are gone."""

    deadline = time.monotonic() + _KILL_SECONDS
    # All are frozen first. A child that was born as its parent died could not be traced.
    frozen: set[psutil.Process] = set()
    try:
        while (new := _with_descendants(is_root) - frozen) and time.monotonic() < deadline:
            frozen |= new
            _send(new, signal.SIGSTOP)
    finally:
        _send(frozen, signal.SIGKILL)
    while frozen := {p for p in frozen if p.is_running() and _start_time(p.pid) is not None}:
        if time.monotonic() > deadline:
            break
        time.sleep(0.01)


def _send(targets: set[psutil.Process], number: int) -> None:
    import psutil

    for process in targets:
        with log.ignoring("signal a process", psutil.Error):
            process.send_signal(number)


def _with_descendants(is_root: Callable[[int], bool]) -> set[psutil.Process]:
    import psutil

    children, pending = defaultdict(list), []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)
            if pid and is_root(pid):
                pending.append(process)
    found = set()
    while pending:
        found.add(process := pending.pop())
        pending += children.pop(process.pid, [])
    return {each for each in found if each.pid != os.getpid()}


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


def _is_running(process: Identity) -> bool:
    return _is_same_start(_start_time(process["pid"]), process["started"])


def _is_same_start(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return False
    if sys.platform == "linux":
        return one == other
    # psutil shifts it by whole seconds when the boot time moves. The microseconds stay.
    return abs(math.remainder(one - other, 1)) < 5e-7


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
