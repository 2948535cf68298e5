"""What one attempt has used, over all its commands."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from long_term_task.ledger.types import Usage

_Amount = TypeVar("_Amount", int, float)


class Used(NamedTuple):
    """None means that nothing reported the figure."""

    usd: float | None = None
    tokens: int | None = None
    cached_tokens: int | None = None

    def plus(self, other: Used) -> Used:
        return Used(
            _sum(self.usd, other.usd),
            _sum(self.tokens, other.tokens),
            _sum(self.cached_tokens, other.cached_tokens),
        )


class Meter:
    def __init__(
        self,
        store: Callable[[Usage], bool],
        usd_left: float | None = None,
        tokens_left: float | None = None,
    ) -> None:
        """`store` is given all the usage so far, and says whether the work may go on."""
        self._store, self._usd_left, self._tokens_left = store, usd_left, tokens_left
        self._runs = 0
        self._used = Used()
        self.has_room = True

    @property
    def usd_left(self) -> float | None:
        left = self._usd_left
        return None if left is None else left - (self._used.usd or 0)

    def would_exhaust(self, tokens: int | None) -> bool:
        left = self._tokens_left
        return left is not None and (self._used.tokens or 0) + (tokens or 0) >= left

    def count_run(self) -> None:
        self._runs += 1
        self.report(Used())

    def uncount_run(self) -> None:
        self._runs -= 1

    def report(self, running: Used) -> None:
        """What the running command has used so far."""
        usd, tokens, cached = self._used.plus(running)
        usage: Usage = {"usd": usd, "tokens": tokens, "runs": self._runs}
        if cached:
            usage["cached_tokens"] = cached
        self.has_room = self._store(usage)

    def add(self, used: Used) -> None:
        """What a command that has ended used."""
        self._used = self._used.plus(used)
        self.report(Used())


def _sum(one: _Amount | None, other: _Amount | None) -> _Amount | None:
    return other if one is None else one + (other or 0)
