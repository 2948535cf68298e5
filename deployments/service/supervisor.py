"""A child of the service, which is started again when it dies and can't outlive the service."""

from __future__ import annotations

import logging
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from long_term_task.backoff import backoff
from long_term_task.deployments.service import state_file
from long_term_task.handlers.group import ProcessGroup

_LOG_BYTES = 10 << 20
_LONGEST_PAUSE_SECONDS = 30
_logger = logging.getLogger(__name__)

Start = Callable[[ProcessGroup, IO[bytes]], subprocess.Popen[bytes]]


class Supervised:
    def __init__(self, work_dir: Path, name: str, start: Start) -> None:
        self.name, self._start = name, start
        self.log_path = state_file.log_path(work_dir, name)
        self._early_deaths = 0
        self._launch()

    def _launch(self) -> None:
        self._group = ProcessGroup()
        with self.log_path.open("ab") as log:
            self.process = self._start(self._group, log)
        self._started_at = time.monotonic()

    def restart_if_dead(self) -> bool:
        """Start it again if it has died; with a growing pause if it keeps dying early."""
        trim(self.log_path)
        if self.process.poll() is None:
            return False
        self._group.close()
        age = time.monotonic() - self._started_at
        if self._early_deaths and age < backoff(1, self._early_deaths, _LONGEST_PAUSE_SECONDS):
            return False
        self._early_deaths = 0 if age > 60 else self._early_deaths + 1
        _logger.warning("The %s ended (%s); restarting it.", self.name, self.process.returncode)
        self._launch()
        return True

    def stop(self, grace: float) -> None:
        if self.process.poll() is None:
            self._group.terminate(self.process, grace)
        self._group.close()


def trim(log_path: Path) -> None:
    """Its writers append, so the file can be emptied under them."""
    if log_path.exists() and log_path.stat().st_size > _LOG_BYTES:
        log_path.with_suffix(".log.1").write_bytes(log_path.read_bytes()[-_LOG_BYTES:])
        os.truncate(log_path, 0)
