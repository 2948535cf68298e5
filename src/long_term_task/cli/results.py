"""The commands that read and search results."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger.types import SearchHit
from long_term_task.operations import results
from long_term_task.text import one_line


@app.command()
@click.argument("task")
@click.argument("goal", required=False)
@click.option("--cycle", type=int, metavar="N", help="Default: the latest that has a result.")
@click.pass_obj
def result(call: Invocation, task: str, goal: str | None, cycle: int | None) -> None:
    """Print whole results, also of a batch or an earlier cycle.

    With neither GOAL nor --cycle: what was last delivered, or else the latest cycle's results.
    """
    found = results.result(*call.task(task), goal, cycle)
    call.answer(found, lambda: [results.as_text(found)])


@app.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--task", metavar="TASK", help="Only in this task.")
@click.option("--limit", type=int, default=20, metavar="N", help="Default: 20.")
@click.pass_obj
def search(call: Invocation, text: tuple[str, ...], task: str | None, limit: int) -> None:
    """Find the results and findings that have every word, in all tasks, newest first."""
    hits = results.search(call.workspace, " ".join(text), task and call.task(task)[1], limit)
    more = [f"These are the newest {limit}. Raise --limit for more."] * (len(hits) == limit)
    call.answer(
        hits, lambda: [line for hit in hits for line in _lines(hit)] + more or ["Nothing found."]
    )


def _lines(hit: SearchHit) -> Iterator[str]:
    what = f"result of {hit['goal_id']}"
    if hit["kind"] == "finding":
        notes = [hit["status"], hit["evidence"].replace("not_found", "quote not found")]
        told = ", ".join(each for each in notes if each not in ("standing", "none"))
        what = f"finding {hit['id']}" + (told and f" ({told})")
    day = datetime.fromisoformat(hit["at"]).astimezone().date()
    yield f"{one_line(hit['task_name'])} · cycle {hit['cycle']} · {day} · {what}"
    yield f"  {one_line(hit['excerpt'])}"
    yield f"  {hit['command']}"
