"""Commands that help shells and editors."""

from __future__ import annotations

import json

import click
from click.shell_completion import get_completion_class

from long_term_task.cli.app import COMPLETION_VARIABLE, app
from long_term_task.cli.invocation import Invocation
from long_term_task.operations import configuring, creating


@app.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_obj
def completion(call: Invocation, shell: str) -> None:
    """Print a script that completes commands, options and tasks.

    Put eval "$(ltt completion bash)" in your shell's start-up file. For fish, it is
    ltt completion fish | source.
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(app, {}, "ltt", COMPLETION_VARIABLE).source()
    call.answer({"shell": shell, "script": script}, script)


@app.command()
@click.option("--config", is_flag=True, help="Print that of the file for `ltt config`.")
@click.pass_obj
def schema(call: Invocation, config: bool) -> None:
    """Print the JSON Schema of task files, for your editor."""
    found = configuring.file_schema() if config else creating.task_file_schema()
    call.say(json.dumps(found, indent=2))
