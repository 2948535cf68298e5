"""Where a `ProgressTracker` sends its events."""

from __future__ import annotations

import logging
import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from long_term_task.api.manager import TaskManager
from long_term_task.backoff import backoff
from long_term_task.ledger.errors import LedgerError, NotFoundError
from long_term_task.notifications import senders
from long_term_task.operations import creating, inspecting, working, workspace
from long_term_task.starter import Starter

_logger = logging.getLogger("long_term_task")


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
        self._workspace = workspace.open_dir(folder.parent.parent, Starter.this_process())
        self._task_id = inspecting.find(self._workspace, folder.name.removeprefix("task-"))

    def send(self, event: str, data: dict[str, Any]) -> bool:
        try:
            working.send_event(self._workspace, self._task_id, event, data)
        except (LedgerError, NotFoundError) as error:
            _logger.debug("The event was not stored: %s", error)
            return False
        return True


class WebhookReporter(Reporter):
    """Posts each event as JSON, at once, in up to `max_retry` tries, 0.5 to 30 seconds apart."""

    def __init__(self, url: str, max_retry: int = 3) -> None:
        creating.require_web_address(url)
        self.url, self.max_retry = url, max_retry

    def send(self, event: str, data: dict[str, Any]) -> bool:
        message_id = uuid.uuid4().hex
        now = datetime.now(UTC).isoformat(timespec="seconds")
        body = {"id": message_id, "event": event, "data": data, "timestamp": now}
        for number in range(max(self.max_retry, 1)):
            if number:
                time.sleep(backoff(0.5, number, 30))
            try:
                senders.webhook(self.url, body, message_id)
            except senders.NotDelivered as refusal:
                if refusal.is_final:
                    break
                if refusal.retry_after and number + 1 < self.max_retry:
                    time.sleep(min(refusal.retry_after, 60))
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
            _logger.exception("The progress callback failed.")
            return False


def write_to_whiteboard(reporter: Reporter, task_id: str, agent_id: str, data: Any) -> None:
    """Put an entry on the whiteboard of the reporter's task, and send it as an event."""
    if isinstance(reporter, FileReporter):  # The write is that task's event.
        working.whiteboard(reporter._workspace, reporter._task_id, agent_id, data)  # noqa: SLF001
        return
    if workspace.exists(None, Starter.this_process()) and (task := TaskManager().get_task(task_id)):
        task.board(agent_id, data)
    event = {"task_id": task_id, "agent_id": agent_id, "progress_data": data}
    send_safely(reporter, "whiteboard_update", event)


def send_safely(reporter: Reporter, event: str, data: dict[str, Any]) -> None:
    try:
        reporter.send(event, data)
    except Exception:  # A broken reporter must end neither the work nor the periodic reports.
        _logger.exception("Could not report %s.", event)
