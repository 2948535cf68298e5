"""One row for each kind of goal. A rule asks the row, and names a kind only if it is about it."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["run", "call", "agent", "handler", "fetch", "approval", "caller", "group", "batch"]
Worker = Literal["command", "agent", "person", "caller", "children"]


@dataclass(frozen=True)
class Row:
    worker: Worker
    keys: tuple[str, ...] = ()
    """The goal's keys that say what the work is. The first has the kind's name, and chooses it."""
    options: tuple[str, ...] = ()
    """The kind's other keys. A change to one leaves a finished goal finished."""
    gives_lines: bool = True
    """Whether a text result that feeds a `for_each` has one item a line."""
    only_reads: bool = False
    """It spends nothing, and does nothing with what another goal found."""


KINDS: dict[Kind, Row] = {
    "run": Row("command", ("run",)),
    "call": Row("command", ("call",)),
    "fetch": Row(
        "command", ("fetch", "select"), ("headers", "ignore"), gives_lines=False, only_reads=True
    ),
    "agent": Row("agent", ("agent",), gives_lines=False),
    "approval": Row("person", ("approval",), ("redo",)),
    "handler": Row("command"),
    "caller": Row("caller"),
    "group": Row("children"),
    "batch": Row("children"),
}


def done_by(*workers: Worker) -> tuple[Kind, ...]:
    return tuple(kind for kind, row in KINDS.items() if row.worker in workers)


def keys_of(*workers: Worker) -> tuple[str, ...]:
    return tuple(key for kind in done_by(*workers) for key in KINDS[kind].keys)


CHOSEN_BY_KEY = tuple(kind for kind, row in KINDS.items() if row.keys)
"""A goal has at most one of these keys."""
