"""What one attempt has used, over all its commands."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from long_term_task.ledger.types import Usage

_Amount = TypeVar("_Amount", int, float)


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
        self._usd: float | None = None
        self._tokens: int | None = None
        self.has_room = True

    @property
    def usd_left(self) -> float | None:
        left = self._usd_left
        return None if left is None else left - (self._usd or 0)

    def would_exhaust(self, tokens: int | None) -> bool:
        left = self._tokens_left
        return left is not None and (self._tokens or 0) + (tokens or 0) >= left

    def count_run(self) -> None:
        self._runs += 1
        self.report(None, None)

    def uncount_run(self) -> None:
        self._runs -= 1

    def report(self, usd: float | None, tokens: int | None) -> None:
        """What the running command has used so far."""
        self.has_room = self._store(
            {"usd": _sum(self._usd, usd), "tokens": _sum(self._tokens, tokens), "runs": self._runs}
        )

    def add(self, usd: float | None, tokens: int | None) -> None:
        """What a command that has ended used."""
        self._usd, self._tokens = _sum(self._usd, usd), _sum(self._tokens, tokens)
        self.report(None, None)


def _sum(one: _Amount | None, other: _Amount | None) -> _Amount | None:
    return other if one is None else one + (other or 0)
