"""What the kernel says of this machine. None of it changes with the network or the clock."""

from __future__ import annotations

import os
import sys
import time
import zlib
from contextlib import suppress
from functools import cache


def awake_seconds() -> float:
    """A clock that all processes of one boot share, and that stands still during a sleep."""
    return time.monotonic()


def name() -> str:
    """For people, and for records that have no `boot_id`. A laptop's follows its network."""
    return f"{os.uname().nodename} {_pid_namespace()}".strip()


@cache
def boot_id() -> str:
    """The same for processes that share their pids, and for no others. Empty if it is hidden."""
    if sys.platform == "darwin":
        import ctypes

        value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
        ctypes.CDLL(None).sysctlbyname(
            b"kern.bootsessionuuid", value, ctypes.byref(size), None, ctypes.c_size_t(0)
        )
        return value.value.decode()
    boot = _read("/proc/sys/kernel/random/boot_id")
    return boot and f"{boot} {_pid_namespace()}"


@cache
def lasting_id() -> str:
    """It outlasts a reboot, but copies of one disk image may share it. Empty if there is none."""
    if sys.platform == "darwin":
        import ctypes

        value, timeout = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(1, 0)
        found = b"" if ctypes.CDLL(None).gethostuuid(value, timeout) else value.raw
    else:
        found = _read("/etc/machine-id").encode()
    # The id itself is confidential, and identities are exported.
    return f"{zlib.crc32(found):08x}" if found else ""


def _pid_namespace() -> str:
    """A sandbox or container has its own pids, so it counts as another host."""
    with suppress(OSError):
        return os.readlink("/proc/self/ns/pid")
    return ""


def _read(path: str) -> str:
    with suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
        return file.read().strip()
    return ""
