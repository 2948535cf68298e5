"""Every slot is accounted for as ran, merged or skipped, with nothing running but the clock."""

from datetime import datetime
from itertools import islice

import pytest

from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.specs import schedule
from tests.ledger.helpers import claim, goals, statuses
from tests.support import events_named, noting

HOUR, DAY = 3600, 86_400

pytestmark = pytest.mark.usefixtures("clock")


def counts(task):
    slots = task.describe()["slots"]
    return slots["ran"], slots["merged"], slots["skipped"]


def missed(task):
    return [(each["count"], each["reason"]) for each in events_named(task, "schedule_missed")]


def to_be_run(store):
    """What a service that came up now would run, and how far."""
    catch_up.catch_up_all(store)
    with store.read() as tx:
        return [task.intent for task in runs.stalled(tx)]


def end_a_run(store, task, outcome):
    with catch_up.writing(store, task.id) as (tx, row):
        runs.request(tx, row, runs.RunRequest(task.id))
        runs.begin(tx, row, 1, None, 45)
        runs.end(tx, row, outcome)


def test_a_slot_opens_the_next_cycle_of_a_completed_task(make, clock):
    task = make(goals("a"), schedule="hourly")
    task.done()
    clock.advance(HOUR - 1)
    assert task.is_completed
    clock.advance(1)
    assert (task.describe()["cycle"], statuses(task)) == (2, {"a": "todo"})
    task.done()
    assert counts(task) == (1, 0, 0) and not missed(task)


@pytest.mark.parametrize("looks", [1, 10], ids=["unwatched", "looked at meanwhile"])
def test_after_100_slots_one_runs_and_99_are_merged_into_it(make, clock, looks):
    task = make(goals("a"), schedule="hourly")
    task.done()
    for _ in range(looks):
        clock.advance(100 * HOUR / looks)
        task.check()
    task.done()
    assert counts(task) == (1, 99, 0)
    assert {slot["cycle"] for slot in task.describe()["slots"]["recent"]} == {2}
    assert sum(count for count, _ in missed(task)) == 99
    assert {reason for _, reason in missed(task)} == {"not_running"}


def test_check_reports_a_slot_that_passed_while_the_service_was_down(make, clock):
    task = make(goals("a"), schedule="daily")
    assert not task.check()["needs_attention"]
    clock.advance(9 * HOUR + 1)
    assert "nothing has run it" in task.check()["issues"][0]
    task.done()
    assert not task.check()["needs_attention"]


def test_a_service_gets_a_few_minutes_to_take_up_a_slot(make, store, clock):
    task = make(noting("a"), schedule="hourly")
    with store.write() as tx:
        locks.take(tx, locks.SERVICE, DAY)
    clock.advance(HOUR + 10)
    assert not task.check()["needs_attention"]
    clock.advance(600)
    assert task.check()["needs_attention"]


@pytest.mark.parametrize("seen_in_time", [False, True])
def test_a_morning_alert_is_skipped_at_night_with_the_reason(make, store, clock, seen_in_time):
    task = make(noting("a"), schedule="daily", max_lateness="2h")
    clock.advance(10 * HOUR)
    if seen_in_time:
        assert to_be_run(store) == ["end"]
    clock.advance(12 * HOUR)
    assert to_be_run(store) == []
    assert counts(task) == (0, 0, 1) and missed(task) == [(1, "max_lateness")]
    assert "max_lateness" in task.check()["issues"][0]
    clock.advance(11 * HOUR)
    assert to_be_run(store) == ["end"]


@pytest.mark.parametrize(
    ("outcome", "carried_on"), [("cancelled", []), ("shutdown", ["end"])], ids=str
)
def test_a_skipped_slot_withdraws_its_own_request_only(make, store, clock, outcome, carried_on):
    task = make([{"id": "mine"}, *noting("a")], schedule="daily", max_lateness="2h")
    task.done()
    end_a_run(store, task, outcome)
    clock.advance(10 * HOUR)
    assert to_be_run(store) == ["end"]
    clock.advance(12 * HOUR)
    assert to_be_run(store) == carried_on


def test_a_skipped_slot_does_no_step(make, store, clock):
    task = make(
        [{"id": "mine"}, *noting("a")], schedule="daily", max_lateness="2h", per_slot="step"
    )
    task.run(step=True)
    clock.advance(10 * HOUR)
    assert to_be_run(store) == ["step"]
    clock.advance(12 * HOUR)
    assert to_be_run(store) == []


@pytest.mark.parametrize(
    ("unfinished", "cycle", "first"), [("resume", 1, "done"), ("restart", 2, "todo")]
)
def test_a_slot_resumes_or_restarts_an_unfinished_cycle(make, clock, unfinished, cycle, first):
    task = make(goals("a", "b"), schedule="hourly", unfinished=unfinished)
    task.done()
    clock.advance(HOUR)
    assert (task.describe()["cycle"], statuses(task)["a"]) == (cycle, first)


