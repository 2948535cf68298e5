"""Commands that move a ledger's data."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click
from sqlalchemy import select

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation, printable
from long_term_task.ledger.db.models import BoardEntry
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.transfer import Intake, dump, intake
from long_term_task.operations import followup


@app.command()
@click.option("--secrets", is_flag=True, help="Include secret variables and addresses.")
@click.pass_obj
def export(call: Invocation, secrets: bool) -> None:
    """Print the whole ledger as JSON Lines."""
    before = "[" if call.as_json else ""
    with call.workspace.store.read() as tx:
        for entry in dump.export(tx, secrets=secrets):
            call.stdout.write(f"{before}{printable(json.dumps(entry, ensure_ascii=False))}\n")
            before = "," if call.as_json else ""
            if omitted := entry.get("omitted"):
                call.starter.warn(
                    f"Left out of task {entry['row']['id']}: {', '.join(omitted)}. "
                    "--secrets includes them."
                )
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
    source = Path("/dev/stdin" if path == "-" else call.workspace.path(path))
    taken = intake.take_in(
        call.workspace.store, source, schedule.machine_timezone(call.starter.env)
    )
    with call.workspace.store.read() as tx:
        with_boards = set(tx.scalars(select(BoardEntry.task_id))).intersection(taken.tasks)
    for task_id in with_boards:
        if not (call.workspace.store.task_dir(task_id) / "whiteboard.json").exists():
            followup.write_board(call.workspace.store, task_id)
    call.answer(asdict(taken), lambda: _in_words(taken))


def _in_words(taken: Intake) -> Iterator[str]:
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
