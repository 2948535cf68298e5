"""A task's schedule as its deployment has it, and following a user's edit of that.

A deployment's version records what ltt last wrote, which shows who has changed it since.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from zoneinfo import ZoneInfo

from prefect.client.schemas.objects import DeploymentSchedule
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule

from long_term_task import __version__
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.lifecycle import rescheduling
from long_term_task.ledger.specs import schedule

Cron = tuple[str, str]
"""A line and its time zone."""
_SCHEDULE_MARK, _PAUSED_MARK = "+at.", "+paused"
_USE_CRON = "Choose Cron in the schedule's dialog."


def wake_ups(task: Task) -> dict[Cron, str]:
    """The schedules of the task's deployment, each with the task's own line."""
    return {_wake_up(line, task.timezone): line for line in schedule.cron_lines(task.spec.schedule)}


def version(task: Task, *, is_paused: bool) -> str:
    return f"{__version__}{_mark(wake_ups(task))}{_PAUSED_MARK * is_paused}"


def was_written_paused(found: DeploymentResponse) -> bool:
    return (found.version or "").endswith(_PAUSED_MARK)


def is_edited(found: DeploymentResponse) -> bool:
    written = found.version or ""
    return _SCHEDULE_MARK in written and _mark(map(_as_stored, found.schedules)) not in written


def follow(tx: Transaction, task: Task, found: DeploymentResponse) -> str | None:
    """Give the task the schedules of a deployment that `is_edited`, or else return why not."""
    own = wake_ups(task)
    new = [each for each in found.schedules if _as_stored(each) not in own]
    kept = [cron for cron in map(_as_stored, found.schedules) if cron in own]
    try:
        crons = {*((own[cron], task.timezone) for cron in kept), *map(_as_cron, new)}
        if crons == {(line, task.timezone) for line in schedule.cron_lines(task.spec.schedule)}:
            return None
        if _mark(own) not in (found.version or ""):
            return "The task's file has changed its schedule too, and the file goes first."
        timezone, *others = {zone for _, zone in crons} or {task.timezone}
        if others:
            return f"A task's schedules share one time zone. Give them all {task.timezone}."
        written = ";".join(line for line, _ in crons) or schedule.MANUAL
        edits = [each.updated.timestamp() for each in new if each.updated]
        rescheduling.follow(tx, task, written, timezone, max(edits, default=tx.now))
    except InvalidInputError as error:
        return str(error)
    return None


@cache
def _wake_up(cron: str, timezone: str) -> Cron:
    """Prefect refuses a few schedules, such as `0 9 LW * *`. A wake-up too many does nothing."""
    for line in (cron, " ".join([*cron.split()[:2], "* * *"])):
        with suppress(ValueError):
            CronSchedule(cron=line, timezone=timezone)
            return line, timezone
    return "*/15 * * * *", "UTC"


def _mark(crons: Iterable[Cron]) -> str:
    return _SCHEDULE_MARK + hashlib.sha256(repr(sorted(crons)).encode()).hexdigest()[:8]


def _as_stored(stored: DeploymentSchedule) -> Cron:
    found = stored.schedule
    is_plain = isinstance(found, CronSchedule) and found.day_or and not stored.parameters
    return (found.cron, found.timezone or "UTC") if is_plain else (repr(found), "")  # type: ignore[union-attr]


def _as_cron(stored: DeploymentSchedule) -> Cron:
    found = stored.schedule
    if stored.parameters:
        raise InvalidInputError("A task's schedule takes no parameters. Leave them out.")
    if isinstance(found, IntervalSchedule):
        return _line_for(found), found.timezone or "UTC"
    if not isinstance(found, CronSchedule):
        raise InvalidInputError(f"ltt can't follow an RRule. {_USE_CRON}")
    if not found.day_or and "*" not in found.cron.split()[2::2]:
        raise InvalidInputError("ltt runs on a day that matches either field. Switch on Day Or.")
    return schedule.normalize(found.cron), found.timezone or "UTC"


def _line_for(found: IntervalSchedule) -> str:
    """The UI offers an interval first, and the usual ones can be written as cron lines."""
    at = found.anchor_date.astimezone(ZoneInfo(found.timezone or "UTC"))
    minutes, seconds = divmod(int(found.interval.total_seconds()), 60)
    hours = 0 if seconds or minutes % 60 else minutes // 60
    if minutes and not seconds and 60 % minutes == 0:
        return f"{_every(minutes, at.minute, 60)} * * * *"
    if hours and 24 % hours == 0:
        return f"{at.minute} {_every(hours, at.hour, 24)} * * *"
    if hours == 7 * 24:
        return f"{at.minute} {at.hour} * * {at.isoweekday() % 7}"
    raise InvalidInputError(
        f"An interval must be a week, or divide an hour or a day evenly. {_USE_CRON}"
    )


def _every(step: int, one: int, whole: int) -> str:
    return str(one) if step == whole else f"{one % step}-{whole - 1}/{step}"
