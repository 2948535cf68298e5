"""`ltt queue`: interrupted work."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from long_term_task.cli.app import Group, app
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger.types import QueueAnswer, QueueItemView
from long_term_task.operations.resuming import Queue
from long_term_task.text import one_line

_title = click.option("--title", required=True, help="What the work is.")
_CONTEXT = "What was done, and the exact next step."
_acceptance = click.option("--acceptance", default="", help="What done means.")
_source = click.option("--source", default="", help="Where the request came from.")
_session = click.option("--session", default="", help="The conversation that it belongs to.")
_own_session = click.option("--session", required=True, help="Your conversation's id.")
_task = click.option("--task", help="The long-term task that it is part of.")
_item_id = click.argument("item_id", metavar="ID")


@app.group(cls=Group)
@click.pass_obj
def queue(call: Invocation) -> None:
    """Park interrupted work and take it up again.

    These commands print JSON whenever stdout is not a terminal.
    """
    call.as_json |= not call.stdout.isatty()


@queue.command()
@_title
@click.option("--context", required=True, help=_CONTEXT)
@_acceptance
@_source
@_session
@_task
@click.pass_obj
def add(call: Invocation, /, **work: Any) -> None:
    """Queue some work. A near-identical item is updated instead."""
    _show(call, Queue(call.workspace).add(**work))


@queue.command()
@click.option("--log", required=True, metavar="PATH", help="A log, or OpenClaw's SQLite store.")
@_title
@_acceptance
@_source
@_session
@click.pass_obj
def recover(call: Invocation, /, **work: Any) -> None:
    """Queue the unfinished work of a conversation log."""
    _show(call, Queue(call.workspace).recover(**work))


@queue.command()
@click.option("--session", help="Make it this session's active work, so that it can come back.")
@click.pass_obj
def pop(call: Invocation, session: str | None) -> None:
    """Take the item with the highest priority, and then the oldest."""
    _show(call, Queue(call.workspace).pop(session))


@queue.command("list")
@click.option("--all", "everything", is_flag=True, help="Also active, finished and removed items.")
@click.pass_obj
def list_(call: Invocation, everything: bool) -> None:
    """List the queued items in order."""
    data = Queue(call.workspace).list(everything)
    call.answer(data, lambda: list(map(_row, data["items"])) or ["The queue is empty."])


@queue.command()
@click.pass_obj
def status(call: Invocation) -> None:
    """Count the items, and show those older than 7 days."""
    data = Queue(call.workspace).status()

    def lines() -> Iterator[str]:
        yield f"Queued: {data['count']}"
        tallies = {"source": data["by_source"], "session": data["by_session"]}
        for name, tally in tallies.items() if data["count"] else ():
            counts = ", ".join(f"{key} {count}" for key, count in tally.items())
            yield f"By {name}: {counts}"
        yield from (f"Stale: {_row(item)}" for item in data["stale"])

    call.answer(data, lines)


@queue.command()
@click.pass_obj
def clear(call: Invocation) -> None:
    """Empty the queue. The items can be restored."""
    call.answer(
        Queue(call.workspace).clear(), "Cleared. `ltt queue list --all` still has the items."
    )


@queue.command()
@_own_session
@_title
@click.option("--context", default="", help=f"{_CONTEXT} New work needs it.")
@_acceptance
@_task
@click.pass_obj
def start(call: Invocation, /, **work: Any) -> None:
    """Declare or update a session's active work, and park any other."""
    _show(call, Queue(call.workspace).start(**work))


@queue.command()
@_own_session
@click.option("--item", "item_id", metavar="ID", help="Finish this item, even if it is parked.")
@click.pass_obj
def done(call: Invocation, item_id: str | None, session: str) -> None:
    """Finish a session's active work, and get its next parked item."""
    _show(call, Queue(call.workspace).done(session, item_id))


@queue.command()
@_item_id
@click.pass_obj
def cancel(call: Invocation, item_id: str) -> None:
    """Take an item out of the queue."""
    _show(call, Queue(call.workspace).cancel(item_id))


@queue.command()
@_item_id
@click.option("--until", required=True, metavar="WHEN", help="2h, tomorrow, or an ISO 8601 time.")
@click.pass_obj
def defer(call: Invocation, item_id: str, until: str) -> None:
    """Hold an item back."""
    _show(call, Queue(call.workspace).defer(item_id, until))


@queue.command(context_settings={"ignore_unknown_options": True})  # N may be negative.
@_item_id
@click.argument("number", metavar="N", type=int)
@click.pass_obj
def priority(call: Invocation, item_id: str, number: int) -> None:
    """Set an item's priority. Higher comes back first; the default is 0."""
    _show(call, Queue(call.workspace).priority(item_id, number))


@queue.command()
@_item_id
@click.pass_obj
def restore(call: Invocation, item_id: str) -> None:
    """Put a popped, cleared, cancelled or deferred item back."""
    _show(call, Queue(call.workspace).restore(item_id))


def _show(call: Invocation, data: QueueAnswer) -> None:
    def lines() -> Iterator[str]:
        if finished := data.get("finished"):
            yield f"Finished: {one_line(finished['title'])}"
        if item := data.get("item"):
            if "reason" in data:
                yield data["reason"]
            yield f"{data['status'].capitalize()}: {_row(item)}"
            yield item["context"]
            if item["acceptance"]:
                yield f"Done when: {item['acceptance']}"
        elif data["status"] == "skipped_finished":
            yield data["reason"]
            yield "Nothing was queued. If work is left, describe it with `ltt queue add`."
        else:
            yield f"There is no log at {data['path']}." if "path" in data else "Nothing is waiting."

    call.answer(data, lines)


def _row(item: QueueItemView) -> str:
    notes = [
        item["state"] != "queued" and item["state"],
        item["priority"] and f"priority {item['priority']}",
        item["deferred_until"] and f"deferred until {item['deferred_until']}",
    ]
    noted = ", ".join(str(note) for note in notes if note)
    return f"{item['id']}  {one_line(item['title'])}" + (f"  ({noted})" if noted else "")
