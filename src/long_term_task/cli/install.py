"""`ltt install`."""

from __future__ import annotations

from collections.abc import Iterator

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.operations import installing


@app.command()
@click.argument("agent", type=click.Choice(["claude-code", "codex", "openclaw"]))
@click.option("--remove", is_flag=True, help="Undo it. Your tasks and queue stay.")
@click.option(
    "--allow", is_flag=True, help="Permit the calls that can run no new command, without asking."
)
@click.pass_obj
def install(call: Invocation, agent: str, remove: bool, allow: bool) -> None:
    """Set up an agent's skills, hooks and MCP server in this folder."""
    done = installing.install(
        call.starter, call.work_dir, agent, remove=remove, allow=allow and not remove
    )

    def lines() -> Iterator[str]:
        yield from (f"{each['action'].capitalize()}: {each['path']}" for each in done["changes"])
        if not done["changes"]:
            yield "Nothing to change."
        yield f"Work directory: {done['work_dir']}" + (" (left as it is)" if remove else "")
        if done["next_steps"]:
            yield "\nStill yours to do:"
            yield from (f"- {step}" for step in done["next_steps"])

    call.answer(done, lines)
