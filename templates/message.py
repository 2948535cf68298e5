"""An event as a message for a person."""

from __future__ import annotations

from pathlib import Path

from jinja2 import UndefinedError

from long_term_task.ledger import briefs
from long_term_task.ledger.errors import TemplateError
from long_term_task.ledger.models import Event, Task
from long_term_task.ledger.store import Store, Transaction
from long_term_task.templates import report
from long_term_task.templates.renderer import excerpt, render

# Apprise sends a long text as it is, and a service that refuses it would hold up all later ones.
_BRIEF_CHARS = 1500


def build(store: Store, tx: Transaction, event: Event) -> tuple[str, str]:
    """The subject and the body. A broken override must not keep the word from arriving."""
    try:
        text = _render(store.work_dir, tx, event)
    except TemplateError as error:
        text = f"{_render(None, tx, event)}\n({error})"
    subject, _, body = text.partition("\n")
    return subject, body.strip() or subject


def _render(work_dir: Path | None, tx: Transaction, event: Event) -> str:
    task = tx.get_one(Task, event.task_id)
    brief = ""
    if event.name == "brief_published" and "source" not in event.data:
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
        )
    except (UndefinedError, TypeError):
        if event.data.get("source") != "tracker":  # Only a tracker's event can have any data.
            raise
        return f"{task.id}: {event.name}\n{excerpt(event.data, _BRIEF_CHARS)}"
