"""The command for the settings of all tasks."""

from __future__ import annotations

import click
import yaml

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.operations import configuring


@app.command()
@click.argument("file", required=False)
@click.pass_obj
def config(call: Invocation, file: str | None) -> None:
    """Store the settings for all tasks, or print them.

    FILE (- for stdin) replaces them all. It has notify, digest, budget, chat, public_url and
    timezone. What is printed has its secrets masked, and can be edited and stored again.
    """
    if file is None:
        shown = configuring.show(call.workspace)
    else:
        shown = configuring.apply(call.workspace, "/dev/stdin" if file == "-" else file)
    call.answer(shown, yaml.safe_dump(shown, sort_keys=False, allow_unicode=True, width=1000))
