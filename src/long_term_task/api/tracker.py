"""Progress events for work that your own code does."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence
from typing import Any, Literal

from long_term_task.api.reporters import Reporter, send_safely, write_to_whiteboard
from long_term_task.ledger.errors import InvalidInputError


class ProgressTracker:
    """Sends milestones and periodic reports to a reporter. It completes no goal.

    Progress is counted in `steps` out of `total_steps`, or is the `time` that has passed out of
    `estimated_total_minutes`, or is whatever `report_manual` last said.
    """

    def __init__(
        self,
        task_id: str,
        reporter: Reporter,
        total_steps: int = 0,
        report_interval_minutes: float = 30,
        milestones: Sequence[int] | None = None,
        mode: Literal["steps", "time", "manual"] = "steps",
        estimated_total_minutes: float | None = None,
    ) -> None:
        if mode not in ("steps", "time", "manual"):
            raise InvalidInputError(f"{mode!r} is not a mode. Use steps, time or manual.")
        if mode == "time" and not (estimated_total_minutes or 0) > 0:
            raise InvalidInputError("The mode `time` needs `estimated_total_minutes` above zero.")
        if not report_interval_minutes > 0:
            raise InvalidInputError("`report_interval_minutes` must be above zero.")
        self.task_id, self.reporter, self.mode = task_id, reporter, mode
        self.total_steps, self.current_step = total_steps, 0
        self._interval = 60 * report_interval_minutes
        self._estimate = 60 * (estimated_total_minutes or 0)
        self._milestones = sorted({*((25, 50, 75, 100) if milestones is None else milestones)})
        self._manual_percent = 0.0
        self._started_at: float | None = None
        self._stopped = threading.Event()
        self._lock = threading.RLock()

    def start(self) -> None:
        """Send `task_started`, and begin the periodic reports."""
        with self._lock:
            if self._started_at is None:
                self._started_at = time.monotonic()
                self._send("task_started", total_steps=self.total_steps)
                threading.Thread(target=self._keep_reporting, daemon=True).start()

    def on_step_complete(self, step_number: int | None = None) -> None:
        """One more step is done, or `step_number` of them in all."""
        with self._lock:
            self.current_step = self.current_step + 1 if step_number is None else step_number
            self._send_milestones(self._percent())

    def report_manual(self, percent: float, message: str | None = None) -> None:
        """Send a report now, with this percentage."""
        if math.isnan(percent):
            raise InvalidInputError("The percentage is not a number. Give one from 0 to 100.")
        with self._lock:
            self._manual_percent = min(max(float(percent), 0), 100)
            self._send_progress(self._manual_percent, message=message)
            self._send_milestones(self._manual_percent)

    def report_to_whiteboard(self, agent_id: str, progress_data: Any) -> None:
        """Put an entry on the task's whiteboard, and tell the reporter."""
        write_to_whiteboard(self.reporter, self.task_id, agent_id, progress_data)

    def stop(self, success: bool = True, error: str | None = None) -> None:
        """Send `task_completed` or `task_failed`, once, and end the periodic reports."""
        with self._lock:
            if self._stopped.is_set():
                return
            self._stopped.set()
            if success:
                steps = {"total_steps": self.total_steps, "completed_steps": self.current_step}
                self._send("task_completed", elapsed_seconds=round(self._elapsed(), 1), **steps)
            else:
                self._send("task_failed", error=str(error or "No reason was given."))

    def _keep_reporting(self) -> None:
        due = self._interval
        one_percent = self._estimate / 100 or math.inf
        while not self._stopped.wait(min(max(due - self._elapsed(), 0), one_percent)):
            with self._lock:
                if self._stopped.is_set():
                    return
                self._send_milestones(self._percent())
                if self._elapsed() >= due:
                    due = self._elapsed() + self._interval
                    self._send_progress(self._percent())

    def _elapsed(self) -> float:
        return 0 if self._started_at is None else time.monotonic() - self._started_at

    def _percent(self) -> float:
        if self.mode == "time":  # Running over the estimate is not being done.
            return min(100 * self._elapsed() / self._estimate, 99)
        if self.mode == "steps" and self.total_steps:
            return min(100 * self.current_step / self.total_steps, 100)
        return self._manual_percent

    def _send_milestones(self, percent: float) -> None:
        while self._milestones and self._milestones[0] <= percent:
            self._send(
                "progress_milestone",
                milestone_percent=self._milestones.pop(0),
                current_percent=round(percent, 1),
                current_step=self.current_step,
            )

    def _send_progress(self, percent: float, **more: Any) -> None:
        elapsed = self._elapsed()
        total = 100 * elapsed / percent if percent and self.mode != "time" else self._estimate
        self._send(
            "progress_periodic",
            progress_percent=round(percent, 1),
            elapsed_seconds=round(elapsed, 1),
            estimated_remaining_seconds=round(max(total - elapsed, 0), 1) if total else None,
            current_step=self.current_step,
            total_steps=self.total_steps,
            **more,
        )

    def _send(self, event: str, **data: Any) -> None:
        send_safely(self.reporter, event, {"task_id": self.task_id, **data})
