"""The files in a task's folder that mirror the ledger, written after each commit that needs it.

They are copies, so failing to write one warns and undoes nothing.
"""

from __future__ import annotations

import logging

from long_term_task.ledger import briefs, tasks, workdir
from long_term_task.ledger.errors import LongTermTaskError, TemplateError
from long_term_task.ledger.models import Event
from long_term_task.ledger.store import Store

_logger = logging.getLogger("long_term_task")


def write_files(store: Store, events: list[Event]) -> None:
    try:
        for event in events:
            if event.name == "brief_published":
                _write_brief(store, event.task_id, event.data["number"])
    except (OSError, LongTermTaskError) as error:
        _logger.warning("Could not write a file in the task's folder: %s", error)


def brief_text(store: Store, task_id: str, number: int) -> str:
    """For where nobody is there to fix a broken template: the built-in one stands in."""
    from long_term_task.templates import report

    with store.read() as tx:
        task = tasks.find(tx, task_id, deleted=True)
        brief = briefs.numbered(tx, task, number)
        try:
            return str(report.brief(store.work_dir, tx, task, brief)["text"])
        except TemplateError as error:
            _logger.warning("%s", error)
            return str(report.brief(None, tx, task, brief)["text"])


def _write_brief(store: Store, task_id: str, number: int) -> None:
    folder = store.task_dir(task_id) / "briefs"
    folder.mkdir(parents=True, exist_ok=True)
    workdir.write_atomically(folder / f"brief-{number:04}.md", brief_text(store, task_id, number))
