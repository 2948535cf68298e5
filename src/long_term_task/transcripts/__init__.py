"""Extract the context of unfinished work from an agent's conversation log."""

import os
import stat
from contextlib import closing
from typing import NamedTuple

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.secrets import mask_secrets
from long_term_task.transcripts import files, records, store, summary, turns

__all__ = ["Summary", "mask_secrets", "summarize"]


class Summary(NamedTuple):
    text: str
    is_finished: bool


def summarize(path: str, session: str | None = None) -> Summary:
    """The unfinished request, what was done and the next step, with likely secrets masked.

    `session` is a key or id in OpenClaw's SQLite store; by default, or if the store has no such
    session, the most recently active one is read. A missing log raises FileNotFoundError.
    """
    try:
        # Opening a pipe would wait for a writer, and it has no end to read from.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InvalidInputError(f"{path} is not a file. Give the path of one conversation log.")
        source = store.lines(path, session) if store.is_store(path) else files.lines(path)
        with closing(source):
            log = records.read(source)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise InvalidInputError(f"Can't read {path}: {error.strerror}. Check the path.") from None
    work = turns.unfinished(log.events) if log.events else None
    text = summary.of_work(work, log.has_gap) if work else summary.of_last_lines(log.last_lines)
    if not text:
        raise InvalidInputError(
            f"{path} holds no readable conversation. Give another log, "
            "or write the context yourself with `ltt queue add`."
        )
    return Summary(text, bool(work and work.turn.looks_finished))
