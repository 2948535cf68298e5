"""Serving the page from a thread of the service."""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import uvicorn

from long_term_task.operations.workspace import Workspace
from long_term_task.web import app
from long_term_task.web.guard import Guard

_STOP_SECONDS = 5


@contextmanager
def serving(
    ws: Workspace, listener: socket.socket, prefect_run_url: Callable[[str], str]
) -> Iterator[None]:
    config = uvicorn.Config(
        Guard(app.create(ws, prefect_run_url), ws),
        access_log=False,  # It would hold the sign-in link.
        log_config=None,
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    server = _QuietServer(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stopped.set_result(None)
        thread.join(_STOP_SECONDS)


class _QuietServer(uvicorn.Server):
    """uvicorn's own loop wakes ten times a second."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopped = Future[None]()

    async def main_loop(self) -> None:
        await asyncio.wrap_future(self.stopped)
