"""`ltt mcp`."""

from __future__ import annotations

import signal
from importlib.util import find_spec

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger.errors import RefusedError


@app.command()
@click.option("--allow-commands", is_flag=True, help="Let the agent store commands for ltt to run.")
@click.pass_obj
def mcp(call: Invocation, allow_commands: bool) -> None:
    """Serve tasks, findings and the queue to an agent, as MCP over stdio."""
    if not find_spec("mcp"):
        raise RefusedError(
            "The MCP server needs an extra. Run: pip install 'prefect-long-term-task[mcp]'"
        )
    from long_term_task.agents import server

    for number in (signal.SIGINT, signal.SIGTERM):  # Unwinding would wait for stdin to close.
        signal.signal(number, signal.SIG_DFL)
    server.build(call.workspace, allow_commands=allow_commands).run()
