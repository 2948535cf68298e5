"""Commands that move a ledger's data."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation, printable
from long_term_task.operations import transferring

if TYPE_CHECKING:
    from long_term_task.ledger.transfer import ImportResult


@app.command()
@click.option("--secrets", is_flag=True, help="Include secret variables and addresses.")
@click.pass_obj
def export(call: Invocation, secrets: bool) -> None:
    """Print the whole ledger as JSON Lines."""
    before = "[" if call.as_json else ""
    for entry in transferring.export(call.workspace, secrets=secrets):
        call.stdout.write(f"{before}{printable(json.dumps(entry, ensure_ascii=False))}\n")
        before = "," if call.as_json else ""
    if call.as_json:
        call.say("]")


@app.command("import")
@click.argument("path")
@click.pass_obj
def import_(call: Invocation, path: str) -> None:
    """Take in an export, or an older tool's data.

    PATH is an export (- for stdin), an older work directory, a TODO ledger or a queue file.
    Tasks with commands or receivers arrive paused.
    """
    taken = transferring.import_from(call.workspace, "/dev/stdin" if path == "-" else path)
    call.answer(asdict(taken), lambda: _in_words(taken))


def _in_words(taken: ImportResult) -> Iterator[str]:
    yield (
        f"From the {taken.format}: {len(taken.tasks)} tasks and {taken.queue_items} queue items; "
        f"{taken.already_here} were here already."
    )
    yield from taken.warnings
    if taken.paused:
        yield (
            f"Paused, because they have commands or receivers: {', '.join(taken.paused)}. Read "
            "each with `ltt status TASK --json`, and run `ltt resume TASK` if you trust it."
        )
