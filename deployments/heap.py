"""Keeping a long-lived process small. Only glibc needs this, and elsewhere it does nothing."""

import ctypes

TRIM_SECONDS = 60
_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def share_between_threads() -> None:
    """Each thread would get a heap of its own, and keep the most that it ever used."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def trim() -> None:
    """Give what a burst of work has freed back to the system."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
