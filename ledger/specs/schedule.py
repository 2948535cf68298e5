"""When a schedule is due."""

import unicodedata
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from long_term_task import log
from long_term_task.ledger.errors import InvalidInputError

MANUAL = "manual"
MOST_SLOTS = 50_000
_NAMED = {"hourly": "0 * * * *", "daily": "0 9 * * *", "weekly": "0 9 * * 1"}


def normalize(schedule: str) -> str:
    """The schedule as it is stored: one of the four names, or a cron line that can fire."""
    plain = " ".join(unicodedata.normalize("NFKC", schedule).lower().split())
    if plain == MANUAL or plain in _NAMED:
        return plain
    from cronsim import CronSimError

    try:
        if len(plain.split()) != 5:
            raise CronSimError("it needs five fields")
        if next_slot(plain, "UTC", 0) is None:
            raise CronSimError("it never fires")
    except CronSimError as error:
        raise InvalidInputError(
            f"{schedule!r} is not a schedule ({str(error).lower()}). Write manual, hourly, daily, "
            'weekly, or a cron line such as "0 9 * * *" (minute, hour, day, month, weekday).'
        ) from None
    return plain


def cron_line(schedule: str) -> str | None:
    return None if schedule == MANUAL else _NAMED.get(schedule, schedule)


def slots_after(schedule: str, timezone: str, moment: float) -> Iterator[float]:
    """A fixed time that daylight saving skips or repeats is due once, as in Debian's cron."""
    if line := cron_line(schedule):
        from cronsim import CronSim

        for slot in CronSim(line, datetime.fromtimestamp(moment, ZoneInfo(timezone))):
            # Starting inside a repeated hour, cronsim can yield that hour's first pass.
            if slot.timestamp() > moment:
                yield slot.timestamp()


def next_slot(schedule: str, timezone: str, moment: float) -> float | None:
    return next(slots_after(schedule, timezone, moment), None)


def slots_between(schedule: str, timezone: str, after: float, until: float) -> list[float]:
    """At most the latest `MOST_SLOTS`, so that a badly wrong clock can't hang the ledger."""

    def since(start: float) -> Iterator[float]:
        return takewhile(lambda slot: slot <= until, slots_after(schedule, timezone, start))

    found = list(islice(since(after), MOST_SLOTS + 1))
    if len(found) <= MOST_SLOTS:
        return found
    from cronsim import CronSim

    end = datetime.fromtimestamp(until, ZoneInfo(timezone))
    *_, earliest = islice(CronSim(str(cron_line(schedule)), end, reverse=True), MOST_SLOTS)
    return list(since(max(after, earliest.timestamp() - 1)))[-MOST_SLOTS:]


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
