"""A quicker start for the processes that import Prefect."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector away from what is made here, now and later.

    Modules stay for good and leave little garbage, yet walking them is a fifth of a start. Use it
    only in a process of ltt's own.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
