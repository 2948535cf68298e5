"""`ltt hook`. `_client` sees to it that this exits 0, and in time, whatever happens here."""

from __future__ import annotations

import json
import threading
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

import click

from long_term_task.agents.hook import answer
from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.operations import workspace
from long_term_task.starter import POLL_SECONDS

_LONGEST_EVENT_CHARS = 64 << 20


@app.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@click.pass_obj
def hook(call: Invocation) -> None:
    """Answer an agent's hook event, given as JSON on stdin.

    It parks unfinished work when a message arrives, and brings it back before the agent stops.
    """
    try:
        event = json.loads(call.stdin.read(_LONGEST_EVENT_CHARS))
        call.starter = replace(call.starter, cwd=event.get("cwd") or call.starter.cwd)
        if workspace.exists(call.work_dir, call.starter) and (output := _awaited(call, event)):
            call.say(json.dumps(output, ensure_ascii=False))
    except Exception as error:  # Harnesses show stderr only in their debug output.
        call.warn(f"ltt hook did nothing: {error!r}")


def _awaited(call: Invocation, event: dict[str, Any]) -> dict[str, Any] | None:
    """The service holds the harness's pipes until this returns, so it can't wait for a lock."""
    stop, outcome = call.starter.stop, Future[dict[str, Any] | None]()

    def work() -> None:
        try:
            outcome.set_result(answer(call.workspace, event))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not wait([outcome], POLL_SECONDS).done:
        if stop.reason:
            return None
    return outcome.result()
