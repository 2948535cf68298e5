"""The process that asked for the work: its folder, environment and stop token.

The service runs many users' commands at once, so nothing below the entry points reads the
process's own globals.
"""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from long_term_task.ledger.execution.runs import Stop

POLL_SECONDS = 0.05


class StopToken:
    """A request to stop. It takes no lock, so a signal handler can make it."""

    def __init__(self) -> None:
        self.reason: Stop | None = None
        self.is_watched = False

    def request(self, reason: Stop) -> None:
        self.reason = self.reason or reason

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Inside this block a request is honoured. Outside it, Ctrl-C just ends the command."""
        before, self.is_watched = self.is_watched, True
        try:
            yield
        finally:
            self.is_watched = before

    def sleep(self, seconds: float) -> bool:
        """Returns False if a stop cut the sleep short."""
        deadline = time.monotonic() + seconds
        while not self.reason and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
        return not self.reason


@dataclass(frozen=True)
class Starter:
    cwd: str
    env: Mapping[str, str] = field(repr=False)
    pid: int
    """The process whose death means that the executor is lost."""
    stop: StopToken = field(default_factory=StopToken)
    warn: Callable[[str], None] = warnings.warn
    umask: int = -1
    """For its commands; -1 means this process's own."""

    @classmethod
    def this_process(cls) -> Starter:
        try:
            cwd = os.getcwd()
        except FileNotFoundError:
            cwd = "/"
        return cls(cwd, os.environ, os.getpid())
