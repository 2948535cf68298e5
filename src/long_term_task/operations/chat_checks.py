"""What `ltt doctor` finds out about the chats, and what the service needs to reach them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from long_term_task.ledger import chat, config
from long_term_task.ledger.db import locks
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.notifications.answers import NotDelivered
from long_term_task.operations.workspace import Workspace

_CONFLICT_SHOWN_SECONDS = 3600
_OWN_BOT = "Give ltt a bot of its own."


def variables(ws: Workspace) -> set[str]:
    with ws.store.read() as tx:
        return config.chat_variables(config.read(tx))


def examine(ws: Workspace, sends_test: bool) -> Iterator[tuple[str, bool, str]]:
    """Each chat's name, whether it works, and the details."""
    with ws.store.read() as tx:
        configured: dict[str, Any] = dict(config.read(tx).chat)
    if sends_test and not configured:
        raise InvalidInputError("There is no chat to test. Add `chat` with `ltt config FILE`.")
    for service, settings in configured.items():
        yield service, *_examine(ws, service, settings, sends_test)


def _examine(ws: Workspace, service: str, settings: Any, sends_test: bool) -> tuple[bool, str]:
    from long_term_task.notifications import conversation
    from long_term_task.notifications.two_way import SecondConsumer
    from long_term_task.templates import chat as wording

    with ws.store.read() as tx:
        state, now, lang = chat.state_of(tx, service), tx.now, wording.language(tx, None)
        has_service = locks.is_held(tx, locks.SERVICE)
        is_listening = locks.is_held(tx, chat.lease_of(service))
    variable = settings.get("token_env") or settings["url_env"]
    if is_listening and not sends_test and not ws.starter.env.get(variable):
        found = f"{variable} is set only in the service"
    else:
        try:
            with closing(conversation.connect(service, settings, ws.starter.env)) as place:
                found = place.check()
                if sends_test:
                    place.send("ltt", wording.say("test", lang))
                    found += "; a test message was sent"
        except SecondConsumer as error:
            return False, f"{error}. {_OWN_BOT}"
        except NotDelivered as error:
            return False, str(error)
    if state.conflict_at and now - state.conflict_at < _CONFLICT_SHOWN_SECONDS:
        return False, f"{found}. Another program has read its replies in the last hour. {_OWN_BOT}"
    if not (has_service or is_listening):
        return False, f"{found}. Only the service reads replies. Run `ltt up`."
    if state.error:
        return False, f"{found}. The service can't read replies: {state.error}."
    return True, found
