"""`ltt install`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger import workdir
from long_term_task.ledger.db.store import Store


@app.command()
@click.argument("agent", type=click.Choice(["claude-code", "codex", "openclaw"]))
@click.option("--remove", is_flag=True, help="Undo it. Your tasks and queue stay.")
@click.pass_obj
def install(call: Invocation, agent: str, remove: bool) -> None:
    """Set up an agent's skills, hooks and MCP server in this folder."""
    from long_term_task.agents.installing import Installation

    cwd, env = call.starter.cwd, call.starter.env
    work_dir = Path(cwd, workdir.NAME)
    if call.work_dir or env.get("LTT_WORK_DIR") or (os.path.isdir(work_dir) and not remove):
        work_dir = call.work_dir_path  # This refuses a .ltt that came with a clone.
    installation = Installation(agent, Path(cwd), work_dir, remove=remove)
    if not remove:
        workdir.prepare(str(work_dir), named=bool(call.work_dir))
        Store(work_dir, env.get("LTT_DATABASE_URL")).close()  # A hook creates no ledger.
    changes, steps = installation.apply(), installation.steps_left(env)

    def lines() -> Iterator[str]:
        yield from (f"{each['action'].capitalize()}: {each['path']}" for each in changes)
        if not changes:
            yield "Nothing to change."
        yield f"Work directory: {work_dir}" + (" (left as it is)" if remove else "")
        if steps:
            yield "\nStill yours to do:"
            yield from (f"- {step}" for step in steps)

    data = {"agent": agent, "work_dir": str(work_dir), "changes": changes, "next_steps": steps}
    call.answer({"status": "removed" if remove else "installed", **data}, lines)
