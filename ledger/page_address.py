"""Where the owner's page is, for forms and messages to link to. A link signs nobody in."""

from __future__ import annotations

from urllib.parse import quote

from long_term_task.ledger import config
from long_term_task.ledger.db.models import Event
from long_term_task.ledger.db.transaction import Transaction

_SETTING = "page_url"
# The events that a goal's page has buttons for.
_MATTERS = ("goal_ready", "question_asked", "task_failed_final")


def remember(tx: Transaction, url: str) -> None:
    tx.set_setting(_SETTING, url)


def link(tx: Transaction, task_id: str | None = None, goal_id: str | None = None) -> str | None:
    """To the inbox, or to that goal. None until a service has served the page."""
    url = tx.setting(_SETTING)
    return url and url.rstrip("/") + path(task_id, goal_id)


def public_link(tx: Transaction, task_id: str | None, goal_id: str | None) -> str | None:
    """None without `public_url`, since a phone can't reach loopback."""
    origin = config.read(tx).public_url
    return origin and origin + path(task_id, goal_id)


def for_message(tx: Transaction, event: Event) -> str | None:
    """To what the event is about."""
    goal_id = event.data.get("goal_id") if event.own_name in _MATTERS else None
    return public_link(tx, event.task_id, goal_id)


def path(task_id: str | None, goal_id: str | None = None) -> str:
    """A goal's page has its matter in full and, once that is settled, what came of it."""
    if not task_id:
        return "/"
    return f"/tasks/{quote(task_id, '')}" + (f"/goals/{quote(goal_id, '')}" if goal_id else "")
