"""Prefect servers that ltt starts: on loopback, with a password, and with no telemetry."""

from __future__ import annotations

import itertools
import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import IO, TYPE_CHECKING

from long_term_task.deployments import edit_notes, heap, startup
from long_term_task.deployments.connection import Connection, prefect_home
from long_term_task.flows import internals
from long_term_task.handlers import scratch
from long_term_task.handlers.group import ProcessGroup

if TYPE_CHECKING:
    from prefect.server.events.schemas.events import ReceivedEvent

RUN_NAME_KEY = "x-ltt-run-name"
"""In a deployment's parameter schema, as the client can't set labels. It saves renaming runs."""
_FLOW_NAME = "long-term-task"  # `flows/names.py` would import the ledger into the server.
_SERVICES = "PREFECT_SERVER_SERVICES_"
QUIET = {
    # These tidy up after what seldom happens. Nothing of ltt's waits for them.
    f"{_SERVICES}CANCELLATION_CLEANUP_LOOP_SECONDS": "120",
    f"{_SERVICES}CLEANUP_RECONCILER_LOOP_SECONDS": "300",
    f"{_SERVICES}FOREMAN_LOOP_SECONDS": "60",
    f"{_SERVICES}LATE_RUNS_LOOP_SECONDS": "60",
    f"{_SERVICES}PAUSE_EXPIRATIONS_LOOP_SECONDS": "60",
    f"{_SERVICES}REPOSSESSOR_LOOP_SECONDS": "60",
    "PREFECT_SERVER_EVENTS_PROACTIVE_GRANULARITY": "PT10S",
    # Another ledger's `EditWatch` needs a run left when one starts. A schedule that can't have as
    # many within the horizon is worked out again every minute.
    f"{_SERVICES}SCHEDULER_MIN_RUNS": "2",
    f"{_SERVICES}SCHEDULER_MAX_SCHEDULED_TIME": "P740D",
}
"""For the service's server, which is idle for most of its life."""


def listen(port: int) -> socket.socket:
    """ltt binds the port itself, so nobody can take it while the server is starting."""
    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def new_password() -> str:
    return f"ltt:{secrets.token_urlsafe(24)}"


def connection_to(listener: socket.socket, password: str) -> Connection:
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    return Connection({"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": password})


def settings_for_ui(work_dir: Path, connection: Connection) -> dict[str, str]:
    return {
        # Otherwise the server copies the UI's files into site-packages.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect_home(work_dir) / "ui"),
        "PREFECT_SERVER_UI_API_URL": connection.api_url,
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }


def start(
    group: ProcessGroup, listener: socket.socket, env: Mapping[str, str], log: IO[bytes]
) -> subprocess.Popen[bytes]:
    """`env` is a connection's environment; the database goes in its PREFECT_HOME."""
    return group.start(
        [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
        env={**env, "PREFECT_SERVER_API_AUTH_STRING": env["PREFECT_API_AUTH_STRING"]},
        cwd=env["PREFECT_HOME"],
        pass_fds=[listener.fileno()],
        stdout=log,
        stderr=log,
    )


def empty_database(work_dir: Path) -> Path:
    """Migrating is half of a temporary server's start, so the first one's database is kept."""
    return prefect_home(work_dir) / f"empty-{version('prefect')}.db"


@contextmanager
def temporary(work_dir: Path, env: Mapping[str, str], log: IO[bytes]) -> Iterator[Connection]:
    """A server for one run. Each has its own database, so that any number can start at once."""
    template = empty_database(work_dir)
    with scratch.folder(work_dir) as home, ProcessGroup() as group:
        settings = {
            "PREFECT_HOME": str(home),
            "LTT_TEMPORARY_SERVER": "1",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        }
        if template.exists():
            shutil.copyfile(template, home / "prefect.db")
            settings["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
        else:
            settings["LTT_SAVE_DATABASE_AS"] = str(template)
        with listen(0) as listener:
            connection = connection_to(listener, new_password())
            start(group, listener, connection.environment(work_dir, env) | settings, log)
        yield connection


def _as_stored(event: ReceivedEvent) -> ReceivedEvent | None:
    """Events would be five sixths of what a run of ltt's takes on disk, and most repeat a table."""
    if event.event == "prefect.artifact.updated":  # It has all of the data, and no key.
        return None
    if event.event.startswith("prefect.artifact"):
        return None if (event.resource.name or "").startswith("ltt-") else event
    if not any(each.role == "flow" and each.name == _FLOW_NAME for each in event.related):
        return event
    if event.event.startswith(("prefect.task-run.", "prefect.flow-run.heartbeat")):
        return None
    roles = ("deployment", "flow-run", "task-run")
    related = [each for each in event.related if each.role in roles]
    return event.model_copy(update={"related": related})


def _serve(descriptor: int) -> None:
    heap.share_between_threads()
    with startup.importing():
        import asyncio

        import uvicorn
        from prefect.server.api.server import create_app
        from prefect.server.database import provide_database_interface

    internals.queue_sqlite_writers()
    internals.slow_server_polling()
    internals.store_events_as(_as_stored)
    internals.name_scheduled_runs(RUN_NAME_KEY)
    if template := os.environ.get("LTT_SAVE_DATABASE_AS"):
        asyncio.run(provide_database_interface().create_db())
        with closing(sqlite3.connect("prefect.db")) as database:
            database.execute("VACUUM INTO 'empty.db'")
        os.replace("empty.db", template)
    # Prefect lets each connection cache 80 MB of its history. This limit is for the whole process.
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA soft_heap_limit = 4000000")
    with startup.importing():
        app = create_app(final=True, ephemeral="LTT_TEMPORARY_SERVER" in os.environ)

    class Server(uvicorn.Server):
        async def main_loop(self) -> None:
            """uvicorn's own wakes ten times a second."""
            for tick in itertools.count(1):
                if await self.on_tick(0):
                    return
                if tick % (2 * heap.TRIM_SECONDS) == 0:
                    heap.trim()
                await asyncio.sleep(0.5)

    noting = edit_notes.taking(app, Path.cwd())
    config = uvicorn.Config(noting, log_level="warning", timeout_graceful_shutdown=2)
    Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
