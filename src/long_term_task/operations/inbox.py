"""The inbox: one screen over all tasks."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.inbox_types import InboxView
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.times import parse_duration
from long_term_task.ledger.views import inbox as inbox_view
from long_term_task.operations import branches
from long_term_task.operations.workspace import Workspace
from long_term_task.templates import waits

Format = Literal["text", "md", "html"]


def inbox(ws: Workspace, since: str | datetime | timedelta | None = None) -> InboxView:
    """`since` is a duration or a moment, by default 24 hours. It never hides what needs you."""
    catch_up.catch_up_all(ws.store)
    branches.notice_merges(ws)
    with ws.store.read() as tx:
        start = _start(ws, "24h" if since is None else since, tx.now)
        return inbox_view.build(tx, start, waits.say, ws.timezone)


def inbox_text(ws: Workspace, view: InboxView, format: Format = "text") -> str:  # noqa: A002
    """`text` is for a terminal, and leaves out detail until it fits one screen."""
    from long_term_task.templates import inbox as template

    if format not in ("text", "md", "html"):
        raise InvalidInputError(f"{format!r} is not an inbox format. Use text, md or html.")
    with ws.store.read() as tx:
        lang = template.language(tx)
    return template.show(ws.work_dir, view, format, lang, ws.timezone)


def _start(ws: Workspace, since: str | datetime | timedelta, now: float) -> float:
    text = str(since).strip()
    try:
        if isinstance(since, timedelta):
            start = now - since.total_seconds()
        elif text[-1:].isalpha() and not text.endswith("Z"):
            start = now - parse_duration(text)
        else:
            written = datetime.fromisoformat(text)
            start = written.replace(tzinfo=written.tzinfo or ZoneInfo(ws.timezone)).timestamp()
    except (InvalidInputError, ValueError, OverflowError):
        raise InvalidInputError(
            f"{text[:80]!r} is neither a duration nor a moment. Write one such as 2h, 3d, "
            "2030-01-31 or 2030-01-31T09:00+08:00."
        ) from None
    if start > now:
        raise InvalidInputError(f"{text!r} is in the future. Give a past moment, or a duration.")
    return max(start, 0)
