"""Running a task's flow in a child process, which is how it runs when no service is up.

The child has Prefect settings of ltt's choosing and keeps Prefect's chatter to itself, so the
caller's process, which may have Prefect settings of its own, is left as it was.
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
from dataclasses import astuple
from typing import IO, Any, cast

from long_term_task.deployments import connection, server
from long_term_task.deployments.connection import Connection
from long_term_task.ledger import errors, textfile
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.execution.runs import Outcome, RunRequest, Stop
from long_term_task.ledger.lifecycle import tasks
from long_term_task.starter import POLL_SECONDS, Starter

_SERVER_START_SECONDS = 300
_STOP_SECONDS = 8


def run(store: Store, starter: Starter, order: RunRequest) -> Outcome:
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile(dir=store.own_dir))
        own = connection.find(store.work_dir, starter.env)
        used = own or stack.enter_context(server.temporary(store.work_dir, starter.env, log))
        request = {
            "store": [str(store.work_dir), store.url],
            "starter": [starter.cwd, dict(starter.env), starter.pid],
            "connection": used.settings,
            "is_temporary": own is None,
            "order": astuple(order),
        }
        reply = _converse(request, used.environment(store.work_dir, starter.env), starter, log)
        if "outcome" in reply:
            return cast(Outcome, reply["outcome"])
        if starter.stop.reason:
            return starter.stop.reason
        if "error" in reply and (own or reply["error"] != errors.PrefectError.__name__):
            raise getattr(errors, reply["error"], errors.LongTermTaskError)(reply["message"])
        log.seek(max(log.seek(0, os.SEEK_END) - 1500, 0))
        raise errors.PrefectError(
            f"The run's process ended unexpectedly. Finished goals are kept, and `ltt exec "
            f"{order.task_id}` carries on.\n{textfile.decode_output(log.read())}".strip()
        )


def _converse(
    request: dict[str, Any], env: dict[str, str], starter: Starter, log: IO[bytes]
) -> dict[str, Any]:
    """Send the request, and later any stop. The child takes the end of its stdin as our death."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        cwd=env["PREFECT_HOME"],
        env=env,
        bufsize=0,
        start_new_session=True,  # No terminal: Ctrl-C reaches it only through us.
    ) as child:
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError):
            child.stdin.write(json.dumps(request).encode() + b"\n")
            while child.poll() is None and starter.stop.sleep(POLL_SECONDS / 2):
                pass
            child.stdin.write(f"{starter.stop.reason}\n".encode())
        return dict(json.loads(child.stdout.read() or "{}"))


def _serve() -> None:
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # Unbuffered, so that a stop which follows at once is left for the other thread to read.
    request = json.loads(os.fdopen(0, "rb", buffering=0, closefd=False).readline())
    starter = Starter(*request["starter"])
    threading.Thread(target=_relay_stop, args=[starter], daemon=True).start()
    try:
        answer = {"outcome": str(_run_flow(request, starter))}
    except errors.LongTermTaskError as error:
        answer = {"error": type(error).__name__, "message": str(error)}
    with suppress(BrokenPipeError), reply:
        json.dump(answer, reply)
    if request["is_temporary"]:  # Nobody will read the logs that Prefect would now flush.
        os._exit(0)


def _run_flow(request: dict[str, Any], starter: Starter) -> Outcome:
    from long_term_task.blocks import Ledger
    from long_term_task.blocks.base import saved_block, workspace_of
    from long_term_task.deployments import in_process
    from long_term_task.deployments.registry import Registry
    from long_term_task.flows import mirror

    used, store = Connection(request["connection"]), Store(*request["store"])
    order = RunRequest(*request["order"])
    with used.client() as http:
        used.require_server(http, _SERVER_START_SECONDS if request["is_temporary"] else 10)
    with store.read() as tx:
        is_deployed = tx.setting(tasks.DEPLOYED_TO) == used.shown_url
    registry = Registry(store) if is_deployed else None
    ledger = registry.ledger if registry else saved_block(Ledger, store)
    with starter.stop.watched():
        if registry:
            outcome = in_process.Launcher(used, registry).run(starter, order)
        else:
            outcome = in_process.run(ledger, starter, order)
        workspace_of(ledger).store.courier.finish()
        if not request["is_temporary"]:
            with suppress(Exception):  # The work is done, and the next run catches up.
                mirror.catch_up(ledger)
    return outcome


def _relay_stop(starter: Starter) -> None:
    starter.stop.request(cast(Stop, os.read(0, 100).decode().strip() or "lost"))
    if starter.stop.is_watched:
        time.sleep(_STOP_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    _serve()
