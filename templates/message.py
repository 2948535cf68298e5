"""An event as a message for a person."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError
from sqlalchemy import select

from long_term_task.ledger import page_address
from long_term_task.ledger.db.models import Event, Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import TemplateError
from long_term_task.ledger.execution import approvals
from long_term_task.ledger.knowledge import briefs
from long_term_task.ledger.lifecycle import waits
from long_term_task.templates import digest, markdown, report
from long_term_task.templates import waits as wording
from long_term_task.templates.renderer import excerpt, render
from long_term_task.text import shorten, without_codes

# Characters of users' text in each draft. Even where more would fit, a chat is no place for it.
_ROOMS = (1500, 1200, 950, 750, 600, 480, 380, 300, 200, 120, 60)
_CHANGE = re.compile("• [🆕✏🗑❗]|📄")
# What a `ProgressTracker` sends. Others are shown as raw data, so they can't imitate ltt's own.
_TRACKERS_EVENTS = (
    "task_started", "task_completed", "task_failed", "progress_milestone", "progress_periodic",
    "whiteboard_update",
)  # fmt: skip


def build(store: Store, tx: Transaction, event: Event) -> tuple[str, str]:
    """The subject and the body, as plain text."""
    return next(drafts(store, tx, event))


def drafts(
    store: Store, tx: Transaction, event: Event, *, has_shell: bool = True
) -> Iterator[tuple[str, str]]:
    """Ever shorter forms of the message, which all keep its commands. They need no transaction."""
    plain = _of_task(store, tx, event, has_shell) if event.task_id else digest.drafts(tx, event)
    link = page_address.for_message(tx, event)
    return _with_link(plain, link) if link else plain


def _with_link(plain: Iterator[tuple[str, str]], link: str) -> Iterator[tuple[str, str]]:
    for subject, body in plain:
        yield subject, f"{body}\n{link}"
    yield subject, link  # On a phone it is worth more than the commands.


def _of_task(
    store: Store, tx: Transaction, event: Event, has_shell: bool
) -> Iterator[tuple[str, str]]:
    """If the user's template fails, the built-in one is used, and the receiver sees the error."""
    task = tx.get_one(Task, event.task_id)
    lang, fault = report.language(tx, task), ""
    try:
        brief = _brief(store.work_dir, tx, task, event, lang)
    except TemplateError as error:
        brief, fault = _brief(None, tx, task, event, lang), f"({error})"
    values = {
        "timezone": task.timezone,
        "has_shell": has_shell,
        "command": waits.command_to_continue(tx, task),
        "why": _why(event, lang),
        **_approval(tx, task, event),
    }

    def draft(room: int) -> tuple[str, str]:
        fitted = {
            **values,
            "room": room,
            "brief": excerpt(brief, room),
            "is_cut": len(brief) > room,
        }
        try:
            text = _render(store.work_dir, event, lang, fitted) + excerpt(fault, room)
        except TemplateError as error:
            text = _render(None, event, lang, fitted) + excerpt(f"({error})", room)
        subject, _, body = without_codes(text).partition("\n")
        return subject, body.strip() or subject

    def shorter_and_shorter() -> Iterator[tuple[str, str]]:
        yield from map(draft, _ROOMS)
        # For a text message, or a user's template that takes no account of `room`.
        subject, body = draft(_ROOMS[-1])
        lines = body.splitlines()
        commands = [line for line in lines if re.search(rf"ltt \w+ {event.task_id}", line)][-3:]
        rest = "\n".join(line for line in lines if line and line not in commands)
        for room in (*_ROOMS, 0):
            short = "\n".join([shorten(rest, room), *commands]).strip()
            yield excerpt(subject, 20 + room), short

    return shorter_and_shorter()


def _render(work_dir: Path | None, event: Event, lang: str, values: dict[str, Any]) -> str:
    as_data = f"{event.task_id}: {event.name}\n{excerpt(event.data, values['room'])}\n"
    if event.own_name is None and event.name not in _TRACKERS_EVENTS:
        return as_data
    # An event that is about no goal has a null title, which templates would take for text.
    data = event.data | ({} if event.data.get("title", "") is not None else {"title": ""})
    try:
        return render(work_dir, "message.txt", lang, event=event.name, data=data, **values)
    except (UndefinedError, TypeError) as error:
        if event.own_name:
            raise
        logging.getLogger(__name__).debug("Event %s is sent as raw data: %s", event.id, error)
        return as_data


def _brief(work_dir: Path | None, tx: Transaction, task: Task, event: Event, lang: str) -> str:
    """As plain text without its title. The changes come first, since its end may be cut off."""
    if event.own_name != "brief_published":
        return ""
    shown = briefs.numbered(tx, task, event.data["number"])
    source = report.brief(work_dir, tx, task, shown, in_chat=True)["text"].partition("\n")[2]
    summary, *sections = markdown.as_text(source)
    sections.sort(key=lambda lines: not any(map(_CHANGE.match, lines)))
    colon = "：" if lang == "zh" else ":"
    headed = ([lines[0] + colon, *lines[1:]] for lines in sections if lines)
    return "\n\n".join("\n".join(lines) for lines in (summary, *headed) if lines)


def _why(event: Event, lang: str) -> str:
    """For a goal that is deferred: the reason, with `{until}` to fill in."""
    if event.own_name != "goal_deferred":
        return ""
    return wording.words(waits.deferral(event.data["reason"]), lang).line


def _approval(tx: Transaction, task: Task, event: Event) -> dict[str, Any]:
    goal = None
    if event.own_name == "goal_ready" and event.data["kind"] == "approval":
        goal = tx.scalar(select(Goal).filter_by(task_id=task.id, id=event.data["goal_id"]))
    matter = approvals.matter_of(tx, task, goal) if goal else None
    seen = event.data.get("seen") or (matter.seen if matter else None)
    # A message that was held up must not show other work than its token stands for.
    if not (goal and matter) or (matter.seen, task.cycle) != (seen, event.data["cycle"]):
        nothing: dict[str, Any] = {"acceptance": None, "failures": "", "results": [], "diffs": []}
        return {**nothing, "seen": seen, "earlier_chars": 0}
    earlier = matter.chars - sum(len(approvals.text_of(each)) for each in matter.latest)
    return {
        "acceptance": goal.spec.acceptance,
        "failures": matter.failures,
        "results": matter.latest,
        "diffs": matter.diffs,
        "seen": seen,
        "earlier_chars": earlier,
    }
