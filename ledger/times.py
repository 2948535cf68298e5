"""Durations and moments, as users write and read them. The ledger stores epoch seconds."""

import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from numbers import Number

from long_term_task.ledger.errors import InvalidInputError

_UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*([wdhms])\s*"
LONGEST_SECONDS = 100 * 365 * 86_400
_REMEDY = (
    "Write a duration such as 10m, or an ISO 8601 time within the next 100 years, such as "
    "2030-01-31T09:00:00+08:00."
)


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


def parse_moment(when: object, now: float, zone: tzinfo | None = None) -> float:
    """A time to come: seconds, a duration, `tomorrow` or ISO 8601.

    Midnight and a time with no offset are those of `zone`, or else of this process.
    """
    if not isinstance(when, str | Number | date):
        raise InvalidInputError(f"A value of type {type(when).__name__} is not a time. {_REMEDY}")
    if isinstance(when, int) and when.bit_length() > 64:  # `str` refuses the longest.
        raise InvalidInputError(f"That number is out of range for a time. {_REMEDY}")
    text = str(when).strip()
    try:
        moment = _moment(text, now, zone)
    except (InvalidInputError, ValueError, OverflowError):
        raise InvalidInputError(f"{text[:80]!r} is not a time. {_REMEDY}") from None
    if not 0 <= moment <= now + LONGEST_SECONDS:
        raise InvalidInputError(f"{text[:80]!r} is out of range. {_REMEDY}")
    return moment


def _moment(text: str, now: float, zone: tzinfo | None) -> float:
    if text.lower() in ("tomorrow", "明天"):
        # By the calendar, since the day of a clock change doesn't have 24 hours.
        day = datetime.fromtimestamp(now, zone).date() + timedelta(days=1)
        return datetime.combine(day, time(), zone).timestamp()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        # Nobody means a wait of thirty years, and quota headers often give an epoch time.
        seconds = float(text)
        if seconds < LONGEST_SECONDS:
            return seconds if seconds > 1e9 else now + seconds
    try:
        written = datetime.fromisoformat(text)
    except ValueError:
        return now + parse_duration(text)
    return written.replace(tzinfo=written.tzinfo or zone).timestamp()


def parse_past(when: object) -> float | None:
    """A time in an older file: epoch seconds or milliseconds, or ISO 8601 (local if no offset)."""
    if when in (None, "", 0):
        return None
    try:
        if re.fullmatch(r"\d{1,13}(\.\d+)?", text := str(when).strip()):
            return float(text) / (1000 if float(text) > 1e11 else 1)
        # By way of UTC, so that a time which `iso` couldn't print is refused here.
        return datetime.fromisoformat(text).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        raise InvalidInputError(f"{when!r} is not a time. Use epoch seconds or ISO 8601.") from None


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def iso_or_none(moment: float | None) -> str | None:
    return None if moment is None else iso(moment)
