"""Where a `ProgressTracker` sends its events."""

from __future__ import annotations

import logging
import math
import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from long_term_task.api.manager import TaskManager
from long_term_task.ledger.errors import InvalidInputError, LedgerError, NotFoundError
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
    """Posts each event as JSON, at once, in up to `max_retry` tries.

    The tries are `retry_interval` seconds apart. Without it, the wait grows from 0.5 to 30 seconds.
    """

    retry_interval: float | None = None

    def __init__(self, url: str, max_retry: int = 3, retry_interval: float | None = None) -> None:
        creating.require_web_address(url)
        if retry_interval is not None and not (
            isinstance(retry_interval, int | float) and 0 <= retry_interval < math.inf
        ):
            raise InvalidInputError(
                f"`retry_interval` is {retry_interval!r}. Give a number of seconds, 0 or more."
            )
        self.url, self.max_retry, self.retry_interval = url, max_retry, retry_interval

    def send(self, event: str, data: dict[str, Any]) -> bool:
        message_id = uuid.uuid4().hex
        body = {"id": message_id, "event": event, "data": data, "timestamp": _now()}
        for number in range(max(self.max_retry, 1)):
            if number:
                growing = min(2**number - 1, 60) / 2
                time.sleep(growing if self.retry_interval is None else self.retry_interval)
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


class SubtaskReporter(Reporter):
    """Sends each event to `self_reporter`, and to `parent_reporter` as `child_<id>_<event>`.

    The parent's data is `{child_id, child_event, data, timestamp}`.
    """

    def __init__(
        self, subtask_id: str, self_reporter: Reporter, parent_reporter: Reporter | None = None
    ) -> None:
        self.subtask_id = subtask_id
        self.self_reporter, self.parent_reporter = self_reporter, parent_reporter

    def send(self, event: str, data: dict[str, Any]) -> bool:
        """Returns whether the event reached both."""
        try:
            has_arrived = self.self_reporter.send(event, data)
        finally:
            has_reached_parent = self._send_to_parent(event, data)
        return bool(has_arrived and has_reached_parent)

    def close(self) -> None:
        """Closes only `self_reporter`, since other subtasks may share the parent's."""
        self.self_reporter.close()

    def _send_to_parent(self, event: str, data: dict[str, Any]) -> bool:
        if self.parent_reporter is None:
            return True
        about = {"child_id": self.subtask_id, "child_event": event, "data": data}
        return self.parent_reporter.send(
            f"child_{self.subtask_id}_{event}", about | {"timestamp": _now()}
        )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_to_whiteboard(reporter: Reporter, task_id: str, agent_id: str, data: Any) -> None:
    """Put an entry on the whiteboard of the reporter's task, and send it as an event."""
    event = {"task_id": task_id, "agent_id": agent_id, "progress_data": data}
    own = reporter.self_reporter if isinstance(reporter, SubtaskReporter) else reporter
    if isinstance(own, FileReporter):
        working.whiteboard(own._workspace, own._task_id, agent_id, data)  # noqa: SLF001
        # That write is the task's own event, so only a parent is left to be told.
        if not isinstance(reporter, SubtaskReporter):
            return
        told = CallbackReporter(lambda *_: True)
        reporter = SubtaskReporter(reporter.subtask_id, told, reporter.parent_reporter)
    elif workspace.exists(None, Starter.this_process()) and (
        task := TaskManager().get_task(task_id)
    ):
        task.board(agent_id, data)
    send_safely(reporter, "whiteboard_update", event)


def send_safely(reporter: Reporter, event: str, data: dict[str, Any]) -> None:
    try:
        reporter.send(event, data)
    except Exception:  # A broken reporter must end neither the work nor the periodic reports.
        _logger.exception("Could not report %s.", event)
