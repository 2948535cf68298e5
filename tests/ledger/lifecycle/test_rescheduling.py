"""Schedules of several lines, schedules set in Prefect, and pauses with a time-out."""

from itertools import islice

import pytest

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.lifecycle import rescheduling, tasks
from long_term_task.ledger.specs import schedule
from tests.support import row_of, write_task

HOUR = 3600


def follow(task, written, timezone):
    with task._workspace.writing(task.id) as (tx, row):
        rescheduling.follow(tx, row, written, timezone, tx.now)


def test_each_of_several_lines_fires_and_a_shared_slot_comes_once(clock):
    written = schedule.normalize("daily;0 9,15 * * 1")
    found = islice(schedule.slots_after(written, "UTC", clock.now), 3)
    assert [(slot - clock.now) / HOUR for slot in found] == [9, 15, 33]


@pytest.mark.parametrize("written", ["0 9 * * *;", "daily; manual", "daily; 0 9 31 2 *"])
def test_one_bad_line_is_refused(written):
    with pytest.raises(InvalidInputError, match="is not a schedule"):
        schedule.normalize(written)


def test_apply_says_once_that_it_overrides_a_schedule_and_restores_the_zone(cli, make, project):
    task = make(["a"], schedule="daily", timezone="Asia/Shanghai")
    follow(task, "0 7 * * *", "UTC")
    follow(task, "0 8 * * *", "Europe/Berlin")
    file = write_task(project, ["a"], schedule="daily")
    assert '`schedule: "0 8 * * *"` and `timezone: Europe/Berlin`' in cli("apply", file).err
    assert (row_of(task).spec.schedule, row_of(task).timezone) == ("daily", "Asia/Shanghai")
    assert not cli("apply", write_task(project, ["a"], schedule="hourly")).err


def test_apply_is_silent_if_the_file_has_taken_the_schedule_over(cli, make, project):
    task = make(["a"], timezone="UTC")
    follow(task, "0 9 * * *", "UTC")
    assert not cli("apply", write_task(project, ["a"], schedule="daily")).err


@pytest.mark.parametrize(
    ("pauses", "status"),
    [(["timed"], "idle"), (["timed", "lasting"], "paused"), (["lasting", "timed"], "paused")],
)
def test_a_time_out_ends_only_its_own_pause(clock, make, pauses, status):
    task = make(["a"])
    for kind in pauses:
        with task._workspace.writing(task.id) as (tx, row):
            tasks.pause(tx, row, until=tx.now + 300 if kind == "timed" else None)
    clock.advance(299)
    assert task.status == "paused"
    clock.advance(1)
    assert task.status == status
