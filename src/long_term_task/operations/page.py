"""Reading the owner's page. Each function gives one whole HTML document."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from sqlalchemy import select

from long_term_task.handlers import logs
from long_term_task.ledger.db.models import Attempt
from long_term_task.ledger.errors import NotFoundError
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.views import records
from long_term_task.operations import branches, results
from long_term_task.operations.inbox import inbox as inbox_view
from long_term_task.operations.workspace import Workspace
from long_term_task.templates import inbox as inbox_template
from long_term_task.templates import page, page_task
from long_term_task.templates.page import Visit as Visit  # noqa: PLC0414
from long_term_task.templates.page_words import WORDS
from long_term_task.text import readable

_HITS = 100
_LOG_BYTES = 64 << 10


def file(name: str) -> Path | None:
    """The style sheet, the script or the icon."""
    return page.FILES.get(name)


def stamp(ws: Workspace) -> str:
    """Cheap enough to poll. A page is out of date when this differs from its own."""
    with ws.store.read() as tx:
        return records.stamp(tx)


def visit(ws: Workspace, lang: str | None, prefect_run_url: Callable[[str], str]) -> Visit:
    """Call it before reading, so that a change in between makes the page load again."""
    with ws.store.read() as tx:
        lang = lang if lang in WORDS else inbox_template.language(tx)
        return Visit(lang, ws.timezone, records.stamp(tx), tx.now, prefect_run_url)


def inbox(ws: Workspace, by: Visit, since: str, number: int) -> str:
    view = inbox_view(ws, since)
    with ws.store.read() as tx:
        return page.inbox(tx, by, view, since, number)


def task_list(ws: Workspace, by: Visit, status: str, number: int) -> str:
    catch_up.catch_up_all(ws.store)
    with ws.store.read() as tx:
        return page.task_list(tx, by, status, number)


def search(ws: Workspace, by: Visit, text: str) -> str:
    hits = results.search(ws, text, limit=_HITS) if text.strip() else []
    return page.search(by, text.strip(), hits, _HITS)


def task(ws: Workspace, by: Visit, task_id: str, brief: int, number: int, whole: bool) -> str:
    branches.notice_merges(ws, task_id)
    with catch_up.reading(ws.store, task_id) as (tx, found):
        return page_task.task(tx, by, found, brief, number, whole)


def goal(ws: Workspace, by: Visit, task_id: str, goal_id: str, cycle: int, number: int) -> str:
    end_of_log = partial(logs.read_end, ws.store, size=_LOG_BYTES)
    with catch_up.reading(ws.store, task_id) as (tx, found):
        return page_task.goal(tx, by, found, goal_id, cycle, number, end_of_log)


def finding(ws: Workspace, by: Visit, task_id: str, number: int) -> str:
    with catch_up.reading(ws.store, task_id) as (tx, found):
        return page_task.finding(tx, by, found, number)


def log(ws: Workspace, task_id: str, attempt_id: int) -> str:
    """As plain text."""
    with catch_up.reading(ws.store, task_id) as (tx, found):
        attempt = tx.scalar(select(Attempt).filter_by(task_id=found.id, id=attempt_id))
    if attempt is None:
        raise NotFoundError(f"Task {found.id} has no attempt {attempt_id}.")
    return readable(logs.read(ws.store, attempt))


def notice(
    by: Visit, heading: str, text: str | None, task_id: str | None = None, typed: str = ""
) -> str:
    """`heading` is done, not_done, not_found or cannot_show. `typed` is given back, to be kept."""
    return by.render("notice", heading=heading, text=text, task_id=task_id, typed=typed)
