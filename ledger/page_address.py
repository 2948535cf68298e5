"""Where the owner's page is, for forms and messages to link to. A link signs nobody in."""

from __future__ import annotations

from urllib.parse import quote

from long_term_task.ledger import config
from long_term_task.ledger.db.models import Event
from long_term_task.ledger.db.transaction import Transaction

_SETTING = "page_url"
# The events that the inbox has buttons for.
_MATTERS = ("goal_ready", "question_asked", "task_failed_final", "executor_orphaned")


def remember(tx: Transaction, url: str) -> None:
    tx.set_setting(_SETTING, url)


def link(tx: Transaction, task_id: str | None = None, goal_id: str | None = None) -> str | None:
    """To the inbox, at that matter. None until a service has served the page."""
    url = tx.setting(_SETTING)
    return url and url + _anchor(task_id, goal_id)


def for_message(tx: Transaction, event: Event) -> str | None:
    """To what the event is about. None without `public_url`, since a phone can't reach loopback."""
    if not (origin := config.read(tx).public_url):
        return None
    if event.own_name in _MATTERS or not event.task_id:
        return f"{origin}/{_anchor(event.task_id, event.data.get('goal_id'))}"
    return f"{origin}/tasks/{event.task_id}"


def _anchor(task_id: str | None, goal_id: str | None) -> str:
    return f"#{quote('-'.join(filter(None, (task_id, goal_id))))}" if task_id else ""
