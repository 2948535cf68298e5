"""Sending a message through one of the user's Prefect notification blocks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import httpx
from prefect.blocks.abstract import NotificationError
from prefect.blocks.core import Block

from long_term_task.notifications import answers, chats, plugins
from long_term_task.notifications.answers import NotDelivered


def send_through_block(slug: str, drafts: chats.Drafts) -> None:
    try:
        block: Any = Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise NotDelivered("the Prefect server has no such block; create it there") from None
    if not hasattr(block, "raise_on_failure"):
        raise NotDelivered("it is not a notification block; name one that is", is_final=True)
    # Only a block's Apprise client knows which service it is, and so its markup and its limit.
    if client := getattr(block, "_apprise_client", None):
        subject, body = chats.fitted(client[0], drafts)
        client.asset.body_format = client[0].resolve_format()
    else:
        subject, body = map(chats.without_mentions, next(iter(drafts)))
    with plugins.checked() as listen_to:
        if client:
            listen_to(client)
            _listen_after_a_restart(block, listen_to)
        try:
            with block.raise_on_failure():
                block.notify(body, subject, _sync=True)
        except httpx.HTTPStatusError as error:  # A custom webhook, which doesn't use Apprise.
            answer = error.response
            raise answers.refusal_in(answer.status_code, answer.headers, b"") or error from None
        except (NotificationError, httpx.HTTPError):
            raise NotDelivered("the service refused it or can't be reached") from None


def _listen_after_a_restart(block: Any, listen_to: Callable[[Any], None]) -> None:
    """The blocks for PagerDuty and SendGrid make a new Apprise client for each message."""
    start = block._start_apprise_client  # noqa: SLF001

    def start_and_listen(*args: Any, **options: Any) -> None:
        start(*args, **options)
        listen_to(block._apprise_client)  # noqa: SLF001

    vars(block)["_start_apprise_client"] = start_and_listen
