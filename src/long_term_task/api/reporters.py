"""Where a `ProgressTracker` sends its events."""

from __future__ import annotations

import logging
import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from long_term_task.api.manager import TaskManager
from long_term_task.ledger import events, targets
from long_term_task.ledger.errors import LedgerError, NotFoundError
from long_term_task.ledger.times import iso
from long_term_task.notifications import senders


class Reporter(ABC):
    """Subclass it to send events somewhere else."""

    @abstractmethod
    def send(self, event: str, data: dict[str, Any]) -> bool:
        """Returns whether the event arrived."""

    def close(self) -> None:  # noqa: B027
        """Release whatever the reporter holds."""


class FileReporter(Reporter):
    """Writes to the events of the task whose folder is `task_dir`, and so to its receivers."""

    def __init__(self, task_dir: str | os.PathLike[str]) -> None:
        folder = Path(task_dir).expanduser().absolute()
        if folder.parent.name != "tasks" or not folder.name.startswith("task-"):
            raise NotFoundError(f"{folder} is not a task's folder. Pass `task.task_dir`.")
        self._task = TaskManager(folder.parent.parent)._find(folder.name.removeprefix("task-"))

    def send(self, event: str, data: dict[str, Any]) -> bool:
        try:
            with self._task._writing() as (tx, task):
                events.emit_reported(tx, task, event, data)
        except (LedgerError, NotFoundError):
            return False
        return True


class WebhookReporter(Reporter):
    """Posts each event as JSON, at once, in up to `max_retry` tries."""

    def __init__(self, url: str, max_retry: int = 3) -> None:
        targets.require_web_address(url)
        self.url, self.max_retry = url, max_retry

    def send(self, event: str, data: dict[str, Any]) -> bool:
        message_id = uuid.uuid4().hex
        body = {"id": message_id, "event": event, "data": data, "timestamp": iso(time.time())}
        for number in range(max(self.max_retry, 1)):
            time.sleep(min(2**number - 1, 60) / 2)
            try:
                senders.webhook(self.url, body, message_id)
            except senders.NotDelivered as refusal:
                if refusal.is_final:
                    break
            else:
                return True
        return False


class CallbackReporter(Reporter):
    """Calls `callback(event, data)`. If that raises or returns False, the event didn't arrive."""

    def __init__(self, callback: Callable[[str, dict[str, Any]], object]) -> None:
        self.callback = callback

    def send(self, event: str, data: dict[str, Any]) -> bool:
        try:
            return self.callback(event, data) is not False
        except Exception:
            logging.getLogger("long_term_task").exception("The progress callback failed.")
            return False
