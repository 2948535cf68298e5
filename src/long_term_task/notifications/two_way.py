"""What ltt needs of a chat service from which it takes replies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import httpx

from long_term_task import network
from long_term_task.ledger.chat import Position, Reply
from long_term_task.notifications import senders
from long_term_task.notifications.answers import NotDelivered

Buttons = Sequence[tuple[str, str]]
"""Each one's label, and the reply that it sends."""

_REQUEST_SECONDS = 15


class SecondConsumer(NotDelivered):
    """Another program takes the replies that are meant for ltt."""


class Chat(ABC):
    name: ClassVar[str]
    knows_sender: ClassVar[bool]
    """If not, a code is the only proof of who replied, so each counts once."""

    def __init__(self) -> None:
        self._client = network.client(timeout=_REQUEST_SECONDS)

    @abstractmethod
    def fits(self, subject: str, body: str) -> bool: ...

    @abstractmethod
    def send(self, subject: str, body: str, buttons: Buttons = ()) -> Position | None:
        """As plain text. It has a position where a reply can count without a code."""

    @abstractmethod
    def replies(self, last_id: str | None) -> Iterator[list[Reply]]:
        """Wait for replies, and yield at least every two minutes. Some may have been read before.

        Asking for the next list tells the service that the last one is stored.
        """

    @abstractmethod
    def check(self) -> str:
        """Try the settings without taking a reply or sending a message, and say what was found."""

    def close(self) -> None:
        self._client.close()


@contextmanager
def without_address() -> Iterator[None]:
    """The address is the secret, and httpx puts it in its logs and errors."""
    try:
        with senders.without_library_logs():
            yield
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise NotDelivered(f"it can't be reached: {type(error).__name__}") from None
    except (ValueError, LookupError, TypeError):
        raise NotDelivered("its answer is not that service's; check the address") from None
