"""Durations and moments, as users write and read them. The ledger stores epoch seconds."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta

from long_term_task.ledger.errors import InvalidInputError

_UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*([wdhms])\s*"
LONGEST_SECONDS = 100 * 365 * 86_400


def parse_duration(text: str) -> float:
    plain = unicodedata.normalize("NFKC", str(text)).strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", plain):
        raise InvalidInputError(
            f"{text!r} is not a duration. Write a number and a unit, such as 90s, 10m, 2h, 7d "
            "or 1h30m."
        )
    seconds = sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(_PART, plain))
    if seconds > LONGEST_SECONDS:
        raise InvalidInputError(f"{text!r} is more than 100 years. Give a shorter duration.")
    return seconds


def format_duration(seconds: float) -> str:
    """The two largest units, such as `1h30m`."""
    if 0 < seconds < 9.95:
        return f"{max(round(seconds, 1), 0.1):g}s"
    rest, parts = max(round(seconds), 0), list[str]()
    for unit in "dhms":
        count, rest = divmod(rest, _UNIT_SECONDS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def parse_moment(when: str | float, now: float) -> float:
    """A time to come: seconds, a duration, `tomorrow` or ISO 8601 (local if it has no offset)."""
    text = str(when).strip()
    if text.lower() in ("tomorrow", "明天"):
        day = datetime.fromtimestamp(now).astimezone() + timedelta(days=1)
        return day.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        # Nobody means a wait of thirty years, and quota headers often give an epoch time.
        seconds = float(text)
        if seconds < LONGEST_SECONDS:
            return seconds if seconds > 1e9 else now + seconds
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        pass
    try:
        return now + parse_duration(text)
    except InvalidInputError:
        raise InvalidInputError(
            f"{when!r} is not a time. Write a duration such as 10m, or an ISO 8601 time such as "
            "2030-01-31T09:00:00+08:00."
        ) from None


def parse_past(when: object) -> float | None:
    """A time in an older file: epoch seconds or milliseconds, or ISO 8601 (local if no offset)."""
    if when in (None, "", 0):
        return None
    try:
        if re.fullmatch(r"\d{1,13}(\.\d+)?", text := str(when).strip()):
            return float(text) / (1000 if float(text) > 1e11 else 1)
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise InvalidInputError(f"{when!r} is not a time. Use epoch seconds or ISO 8601.") from None


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def iso_or_none(moment: float | None) -> str | None:
    return None if moment is None else iso(moment)
