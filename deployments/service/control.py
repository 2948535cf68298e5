"""Starting and stopping the service from outside."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from long_term_task.deployments import connection
from long_term_task.deployments.service import state_file
from long_term_task.deployments.service.state_file import ServiceState
from long_term_task.ledger import processes, workdir
from long_term_task.ledger.errors import PrefectError

_START_SECONDS = 300
_STOP_SECONDS = 60
RUN_STOP_SECONDS = 10


def foreground_command(work_dir: Path, port: int | None) -> list[str]:
    argv = [sys.executable, "-P", "-m", "long_term_task", "--work-dir", str(work_dir)]
    return [*argv, "up", "--foreground", *(["--port", str(port)] if port else [])]


def start(work_dir: Path, env: Mapping[str, str], port: int | None) -> ServiceState:
    """Returns once the service is ready, whoever started it."""
    log_path = state_file.log_path(work_dir, "service")
    child, offset = None, 0
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        if (found := state_file.current(work_dir)) and found.ready:
            return found
        if child and child.poll():
            raise PrefectError(_why_it_failed(log_path, offset))
        if (child is None or child.returncode == 0) and not state_file.is_locked(work_dir):
            with log_path.open("ab") as log:
                offset = log.tell()
                child = subprocess.Popen(
                    [*foreground_command(work_dir, port), "--json"],
                    env=env,
                    cwd=connection.prefect_home(work_dir),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        time.sleep(0.1)
    raise PrefectError(f"The service is still not ready. See {log_path}; `ltt down` stops it.")


def stop(work_dir: Path) -> bool:
    """Returns once none of its processes is left. False if there was none."""
    if not os.path.isdir(workdir.subfolder(work_dir, workdir.SERVICE_FOLDER)):
        return False
    while (found := state_file.current(work_dir)) is None and state_file.is_locked(work_dir):
        time.sleep(0.1)  # It is starting, and has yet to say who it is.
    if found:
        _stop_service(found)
    survivors = worker_runs(connection.prefect_home(work_dir))
    send_and_wait(signal.SIGTERM, survivors, RUN_STOP_SECONDS)
    send_and_wait(signal.SIGKILL, survivors)
    return bool(found or survivors)


def _stop_service(found: ServiceState) -> None:
    import psutil

    if not processes.is_here(found.process):
        raise PrefectError(
            f"The service runs on {found.process['host']}, or outside this sandbox. "
            "Run `ltt down` there."
        )
    family = []
    with suppress(psutil.Error):
        family = [processes.identify(p.pid) for p in psutil.Process(found.pid).children(True)]
    send_and_wait(signal.SIGTERM, [found.process])
    send_and_wait(signal.SIGKILL, [found.process, *family])


def worker_runs(prefect_home: Path) -> list[processes.Identity]:
    """The flow runs that the service's worker started. They carry on if it is killed."""
    import psutil

    home, found = os.path.realpath(prefect_home), []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[-2:] == ["-m", "prefect.engine"]:
                theirs = process.environ().get("PREFECT_HOME")
                if theirs and os.path.realpath(theirs) == home:
                    found.append(processes.identify(process.pid))
    return found


def send_and_wait(
    number: int, targets: list[processes.Identity], seconds: float = _STOP_SECONDS
) -> None:
    for process in targets:
        if not processes.is_dead(process):
            with suppress(ProcessLookupError):
                os.kill(process["pid"], number)
    deadline = time.monotonic() + seconds
    while not all(map(processes.is_dead, targets)) and time.monotonic() < deadline:
        time.sleep(0.05)


def _why_it_failed(log_path: Path, offset: int) -> str:
    with log_path.open("rb") as log:
        log.seek(offset)
        for line in reversed(log.readlines()):
            with suppress(ValueError, TypeError, KeyError):
                return str(json.loads(line)["message"])
    return f"The service did not start. See {log_path}."
