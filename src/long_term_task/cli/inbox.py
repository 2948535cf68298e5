"""The command that shows what needs the user."""

from __future__ import annotations

from typing import Literal

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.operations.inbox import inbox, inbox_text


@app.command("inbox")
@click.option(
    "--since", metavar="WHEN", help="A duration such as 3d, or an ISO 8601 time. Default: 24h."
)
@click.option(
    "--format", "form", type=click.Choice(["md", "html"]), help="A page, with more detail."
)
@click.pass_obj
def inbox_(call: Invocation, since: str | None, form: Literal["md", "html"] | None) -> None:
    """Show what needs you, and what has happened, in all tasks."""
    view = inbox(call.workspace, since)
    call.answer(view, lambda: [inbox_text(call.workspace, view, form or "text")])