def test_each_slot_announces_the_callers_goal_and_completes_nothing(make, clock):
    task = make(goals("a", "b"), schedule="hourly")
    for _ in range(2):
        clock.advance(HOUR)
        assert task.current_step == 0
    assert [each["goal_id"] for each in events_named(task, "goal_ready")] == ["a", "a"]


def test_a_slot_gives_a_failed_task_a_fresh_budget(make, clock):
    task = make([{"id": "a", "retries": 0}], schedule="hourly")
    task.fail(error="no luck")
    assert task.is_failed
    clock.advance(HOUR)
    assert statuses(task) == {"a": "todo"}


def test_a_slot_merges_into_work_in_progress_and_never_restarts_it(make, clock):
    task = make(goals("a"), schedule="hourly", unfinished="restart")
    token = claim(task, lease="3h")
    clock.advance(2 * HOUR)
    task.done(claim=token)
    assert task.is_completed and task.describe()["cycle"] == 1
    assert counts(task) == (0, 2, 0) and missed(task) == [(2, "still_running")]


def test_a_pause_skips_slots_quietly_and_resume_does_not_make_them_up(make, manager, store, clock):
    task = make(noting("a"), schedule="hourly")
    manager.pause_task(task.id)
    clock.advance(5.5 * HOUR)
    manager.resume_task(task.id)
    assert counts(task) == (0, 0, 5) and not missed(task) and to_be_run(store) == []
    assert task.describe()["next_run"] == "2026-01-05T06:00:00+00:00"


def test_a_deleted_task_has_no_slots(make, manager, clock):
    task = make(goals("a"), schedule="hourly")
    manager.delete_task(task.id)
    clock.advance(5.5 * HOUR)
    manager.restore_task(task.id)
    assert counts(task) == (0, 0, 0) and task.describe()["slots"]["due"] is None


def test_a_new_schedule_counts_from_when_it_was_applied(make, clock):
    make(goals("a"), schedule="weekly")
    clock.advance(5.5 * HOUR)
    task = make(goals("a"), schedule="hourly")
    assert counts(task) == (0, 0, 0)
    assert task.describe()["next_run"] == "2026-01-05T06:00:00+00:00"


def test_a_clock_that_is_set_back_does_not_bring_a_slot_twice(make, clock):
    task = make(goals("a"), schedule="hourly")
    clock.advance(HOUR)
    task.done()
    clock.advance(-60)
    make(goals("a"), schedule="0 */1 * * *")
    clock.advance(120)
    assert task.is_completed
    clock.advance(HOUR)
    task.done()
    assert counts(task) == (2, 0, 0)


def test_daily_is_nine_in_the_tasks_time_zone(make):
    task = make(goals("a"), schedule="daily", timezone="Asia/Shanghai")
    assert task.describe()["next_run"] == "2026-01-05T01:00:00+00:00"


def test_a_year_has_365_daily_slots_across_both_clock_changes(make, clock):
    task = make(goals("a"), schedule="30 2 * * *", timezone="Europe/Berlin")
    clock.advance(365 * DAY)
    task.done()
    assert counts(task) == (1, 364, 0)


@pytest.mark.parametrize(
    ("line", "after", "expected"),
    [
        ("30 2 * * *", "03-29T00:00", ["03-29T01:00", "03-30T00:30"]),
        ("30 2 * * *", "10-25T00:00", ["10-25T00:30", "10-26T01:30"]),
        ("30 2 * * *", "10-25T01:10", ["10-26T01:30", "10-27T01:30"]),
        ("hourly", "03-29T00:00", ["03-29T01:00", "03-29T02:00"]),
        ("hourly", "10-24T23:30", ["10-25T00:00", "10-25T01:00", "10-25T02:00"]),
        ("*/20 * * * *", "10-25T01:10", ["10-25T01:20", "10-25T01:40", "10-25T02:00"]),
    ],
    ids=["skipped", "repeated", "from the repeat", "short day", "long day", "in the repeat"],
)
def test_daylight_saving_neither_drops_nor_doubles_a_slot(line, after, expected):
    def utc(text):
        return datetime.fromisoformat(f"2026-{text}+00:00").timestamp()

    slots = schedule.slots_after(line, "Europe/Berlin", utc(after))
    assert list(islice(slots, len(expected))) == [utc(each) for each in expected]


def test_after_a_sleep_a_slot_waits_for_the_service_to_ask_whether_it_was_cancelled(
    make, store, clock
):
    task = make(noting("a"), schedule="hourly")
    with store.write() as tx:
        tx.get(Task, task.id).deployment_id = "its-deployment"
        locks.take(tx, locks.SERVICE, 90)
    clock.sleep(1.5 * HOUR)
    assert to_be_run(store) == []
    with store.write() as tx:
        locks.take(tx, locks.SERVICE, 90)
    clock.advance(59)
    assert to_be_run(store) == []
    clock.advance(1)
    assert to_be_run(store) == ["end"]
