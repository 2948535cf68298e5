"""An event as a message for a person."""

from __future__ import annotations

import logging
from pathlib import Path

from jinja2 import UndefinedError

from long_term_task.ledger.db.models import Event, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import TemplateError
from long_term_task.ledger.knowledge import briefs
from long_term_task.ledger.views import hints
from long_term_task.templates import report
from long_term_task.templates.renderer import excerpt, render

# Apprise sends a long text as it is, and a service that refuses it would block all later ones.
_BRIEF_CHARS = 1500
# What a `ProgressTracker` sends. Others are shown as raw data, so they can't imitate ltt's own.
_TRACKERS_EVENTS = (
    "task_started", "task_completed", "task_failed", "progress_milestone", "progress_periodic",
    "whiteboard_update",
)  # fmt: skip


def build(store: Store, tx: Transaction, event: Event) -> tuple[str, str]:
    """The subject and the body. If the user's template fails, the built-in one is used."""
    try:
        text = _render(store.work_dir, tx, event)
    except TemplateError as error:  # The receiver sees the error.
        text = f"{_render(None, tx, event)}\n({error})"
    subject, _, body = text.partition("\n")
    return subject, body.strip() or subject


def _render(work_dir: Path | None, tx: Transaction, event: Event) -> str:
    task = tx.get_one(Task, event.task_id)
    as_data = f"{task.id}: {event.name}\n{excerpt(event.data, _BRIEF_CHARS)}"
    if event.own_name is None and event.name not in _TRACKERS_EVENTS:
        return as_data
    brief = ""
    if event.name == "brief_published":
        shown = briefs.numbered(tx, task, event.data["number"])
        brief = report.brief(work_dir, tx, task, shown)["text"].partition("\n")[2].strip()
    try:
        return render(
            work_dir,
            "message.txt",
            report.language(tx, task),
            event=event.name,
            data=event.data,
            brief=excerpt(brief, _BRIEF_CHARS),
            is_cut=len(brief) > _BRIEF_CHARS,
            timezone=task.timezone,
            command=hints.command_to_continue(tx, task),
        )
    except (UndefinedError, TypeError) as error:
        if event.own_name:
            raise
        logging.getLogger(__name__).debug("Event %s is sent as raw data: %s", event.id, error)
        return as_data
