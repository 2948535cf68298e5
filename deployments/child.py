"""Running a task's flow in a child process, which is how it runs when no service is up.

The child has Prefect settings of ltt's choosing and its own log, so the caller's process, which
may have Prefect settings of its own, is left as it was.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import IO, Any, TypedDict, cast

from long_term_task import log
from long_term_task.deployments import connection, server, startup
from long_term_task.deployments.connection import Connection
from long_term_task.ledger import errors, textfile
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.execution.runs import Outcome, RunRequest, Stop
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.task_store import TaskStore
from long_term_task.starter import POLL_SECONDS, Starter

_SERVER_START_SECONDS = 300
_STOP_SECONDS = 8


class _Request(TypedDict):
    """The first line on the child's stdin. A second line is the reason to stop."""

    work_dir: str
    database_url: str | None
    cwd: str
    env: dict[str, str]
    starter_pid: int
    prefect_settings: dict[str, str]
    has_temporary_server: bool
    run: dict[str, Any]
    """The fields of a `RunRequest`."""


class _Reply(TypedDict, total=False):
    """An outcome, or an error's class name and message. It is empty if the child died."""

    outcome: Outcome
    error: str
    message: str


def run(store: Store, starter: Starter, asked: RunRequest) -> Outcome:
    with ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile(dir=store.own_dir))
        own = connection.find(store.work_dir, starter.env)
        used = own or stack.enter_context(server.temporary(store.work_dir, starter.env, output))
        request = _Request(
            work_dir=str(store.work_dir),
            database_url=store.url,
            cwd=starter.cwd,
            env=dict(starter.env),
            starter_pid=starter.pid,
            prefect_settings=used.settings,
            has_temporary_server=own is None,
            run=asdict(asked),
        )
        reply = _run_child(request, used.environment(store.work_dir, starter.env), starter, output)
        if "outcome" in reply:
            return reply["outcome"]
        if starter.stop.reason:
            return starter.stop.reason
        if "error" in reply and (own or reply["error"] != errors.PrefectError.__name__):
            raise getattr(errors, reply["error"], errors.LongTermTaskError)(reply["message"])
        output.seek(max(output.seek(0, os.SEEK_END) - 1500, 0))
        raise errors.PrefectError(
            f"The run's process ended unexpectedly. Finished goals are kept, and `ltt exec "
            f"{asked.task_id}` carries on.\n{textfile.decode_output(output.read())}".strip()
        )


def _run_child(
    request: _Request, env: dict[str, str], starter: Starter, output: IO[bytes]
) -> _Reply:
    """The child takes the end of its stdin to mean that this process has died."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if env.get("LTT_LOG") else output,
        cwd=env["PREFECT_HOME"],
        env=env,
        bufsize=0,
        start_new_session=True,  # No terminal: Ctrl-C reaches it only through us.
    ) as child:
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError):  # It has ended, and its reply says how.
            child.stdin.write(json.dumps(request).encode() + b"\n")
            while child.poll() is None and starter.stop.sleep(POLL_SECONDS / 2):
                pass
            child.stdin.write(f"{starter.stop.reason}\n".encode())
        return cast(_Reply, json.loads(child.stdout.read() or "{}"))


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if level := os.environ.get("LTT_LOG"):
        log.send_to(sys.stderr, level)
    # Unbuffered, so that a stop which follows at once is left for the other thread to read.
    request: _Request = json.loads(os.fdopen(0, "rb", buffering=0, closefd=False).readline())
    starter = Starter(request["cwd"], request["env"], request["starter_pid"])
    threading.Thread(target=_relay_stop, args=[starter], daemon=True).start()
    try:
        reply = _Reply(outcome=_run_flow(request, starter))
    except errors.LongTermTaskError as error:
        reply = _Reply(error=type(error).__name__, message=str(error))
    with log.ignoring("reply to the parent", BrokenPipeError), replies:
        json.dump(reply, replies)
    if request["has_temporary_server"]:  # Nobody will read the logs that Prefect would now flush.
        os._exit(0)


def _run_flow(request: _Request, starter: Starter) -> Outcome:
    with startup.importing():
        from prefect.context import SyncClientContext

        from long_term_task.blocks import Ledger
        from long_term_task.blocks.base import saved_block, workspace_of
        from long_term_task.deployments import in_process, prefect_api
        from long_term_task.deployments.launcher import Launcher
        from long_term_task.deployments.registry import Registry
        from long_term_task.flows import mirror

    used, asked = Connection(request["prefect_settings"]), RunRequest(**request["run"])
    store = TaskStore(request["work_dir"], request["database_url"])
    timeout = _SERVER_START_SECONDS if request["has_temporary_server"] else 10
    prefect_api.require_server(used.shown_url, timeout)
    with store.read() as tx:
        is_deployed = tx.setting(tasks.DEPLOYED_TO) == used.shown_url
    with ExitStack() as stack:
        with prefect_api.explaining_errors(used.shown_url):
            # One client for the whole run, as making one costs more than most requests.
            stack.enter_context(SyncClientContext.get_or_create())
            registry = Registry(store) if is_deployed else None
            ledger = registry.ledger if registry else saved_block(Ledger, store)
        stack.enter_context(starter.stop.watched())
        if registry:
            outcome = Launcher(used, registry).run(starter, asked)
        else:
            outcome = in_process.run(ledger, starter, asked)
        workspace_of(ledger).store.courier.finish()
        if not request["has_temporary_server"]:
            # The work is done, and the next run catches up.
            with log.ignoring("send events to Prefect", Exception):
                mirror.catch_up(ledger)
    return outcome


def _relay_stop(starter: Starter) -> None:
    starter.stop.request(cast(Stop, os.read(0, 100).decode().strip() or "lost"))
    if starter.stop.is_watched:
        time.sleep(_STOP_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    _serve()
