"""Timing whole processes side by side, and building the ledgers that they are timed on."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import insert

from long_term_task import Task, TaskManager
from long_term_task.ledger.db import models
from long_term_task.ledger.knowledge import drafts, findings

LTT = str(Path(sys.executable).with_name("ltt"))


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    stdin: str = ""

    def run(self) -> str:
        ended = subprocess.run(
            self.argv,
            env=self.env,
            cwd=self.env["HOME"],
            input=self.stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        if ended.returncode or "did nothing" in ended.stderr:
            sys.exit(f"{self.argv} failed:\n{ended.stdout}{ended.stderr}")
        return ended.stdout


@dataclass(frozen=True)
class Call:
    """A function to time beside commands."""

    run: Callable[[], object]


class Site:
    """A home and a work directory of its own."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "LTT_"))}
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        self.env = inherited | {
            "HOME": str(folder),
            "LTT_WORK_DIR": str(folder / "work"),
            "DO_NOT_TRACK": "1",
        }
        self.manager = TaskManager(folder / "work")

    def ltt(self, *args: str, stdin: str = "") -> Command:
        return Command([LTT, *args], self.env, stdin)

    def python(self, *args: str, **env: str) -> Command:
        return Command([sys.executable, *args], self.env | env)

    def json(self, *args: str) -> Any:
        return json.loads(self.ltt(*args, "--json").run())

    @contextmanager
    def service(self) -> Iterator[int]:
        try:
            yield self.json("up")["pid"]
        finally:
            self.json("down")

    def add_task(self, name: str, goals: int, **work: str) -> Task:
        return self.manager.create_task(
            name, [{"title": f"Goal {n}", **work} for n in range(goals)]
        )

    def add_events(self, task: Task, count: int) -> None:
        """Written straight in, and long ago, as if the service had passed them on at the time."""
        row = {
            "task_id": task.id,
            "name": "progress_periodic",
            "data": {"task_id": task.id},
            "at": 1,
        }
        with self.manager._workspace.store.write() as tx:
            tx.connection().execute(insert(models.Event), [row] * count)

    def add_findings(self, task: Task, count: int) -> None:
        given = [{"text": f"Server {n} has {n % 97} users", "key": str(n)} for n in range(count)]
        with task._workspace.writing(task.id) as (tx, row):
            findings.record(tx, row, drafts.parse(given))


def medians(
    commands: Mapping[str, Command | Call], rounds: int, pause: float = 0
) -> dict[str, float]:
    """Seconds for each. They take turns, so that a change in the machine's load reaches all."""
    samples: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            time.sleep(pause)
            started = time.perf_counter()
            command.run()
            samples[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def show(what: str, seconds: float, baseline: float, target: float | None) -> None:
    ratio = seconds / baseline
    verdict = "" if target is None else f"≤ {target} ×  {'met' if ratio <= target else 'MISSED'}"
    times = f"{1000 * seconds:8.1f} ms /{1000 * baseline:8.1f} ms"
    print(f"  {what:34}{times} = {ratio:5.2f} ×  {verdict}")
