"""The command that shows what goals changed."""

from __future__ import annotations

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.operations import diffing


@app.command()
@click.argument("task")
@click.argument("goal", required=False)
@click.option("--stat", is_flag=True, help="Only the files and their counts.")
@click.option("--cycle", type=int, metavar="N", help="Default: the latest that has a diff.")
@click.option("--secrets", is_flag=True, help="Don't mask secrets, so that the patch applies.")
@click.pass_obj
def diff(
    call: Invocation, task: str, goal: str | None, stat: bool, cycle: int | None, secrets: bool
) -> None:
    """Show what a goal, or the whole cycle, changed in a git working tree, as a patch."""
    view = diffing.diff(*call.task(task), goal, cycle, stat=stat, secrets=secrets)
    text = diffing.as_text(view, stat=stat)
    if call.as_json or stat:
        call.answer(diffing.as_json(view), text)
    elif call.stdout.isatty():
        call.say(text.replace("\r\n", "\n"))
    else:  # A patch has to keep every byte.
        call.stdout.flush()
        call.stdout.buffer.write(text.encode(errors="surrogateescape"))
