"""The service's one loop, which starts each chore when it is due or has been nudged.

A chore has a thread for as long as it works, so one that waits on Prefect holds up no other.
"""

from __future__ import annotations

import contextvars
import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from long_term_task.starter import StopToken

SOON = 1.0
"""The seconds until a chore that has failed, or that waits for something, is tried again."""
_CLOCK_STEP_SECONDS = 1
_logger = logging.getLogger(__name__)

Work = Callable[[], float | None]
"""It may return the seconds after which it wants its next turn."""


@dataclass(eq=False)
class Chore:
    work: Work
    every: float
    """The most seconds between two turns."""
    due_at: float = 0
    is_working: bool = False
    last_error: str | None = None


class Loop:
    def __init__(self, stop: StopToken) -> None:
        self._stop, self._changed = stop, threading.Condition()
        self._chores: list[Chore] = []
        self._context = contextvars.copy_context()

    def add(self, work: Work, every: float) -> Chore:
        self._chores.append(chore := Chore(work, every))
        return chore

    def nudge(self, *chores: Chore) -> None:
        """Give them a turn now. One that is working gets another when it has finished."""
        with self._changed:
            for chore in chores:
                chore.due_at = 0
            self._changed.notify()

    def run(self, supervise: Callable[[], None]) -> None:
        """Until a stop is requested. `supervise` is done in this thread, so never after that.

        Nothing announces a sleep or a stop, so the loop looks for them every second.
        """
        own, offset = Chore(supervise, SOON), time.time() - time.monotonic()
        while not self._stop.reason:
            if own.due_at <= time.monotonic():
                own.due_at = math.inf
                self._work(own)
            with self._changed:
                now = time.monotonic()
                before, offset = offset, time.time() - now
                if abs(offset - before) > _CLOCK_STEP_SECONDS:  # A sleep, or the clock was set.
                    self.nudge(*self._chores)
                for chore in self._chores:
                    if chore.due_at <= now and not chore.is_working:
                        self._start(chore)
                resting = [each for each in (own, *self._chores) if not each.is_working]
                self._changed.wait(min(each.due_at for each in resting) - now)

    def _start(self, chore: Chore) -> None:
        turn = threading.Thread(
            target=self._context.copy().run, args=[self._work, chore], daemon=True
        )
        try:
            turn.start()
        except RuntimeError:  # The system has no thread to spare just now.
            chore.due_at = time.monotonic() + SOON
        else:
            chore.is_working, chore.due_at = True, math.inf

    def _work(self, chore: Chore) -> None:
        pause: float | None = SOON
        try:
            pause, chore.last_error = chore.work(), None
        except Exception as error:
            if str(error) != chore.last_error:  # An outage is logged once, not every second.
                _logger.warning("A chore failed, and will be tried again.", exc_info=True)
            chore.last_error = str(error)
        finally:
            pause = chore.every if pause is None else min(pause, chore.every)
            with self._changed:
                chore.is_working = False
                chore.due_at = min(chore.due_at, time.monotonic() + pause)
                self._changed.notify()
