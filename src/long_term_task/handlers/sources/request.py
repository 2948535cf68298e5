"""What is asked of a source, and the two ways in which that can go wrong."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Request:
    url: str
    select: str | None = None
    ignore: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    """They go only to the origin of `url`."""
    named_origins: list[str] | None = None
    """For an address made from data: the only origins that may be private. None allows all."""
    only_new: bool | str = False
    seen: list[str] = field(default_factory=list)
    """The digests of recent items. Paging ends at one of them."""
    memory: dict[str, Any] = field(default_factory=dict)
    """That of the last reading."""


class FetchError(Exception):
    """The source is broken, or the goal asks for what it doesn't have."""


class Unavailable(FetchError):
    """It may well work later: after `seconds`, if the server said when."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds
