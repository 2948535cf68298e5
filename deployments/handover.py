"""`ltt start`: ask for a task's work, and see that the service is there to do it."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import Any

from long_term_task import confinement
from long_term_task.deployments.connection import Connection
from long_term_task.deployments.service import control, sign_in, state_file
from long_term_task.ledger import processes
from long_term_task.ledger.errors import RefusedError
from long_term_task.operations import starting
from long_term_task.operations.workspace import Workspace


def start(
    ws: Workspace, source: str | os.PathLike[str], agent: str | None, check: str | None
) -> dict[str, Any]:
    """The keys of `starting.Started`, and the addresses at which to watch."""
    _require_outside_sandbox(ws)
    started = starting.start(ws, source, agent, check)
    service = control.start(ws.work_dir, ws.starter.env, None) if started.needs_service else None
    return {
        **{key: value for key, value in asdict(started).items() if key != "needs_service"},
        "page_url": service and sign_in.address(ws, service.page_url),
        "ui_url": service and Connection(service.settings).ui_url,
        "inbox_url": service and service.inbox_url,
    }


def _require_outside_sandbox(ws: Workspace) -> None:
    """The service would run a sandboxed caller's commands without its sandbox."""
    found = state_file.current(ws.work_dir)
    is_elsewhere = found and not (found.is_in_reach and processes.is_here(found.process))
    if is_elsewhere or ws.starter.env.get("CODEX_SANDBOX"):
        raise RefusedError(
            "This command runs in a sandbox, and the service can't keep the task's goals inside "
            "it. Ask the user to run `ltt start`, or to approve it outside the sandbox."
        )
    if found and confinement.is_capped(ws.starter.pid, found.pid):
        raise RefusedError(
            "This command has limits on memory, CPU or file size that the service lacks, and the "
            "task's goals would escape them. Use `ltt run`, or `ltt start` from another shell."
        )
