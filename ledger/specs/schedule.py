"""When a schedule is due."""

import heapq
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import groupby, islice, takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from long_term_task import log
from long_term_task.ledger.errors import InvalidInputError

MANUAL = "manual"
MOST_SLOTS = 50_000
_NAMED = {"hourly": "0 * * * *", "daily": "0 9 * * *", "weekly": "0 9 * * 1"}


def normalize(schedule: str) -> str:
    """The schedule as it is stored: one of the four names, or cron lines that can fire."""
    plain = " ".join(unicodedata.normalize("NFKC", schedule).lower().split())
    if plain == MANUAL or plain in _NAMED:
        return plain
    from cronsim import CronSimError

    lines = cron_lines(plain)
    try:
        if any(len(line.split()) != 5 for line in lines):
            raise CronSimError("it needs five fields")
        if any(next_slot(line, "UTC", 0) is None for line in lines):
            raise CronSimError("it never fires")
    except CronSimError as error:
        raise InvalidInputError(
            f"{schedule!r} is not a schedule ({str(error).lower()}). Write manual, hourly, daily, "
            'weekly, or a cron line such as "0 9 * * *" (minute, hour, day, month, weekday).'
        ) from None
    return "; ".join(lines)


def cron_lines(schedule: str) -> list[str]:
    """A schedule may have several, with semicolons between them."""
    parts = (part.strip() for part in schedule.split(";"))
    return [] if schedule == MANUAL else sorted({_NAMED.get(part, part) for part in parts})


def slots_after(schedule: str, timezone: str, moment: float) -> Iterator[float]:
    """A fixed time that daylight saving skips or repeats is due once, as in Debian's cron."""
    # Starting inside a repeated hour, cronsim can yield that hour's first pass.
    return (slot for slot in _slots(schedule, timezone, moment) if slot > moment)


def _slots(schedule: str, timezone: str, start: float, *, reverse: bool = False) -> Iterator[float]:
    if lines := cron_lines(schedule):
        from cronsim import CronSim

        first = datetime.fromtimestamp(start, ZoneInfo(timezone))
        of_lines = [map(datetime.timestamp, CronSim(line, first, reverse)) for line in lines]
        yield from (slot for slot, _ in groupby(heapq.merge(*of_lines, reverse=reverse)))


def next_slot(schedule: str, timezone: str, moment: float) -> float | None:
    return next(slots_after(schedule, timezone, moment), None)


def slots_between(schedule: str, timezone: str, after: float, until: float) -> list[float]:
    """At most the latest `MOST_SLOTS`, so that a badly wrong clock can't hang the ledger."""

    def since(start: float) -> Iterator[float]:
        return takewhile(lambda slot: slot <= until, slots_after(schedule, timezone, start))

    found = list(islice(since(after), MOST_SLOTS + 1))
    if len(found) <= MOST_SLOTS:
        return found
    *_, earliest = islice(_slots(schedule, timezone, until, reverse=True), MOST_SLOTS)
    return list(since(max(after, earliest - 1)))[-MOST_SLOTS:]


def require_timezone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInputError(
            f"{name!r} is not a time zone. Use an IANA name such as Asia/Shanghai, "
            "Europe/Berlin or UTC."
        ) from None


def local_zone(env: Mapping[str, str]) -> ZoneInfo | None:
    """The zone of a caller with `env`. None, for a rule such as CST-8, means this process's."""
    name = env.get("TZ", "/etc/localtime").removeprefix(":") or "UTC"
    with log.ignoring("load the caller's time zone", ZoneInfoNotFoundError, ValueError, OSError):
        if not name.startswith("/"):
            return ZoneInfo(name)
        with open(name, "rb") as file:
            return ZoneInfo.from_file(file)
    return None


def machine_timezone(env: Mapping[str, str]) -> str:
    with log.ignoring("find the machine's time zone", InvalidInputError, LookupError, ValueError):
        if name := env.get("TZ", "").removeprefix(":"):
            return require_timezone(name)
        import tzlocal

        return require_timezone(tzlocal.get_localzone_name() or "UTC")
    return "UTC"
