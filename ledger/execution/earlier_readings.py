"""A page that was last read by release 1.1, which stored only its text, and laid that out worse.

What it missed of the layout was spaces, and what it had too much of was hidden text. So a line is
new if the old text doesn't have its letters and digits in a row. A removal can't be told.
"""

from __future__ import annotations

import json
import re

from sqlalchemy import select

from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution.comparison import Reading, View, lines_of

# That release had neither a button's label nor a link's address.
_NOT_IN_OLD_TEXT = re.compile(r"\[[^\]]*\]|<[^>]*>")


def as_view(tx: Transaction, task: Task, goal: Goal, reading: Reading) -> View:
    """Today's view, without the lines that the page can't have had then."""
    done = select(Attempt.result_json).filter_by(task_id=task.id, goal_id=goal.id, outcome="done")
    done = done.where(Attempt.result_json != "[]").order_by(Attempt.id.desc())
    results = map(
        json.loads, filter(None, tx.scalars(done.limit(1) if _is_page(reading) else done))
    )
    old = "\n".join(each if isinstance(each, str) else " ".join(map(str, each)) for each in results)
    letters, in_ascii = _letters(old), _ascii(old)

    def was_there(piece: str) -> bool:
        """It garbled some encodings, which left only the ASCII letters as they were."""
        is_mostly_ascii = 2 * len(_ascii(piece)) >= len(_letters(piece))
        return _ascii(piece) in in_ascii if is_mostly_ascii else _letters(piece) in letters

    lines = lines_of(reading["view"])
    new = {line for line in lines if not all(map(was_there, _NOT_IN_OLD_TEXT.split(line)))}
    is_garbled = not any(
        _letters(line) in letters for line in lines if not _letters(line).isascii()
    )
    if not old or (is_garbled and not old.isascii()):
        new = {line for line in new if old and _letters(line).isascii()}
    return [line for line in lines if line not in new]


def _is_page(reading: Reading) -> bool:
    """A `select` gave only the texts that were new, so its whole history counts."""
    return reading["form"] == "page"


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)


def _ascii(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "", text)
