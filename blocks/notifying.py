"""Sending a message through one of the user's Prefect notification blocks."""

from __future__ import annotations

from typing import Any

import httpx
from prefect.blocks.abstract import NotificationError
from prefect.blocks.core import Block

from long_term_task.notifications.senders import NotDelivered


def send_through_block(slug: str, subject: str, body: str) -> None:
    try:
        block: Any = Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise NotDelivered("the Prefect server has no such block; create it there") from None
    if not hasattr(block, "raise_on_failure"):
        raise NotDelivered("it is not a notification block; name one that is", is_final=True)
    try:
        with block.raise_on_failure():
            block.notify(body, subject, _sync=True)
    except (NotificationError, httpx.HTTPError):
        raise NotDelivered("the service refused it or can't be reached") from None
