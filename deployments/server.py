"""Prefect servers that ltt starts: on loopback, with a password, and with no telemetry."""

from __future__ import annotations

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
from typing import IO

from long_term_task.deployments import startup
from long_term_task.deployments.connection import Connection, prefect_home
from long_term_task.flows import internals
from long_term_task.handlers import scratch
from long_term_task.handlers.group import ProcessGroup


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
    # glibc gives each database thread a heap of its own, and those grow by 40 MB in 1,000 runs.
    one_heap = {"MALLOC_ARENA_MAX": "1"}
    return group.start(
        [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
        env={**one_heap, **env, "PREFECT_SERVER_API_AUTH_STRING": env["PREFECT_API_AUTH_STRING"]},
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


def _serve(descriptor: int) -> None:
    with startup.importing():
        import asyncio

        import uvicorn
        from prefect.server.api.server import create_app
        from prefect.server.database import provide_database_interface

    internals.queue_sqlite_writers()
    if template := os.environ.get("LTT_SAVE_DATABASE_AS"):
        asyncio.run(provide_database_interface().create_db())
        with closing(sqlite3.connect("prefect.db")) as database:
            database.execute("VACUUM INTO 'empty.db'")
        os.replace("empty.db", template)
    # Prefect lets each connection cache 80 MB of its history. This limit is for the whole process.
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA soft_heap_limit = 16000000")
    with startup.importing():
        app = create_app(final=True, ephemeral="LTT_TEMPORARY_SERVER" in os.environ)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
