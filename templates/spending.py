"""The month so far and the caps, in words."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from long_term_task.ledger.execution.caps import WARNING_SHARE
from long_term_task.ledger.inbox_types import InboxView
from long_term_task.ledger.types import CapView
from long_term_task.templates.inbox_words import WORDS
from long_term_task.text import format_usage


def notes(view: InboxView, lang: str) -> Iterator[str]:
    words, month = WORDS[lang], view["month"]
    is_capped = any(cap["kind"] == "usd" for cap in view["caps"])
    has_unpriced = month["unpriced_runs"] or month["unpriced_tokens"]
    if used := format_usage(month, lang):
        is_all = has_unpriced and not month["usd"]
        remark = words["no_price_capped" if is_capped else "no_price"] if is_all else ""
        yield words["this_month"] + words["colon"] + used + remark
    if view["caps"]:
        yield words["caps"] + words["colon"] + _caps(view, lang)
    if has_unpriced and month["usd"]:
        hidden = {"usd": None, "tokens": month["unpriced_tokens"] or None}
        said = words["not_in_cap" if is_capped else "not_in_dollars"]
        yield said.format(format_usage(hidden | {"runs": month["unpriced_runs"]}, lang))


def in_short(view: InboxView, lang: str) -> str:
    """The cost of the span and of the month, for a message of one line."""
    words, month = WORDS[lang], view["month"]
    parts = [
        words["cost"] + words["colon"] + (format_usage(view["usage"], lang) or words["no_usage"])
    ]
    if view["caps"]:
        parts.append(_caps(view, lang))
    elif used := format_usage({**month, "tokens": None}, lang):
        parts.append(words["this_month"] + words["colon"] + used)
    if month["unpriced_runs"]:
        parts.append(words["unpriced_in_month"].format(month["unpriced_runs"]))
    return " · ".join(parts)


def cap_line(cap: CapView, lang: str) -> str:
    words, amount = WORDS[lang], "${:,.2f}" if cap["kind"] == "usd" else "{:,.0f}"
    return words[f"cap_{cap['kind']}"].format(
        used=amount.format(cap["used"]),
        limit=amount.format(cap["limit"]),
        period=words[f"cap_{cap['period']}"],
    )


def local(moment: str, timezone: str) -> str:
    return datetime.fromisoformat(moment).astimezone(ZoneInfo(timezone)).strftime("%m-%d %H:%M")


def _caps(view: InboxView, lang: str) -> str:
    return WORDS[lang]["comma"].join(
        "⚠ " * (cap["used"] >= WARNING_SHARE * cap["limit"]) + cap_line(cap, lang)
        for cap in view["caps"]
    )
