"""The command that shows what needs the user."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Literal

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger.errors import PrefectError
from long_term_task.operations import configuring, trust
from long_term_task.operations.inbox import inbox, inbox_text

# The link stays among the browser's arguments, which other users of the machine can list.
_OPENING_SECONDS = 120
_SCANNING_SECONDS = 600


@app.command("inbox")
@click.option(
    "--since", metavar="WHEN", help="A duration such as 3d, or an ISO 8601 time. Default: 24h."
)
@click.option(
    "--format", "form", type=click.Choice(["md", "html"]), help="A page, with more detail."
)
@click.option(
    "--open",
    "opens",
    is_flag=True,
    help="Open the live page in a browser, signed in. With `public_url`, also show a QR code.",
)
@click.pass_obj
def inbox_(
    call: Invocation, since: str | None, form: Literal["md", "html"] | None, opens: bool
) -> None:
    """Show what needs you, and what has happened, in all tasks."""
    if opens:
        if since or form:
            raise click.UsageError("--open shows the live page. Leave out --since and --format.")
        _open_page(call)
        return
    view = inbox(call.workspace, since)
    call.answer(view, lambda: [inbox_text(call.workspace, view, form or "text")])


def _open_page(call: Invocation) -> None:
    import webbrowser

    from long_term_task.deployments.service import sign_in, state_file

    ws = call.workspace
    trust.allow_password(ws)
    if not ((service := state_file.current(ws.work_dir)) and service.page_url):
        raise PrefectError("The service serves the page, and it is not up. Run `ltt up`.")
    link = sign_in.address(ws, service.page_url)
    public = configuring.public_url(ws)
    for_phone = public and sign_in.address(ws, f"{public}/", _SCANNING_SECONDS)
    call.answer({"page_url": link, "phone_url": for_phone}, lambda: _invitation(link, for_phone))
    call.stdout.flush()
    if not webbrowser.open(sign_in.address(ws, service.page_url, _OPENING_SECONDS)):
        call.starter.warn("No browser was found. Open the link yourself.")


def _invitation(link: str, for_phone: str | None) -> Iterator[str]:
    import segno

    yield f"Your page: {link}"
    if for_phone:
        yield f"To sign a phone in, scan this within {_SCANNING_SECONDS // 60} minutes:"
        segno.make(for_phone).terminal(code := io.StringIO(), border=2, compact=True)
        yield from code.getvalue().splitlines()
