"""What all tasks have used, by calendar day and month. It outlives the tasks that used it."""

from __future__ import annotations

from datetime import datetime, time, timedelta
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from sqlalchemy import bindparam, func, select

from long_term_task.ledger.db.models import Attempt, Spending
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.types import Spent, Usage

Period = Literal["day", "month"]
Measure = Literal["usd", "tokens", "runs"]
PERIODS: tuple[Period, ...] = get_args(Period)
MEASURES: tuple[Measure, ...] = get_args(Measure)

# Every time zone's midnight is at a quarter of an hour, so the zone can be chosen afterwards.
_ROW_SECONDS = 900
_COLUMNS = (*MEASURES, "unpriced_runs", "unpriced_tokens")
_SUMS = select(*(func.sum(getattr(Spending, name)) for name in _COLUMNS)).where(
    Spending.at >= bindparam("start"), Spending.at < bindparam("end")
)


def record(tx: Transaction, attempt: Attempt, used: Usage) -> None:
    """Store all that an attempt has used so far. It counts for the moment at which that began."""
    before = _amounts(attempt)
    attempt.usd, attempt.tokens, attempt.agent_runs = used["usd"], used["tokens"], used["runs"]
    attempt.cached_tokens = used.get("cached_tokens")
    if (after := _amounts(attempt)) == before:
        return
    at = int(attempt.started_at // _ROW_SECONDS * _ROW_SECONDS)
    if (row := tx.get(Spending, at)) is None:
        tx.add(row := Spending(at=at, **dict.fromkeys(_COLUMNS, 0)))
    for name, old, new in zip(_COLUMNS, before, after, strict=True):
        setattr(row, name, getattr(row, name) + new - old)


def span(period: Period, moment: float, timezone: str) -> tuple[float, float]:
    """The start and the end of the calendar day or month that has `moment`."""
    zone = ZoneInfo(timezone)
    first = datetime.fromtimestamp(moment, zone).date()
    following = first + timedelta(days=1)
    if period == "month":
        first = first.replace(day=1)
        following = (first + timedelta(days=31)).replace(day=1)
    start, end = (datetime.combine(day, time(), zone).timestamp() for day in (first, following))
    return start, end


def between(tx: Transaction, start: float, end: float) -> Spent:
    usd, *counts = tx.execute(_SUMS, {"start": int(start), "end": int(end)}).one()
    tokens, runs, unpriced_runs, unpriced_tokens = (max(int(each or 0), 0) for each in counts)
    return {
        "usd": round(usd or 0, 6) or None,
        "tokens": tokens or None,
        "runs": runs,
        "unpriced_runs": unpriced_runs,
        "unpriced_tokens": unpriced_tokens,
    }


def _amounts(attempt: Attempt) -> tuple[float, ...]:
    tokens, runs = attempt.tokens or 0, attempt.agent_runs or 0
    unpriced = (runs, tokens) if attempt.usd is None else (0, 0)
    return attempt.usd or 0, tokens, runs, *unpriced
