"""What `exec` and `run` show on stderr as they go: a line a goal, and a bar on a terminal."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Self

from long_term_task.cli.invocation import Invocation, printable
from long_term_task.ledger.types import EventView
from long_term_task.operations.progress import RunProgress
from long_term_task.text import format_duration, one_line, readable, shorten, without_traceback

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressDisplay:
    def __init__(self, call: Invocation) -> None:
        self._call = call
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, run: RunProgress) -> None:
        for line in filter(None, map(_line_for, run.events)):
            if self._bar:
                self._bar.console.out(printable(line), highlight=False)
            else:
                self._call.warn(line)
        if self._call.stderr.isatty() and run.current_step < run.total_steps:
            bar, left = self._bar or self._start_bar(), run.seconds_left or 0
            self._bar = bar
            bar.update(
                bar.task_ids[0],
                total=run.total_steps,
                completed=run.current_step,
                description=printable(one_line(run.running_goal or "Starting…")),
                left=f"about {format_duration(round(left))} left" if left >= 1 else "",
                refresh=True,
            )

    def _start_bar(self) -> Progress:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        stream = self._call.stderr
        columns, lines = os.get_terminal_size(stream.fileno())
        # An echoed ^C must fit on the bar's line, or it wraps and the bar is never erased.
        width = max((columns or 80) - 3, 1)
        console = Console(
            file=stream, width=width, height=lines or 24, _environ=self._call.starter.env
        )
        bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn(
                "{task.description}",
                markup=False,
                table_column=Column(no_wrap=True, overflow="ellipsis", ratio=1),
            ),
            progress.TextColumn("{task.fields[left]}"),
            console=console,
            auto_refresh=False,
            expand=True,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task("", left="")
        bar.start()
        return bar


def _line_for(event: EventView) -> str | None:
    data = event["data"]
    title = one_line(": ".join(str(data[key]) for key in ("title", "item") if key in data))
    if event["event"] == "goal_completed":
        return f"✓ [{data['current_step']}/{data['total_steps']}] {title}"
    if event["event"] in ("subtask_completed", "subtask_failed"):
        return f"  {'✗' if 'error' in data else '✓'} {one_line(data['subtask_name'])}"
    if event["event"] == "plan_changed" and (skipped := data.get("skipped")):
        # The batch of an item that found nothing new has done its work.
        later = ", ".join(each for each in skipped if not data["by"].startswith(f"{each}."))
        return f"– Skipped after {data['by']}: {shorten(later, 200)}" if later else None
    if event["event"] == "task_failed":
        cause = readable(without_traceback(data["error"])).partition("\n")[0]
        return f"✗ {title} (attempt {data['attempt']}): {cause}"
    return None
