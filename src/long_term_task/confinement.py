"""Whether another process is held by something that doesn't hold this one, such as a sandbox."""

from __future__ import annotations

import math
import os
import resource
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_NAMESPACES = (
    "cgroup",
    "ipc",
    "mnt",
    "net",
    "pid_for_children",
    "time_for_children",
    "user",
    "uts",
)
_STATUS = ("Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp")
_LIMITS = sorted({getattr(resource, each) for each in dir(resource) if each.startswith("RLIMIT_")})
_SIZE_AND_TIME = (
    resource.RLIMIT_AS,
    resource.RLIMIT_DATA,
    resource.RLIMIT_FSIZE,
    resource.RLIMIT_CPU,
)
_CGROUPS = Path("/sys/fs/cgroup")
# The files that hold a limit, by the controller of cgroup v1. Version 2 has no name.
_CGROUP_LIMITS = {
    "": ("memory.max", "memory.high", "memory.swap.max", "cpu.max", "pids.max"),
    "memory": ("memory.limit_in_bytes",),
    "cpu": ("cpu.cfs_quota_us",),
    "pids": ("pids.max",),
}


def is_confined(pid: int) -> bool:
    """True also if that can't be told.

    A looser limit doesn't count: Node raises its own, and so those of every command of an agent.
    """
    own = os.getpid()
    try:
        if not pid or os.getpriority(os.PRIO_PROCESS, pid) > os.getpriority(os.PRIO_PROCESS, own):
            return True
        if sys.platform == "linux":
            return (
                _surroundings(pid) != _surroundings(own)
                or not os.sched_getaffinity(pid) >= os.sched_getaffinity(own)
                or any(a < b for a, b in zip(_limits(pid), _limits(own), strict=True))
                or _has_tighter_cgroup(pid, own)
            )
        import ctypes

        return bool(ctypes.CDLL(None).sandbox_check(pid, None, 0))
    except (OSError, AttributeError):
        return True


def is_capped(pid: int, other: int) -> bool:
    """Whether it has a limit on memory, CPU or file size that the other process lacks.

    Only those that someone sets on purpose: a terminal and a service differ in many of the rest.
    """
    if sys.platform != "linux":
        return False
    try:
        own, others = (_limits(each, _SIZE_AND_TIME) for each in (pid, other))
        is_lower = any(a < b for a, b in zip(own, others, strict=True))
        return is_lower or _has_tighter_cgroup(pid, other, leaving_out="pids.max")
    except OSError:
        return False


def _surroundings(pid: int) -> list[object]:
    """What has no order, and so must be the same."""
    folder = Path("/proc", str(pid))
    status = (folder / "status").read_text(errors="replace").splitlines()
    root = os.stat(folder / "root")
    found: list[object] = [root.st_dev, root.st_ino, *(s for s in status if s.startswith(_STATUS))]
    for name in _NAMESPACES:
        with suppress(FileNotFoundError):  # This kernel has no such kind.
            found.append(os.readlink(folder / "ns" / name))
    with suppress(OSError):  # Its AppArmor profile or SELinux context, if the system has either.
        found.append((folder / "attr/current").read_bytes())
    return found


def _limits(pid: int, kinds: Iterable[int] = _LIMITS) -> list[float]:
    pairs = (resource.prlimit(pid, each) for each in kinds)
    return [math.inf if each == resource.RLIM_INFINITY else each for pair in pairs for each in pair]


def _has_tighter_cgroup(pid: int, own: int, leaving_out: str = "") -> bool:
    """Each terminal has a cgroup of its own, so it is their limits that are compared."""
    theirs, ours = (Path(f"/proc/{each}/cgroup").read_text().splitlines() for each in (pid, own))
    for line, own_line in zip(theirs, ours, strict=True):
        controllers = line.split(":")[1].split(",") if line != own_line else []
        for name in (name for each in controllers for name in _CGROUP_LIMITS.get(each, ())):
            if name != leaving_out and _cgroup_limit(line, name) < _cgroup_limit(own_line, name):
                return True
    return False


def _cgroup_limit(line: str, name: str) -> float:
    """The lowest that a group or one above it sets."""
    _, controllers, path = line.split(":", 2)
    group, lowest = Path(path.lstrip("/")), math.inf
    for each in (group, *group.parents):
        with suppress(OSError, ValueError):  # No such controller, or "max".
            amount, *period = map(int, (_CGROUPS / controllers / each / name).read_text().split())
            lowest = min(lowest, amount / math.prod(period) if amount >= 0 else math.inf)
    return lowest
