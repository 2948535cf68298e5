"""Reading whole results, and searching results and findings."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from long_term_task.ledger.execution import history
from long_term_task.ledger.types import SearchHit, StoredResult
from long_term_task.ledger.views import search as searching
from long_term_task.operations.workspace import Workspace
from long_term_task.text import one_line


def result(
    ws: Workspace, task_id: str, goal: str | None = None, cycle: int | None = None
) -> list[StoredResult]:
    with ws.reading(task_id) as (tx, task):
        return history.find(tx, task, goal, cycle)


def search(
    ws: Workspace, text: str, task_id: str | None = None, limit: int = 20
) -> list[SearchHit]:
    with ws.store.read() as tx:
        return searching.find(tx, text, task_id, limit)


def as_text(results: Sequence[StoredResult]) -> str:
    """A single result stands alone, so that it can be piped."""
    return "\n\n".join(_parts(results))


def _parts(results: Sequence[StoredResult]) -> Iterator[str]:
    for each in results:
        if len(results) > 1:
            name = each["title"] + (f": {each['item']}" if each["item"] else "")
            yield f"== {one_line(name)} [{each['goal_id']}], cycle {each['cycle']} =="
        value = each["result"]
        yield value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
