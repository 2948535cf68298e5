"""Sending a message through one of the user's Prefect notification blocks."""

from __future__ import annotations

from typing import Any

import httpx
from prefect.blocks.abstract import NotificationError
from prefect.blocks.core import Block

from long_term_task.notifications import answers, chats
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
    with answers.checked():
        try:
            with block.raise_on_failure():
                block.notify(body, subject, _sync=True)
        except (NotificationError, httpx.HTTPError):
            raise NotDelivered("the service refused it or can't be reached") from None
