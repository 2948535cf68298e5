"""Finding words in all tasks' results and findings.

It scans for substrings. An index of words would miss Chinese, which has no spaces.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, select

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Attempt, Finding, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import history
from long_term_task.ledger.knowledge import findings
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import SearchHit

_BEFORE_CHARS, _AFTER_CHARS = 60, 140
_MOST_WORDS = 50


def find(tx: Transaction, text: str, task_id: str | None, limit: int) -> list[SearchHit]:
    """Those that have every word, newest first. A goal's repeats of one passage count once."""
    words = limits.require_title(text, "The text to search for").split()
    limits.require_within(len(words), _MOST_WORDS, "The search", "words", "Give fewer.")
    if not 0 < limit < 2**31:
        raise InvalidInputError("The limit must be at least 1.")
    live = select(Task.id, Task.name).filter_by(deleted_at=None)
    names = {
        row.id: row.name for row in tx.execute(live.filter_by(id=task_id) if task_id else live)
    }
    hits = [
        *islice(_findings(tx, words, names, task_id), limit),
        *islice(_results(tx, words, names, task_id), limit),
    ]
    return [hit for _, hit in sorted(hits, key=lambda each: -each[0])[:limit]]


def _results(
    tx: Transaction, words: list[str], names: dict[str, str], task_id: str | None
) -> Iterator[tuple[float, SearchHit]]:
    stored = (json.dumps(word, ensure_ascii=False)[1:-1] for word in words)
    query = history.with_results().where(*(_has(tx, Attempt.result_json, w) for w in stored))
    query = query.filter_by(task_id=task_id) if task_id else query
    seen = set()
    with tx.scalars(query.order_by(Attempt.id.desc()).execution_options(yield_per=50)) as rows:
        for row in rows:
            excerpt = _around(words, history.as_text(json.loads(row.result_json or "null")))
            if excerpt and row.task_id in names and (row.task_id, row.goal_id, excerpt) not in seen:
                seen.add((row.task_id, row.goal_id, excerpt))
                at = row.ended_at or row.started_at
                hit: SearchHit = {
                    "kind": "result",
                    "task_id": row.task_id,
                    "task_name": names[row.task_id],
                    "cycle": row.cycle,
                    "at": iso(at),
                    "goal_id": row.goal_id,
                    "excerpt": excerpt,
                    "command": f"ltt result {row.task_id} {shlex.quote(row.goal_id)} "
                    f"--cycle {row.cycle}",
                }
                yield at, hit


def _findings(
    tx: Transaction, words: list[str], names: dict[str, str], task_id: str | None
) -> Iterator[tuple[float, SearchHit]]:
    columns = (Finding.text, Finding.newer_text, Finding.quote)
    query = select(Finding).where(Finding.status != "restated")
    for word in words:
        first, second, third = (_has(tx, column, word) for column in columns)
        query = query.where(first | second | third)
    query = query.filter_by(task_id=task_id) if task_id else query
    newest = query.order_by(Finding.created_at.desc()).execution_options(yield_per=50)
    with tx.scalars(newest) as rows:
        for row in rows:
            whole = " · ".join(filter(None, (row.newer_text, row.text, row.quote)))
            excerpt = _around(words, row.words) or _around(words, whole)
            if excerpt and row.task_id in names:
                hit: SearchHit = {
                    "kind": "finding",
                    "task_id": row.task_id,
                    "task_name": names[row.task_id],
                    "cycle": row.cycle,
                    "at": iso(row.created_at),
                    "goal_id": row.goal_id,
                    "excerpt": excerpt,
                    "command": f"ltt finding list {row.task_id}"
                    + " --all" * (row.status != "standing"),
                    "id": findings.id_of(row.number),
                    "status": row.status,
                    "evidence": row.evidence or "none",
                }
                yield row.created_at, hit


def _has(tx: Transaction, column: Any, word: str) -> ColumnElement[bool]:
    """Both databases ignore the case of ASCII letters. Any other letter is left to `_around`."""
    escaped = re.sub(r"[\\%_]", r"\\\g<0>", word)
    pattern = "".join(c if c.isascii() or c.lower() == c.upper() else "_" for c in escaped)
    like = column.like if tx.connection().dialect.name == "sqlite" else column.ilike
    condition: ColumnElement[bool] = like(f"%{pattern}%", escape="\\")
    return condition


def _around(words: list[str], text: str) -> str | None:
    found = [re.search(re.escape(word), text, re.IGNORECASE) for word in words]
    if not (all(found) and (first := found[0])):
        return None
    start, end = max(first.start() - _BEFORE_CHARS, 0), first.end() + _AFTER_CHARS
    return "…" * bool(start) + " ".join(text[start:end].split()) + "…" * (end < len(text))
