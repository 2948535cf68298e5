"""Where the owner's page is, for forms and messages to link to. A link signs nobody in."""

from __future__ import annotations

from urllib.parse import quote

from long_term_task.ledger.db.transaction import Transaction

_SETTING = "page_url"


def remember(tx: Transaction, url: str) -> None:
    tx.set_setting(_SETTING, url)


def link(tx: Transaction, task_id: str | None = None, goal_id: str | None = None) -> str | None:
    """To the inbox, at that matter. None until a service has served the page."""
    anchor = quote("-".join(filter(None, (task_id, goal_id))))
    url = tx.setting(_SETTING)
    return f"{url}#{anchor}" if url and anchor else url
