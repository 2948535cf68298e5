"""A wrong clock does no lasting damage, and a time that can't be stored is refused."""

import os
from datetime import UTC, datetime

import pytest

from long_term_task.ledger import outbox, processes
from long_term_task.ledger.db import locks
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import attempts, runs
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.times import iso, parse_moment, parse_past
from tests.ledger.helpers import claim, goals, statuses
from tests.ledger.lifecycle.test_slots import counts, missed, to_be_run
from tests.support import events_named, noting

MINUTE, HOUR, DAY, MONTH = 60, 3600, 86_400, 30 * 86_400

pytestmark = pytest.mark.usefixtures("clock")


def test_a_check_a_month_ahead_does_not_stop_an_hourly_task(make, store, clock):
    task = make(goals("a"), schedule="hourly")
    task.done()
    clock.advance(MONTH)
    task.check()
    clock.advance(-MONTH)
    assert task.describe()["next_run"] == "2026-01-05T01:00:00+00:00"
    assert counts(task) == (0, 0, 0) and not task.check()["issues"]
    for _ in range(3):
        clock.advance(HOUR)
        assert "nothing has run it" in task.check()["issues"][0]
        task.done()
    assert counts(task) == (3, 0, 0)


def test_the_service_runs_the_real_slot_and_not_the_early_one(make, store, clock):
    make(noting("a"), schedule="hourly")
    clock.advance(MONTH)
    assert to_be_run(store) == ["end"]
    clock.advance(-MONTH)
    assert to_be_run(store) == []
    clock.advance(HOUR)
    assert to_be_run(store) == ["end"]


def test_a_slot_that_had_really_come_is_still_due(make, clock):
    task = make(noting("a"), schedule="daily")
    clock.advance(10 * HOUR + MONTH)
    task.check()
    clock.advance(-MONTH)
    assert task.describe()["slots"]["due"] == "2026-01-05T09:00:00+00:00"


def test_a_schedule_made_under_a_wrong_clock_starts_now(make, clock):
    clock.advance(MONTH)
    task = make(goals("a"), schedule="daily")
    clock.advance(-MONTH)
    assert task.describe()["next_run"] == "2026-01-05T09:00:00+00:00"


def test_a_slot_that_ran_days_early_runs_when_it_really_comes(make, clock):
    task = make(goals("a"), schedule="daily")
    clock.advance(2 * DAY + 9 * HOUR)
    task.done()
    clock.advance(-2 * DAY - HOUR)
    task.check()
    clock.advance(HOUR)
    for _ in range(3):
        assert statuses(task) == {"a": "todo"}
        task.done()
        clock.advance(DAY)
    assert counts(task) == (3, 0, 0)


@pytest.mark.parametrize("step", [1, 4 * MINUTE, 50 * MINUTE])
def test_a_small_step_back_never_runs_a_slot_twice(make, clock, step):
    task = make(goals("a"), schedule="hourly")
    clock.advance(HOUR)
    task.done()
    clock.advance(-step)
    assert task.describe()["next_run"] == "2026-01-05T02:00:00+00:00"
    clock.advance(step + 1)
    assert task.is_completed and counts(task) == (1, 0, 0)


@pytest.mark.parametrize("step", [3 * DAY, 56 * 365 * DAY], ids=["days", "reset to 1970"])
def test_a_clock_that_was_behind_leaves_the_record_of_slots_as_it_was(make, clock, step):
    task = make(goals("a"), schedule="hourly")
    for _ in range(2):
        clock.advance(2 * HOUR)
        task.done()
    before = task.describe()["slots"], missed(task)
    clock.advance(-step)
    task.check()
    clock.advance(step)
    assert task.is_completed and (task.describe()["slots"], missed(task)) == before


@pytest.mark.parametrize("leap", [[8], [1] * 8])
def test_several_steps_back_lose_no_slot(make, clock, leap):
    task = make(goals("a"), schedule="hourly")
    for hours in (10.5, -2, -2, -2, *leap):
        clock.advance(hours * HOUR)
        task.check()
    assert counts(task) == (0, 11, 0)  # The twelfth is due.


def test_a_leap_of_decades_records_only_the_latest_slots(make, clock, monkeypatch):
    monkeypatch.setattr(schedule, "MOST_SLOTS", 100)
    task = make(goals("a"), schedule="* * * * *")
    clock.advance(70 * 365 * DAY)
    assert task.describe()["slots"]["due"] == iso(clock.now) and counts(task) == (0, 99, 0)


@pytest.mark.parametrize("is_taken_ahead", [True, False])
def test_a_ten_minute_claim_holds_for_ten_minutes(make, clock, is_taken_ahead):
    task = make(goals("a"))
    if not is_taken_ahead:
        claim(task, lease="10m")
    clock.advance(MONTH)
    if is_taken_ahead:
        claim(task, lease="10m")
    else:
        make(goals("b"), name="other")
    clock.advance(-MONTH)
    for seconds, status in [(0, "in_progress"), (10 * MINUTE, "in_progress"), (1, "todo")]:
        clock.advance(seconds)
        assert statuses(task) == {"a": status}


def test_the_leases_of_a_silent_host_run_out(make, store, clock, monkeypatch):
    task = make(noting("a"))
    clock.advance(MONTH)
    elsewhere = processes.identify(os.getpid()) | {"host": "elsewhere", "boot": "another"}
    with monkeypatch.context() as patch, catch_up.writing(store, task.id) as (tx, row):
        patch.setattr(processes, "identify", lambda _: elsewhere)
        runs.begin(tx, row, 1, None, 45)
        locks.take(tx, "sync", 60)
    clock.advance(-MONTH)
    for status, is_held in [("running", True), ("orphaned", False)]:
        assert task.describe()["status"] == status
        with store.read() as tx:
            assert locks.is_held(tx, "sync") == is_held
        clock.advance(11 * MINUTE)


@pytest.mark.parametrize(
    ("ahead", "retry_after", "expected"),
    [
        (MONTH, None, "2026-01-05T00:05:00+00:00"),
        (MONTH, "10m", "2026-01-05T00:10:00+00:00"),
        (MONTH, "2026-03-01T00:00:00Z", "2026-03-01T00:00:00+00:00"),
        (0, "2026-01-05T08:00:00Z", "2026-01-05T08:00:00+00:00"),
    ],
    ids=["backoff", "duration", "date", "asked before"],
)
def test_a_wait_keeps_its_length_and_a_date_stays(make, store, clock, ahead, retry_after, expected):
    task = make([{"id": "a", "run": "true", "retry_delay": "5m"}])
    clock.advance(ahead)
    with catch_up.writing(store, task.id) as (tx, row):
        attempt = attempts.begin(tx, row, graph.find(tx, row, "a"))
        if retry_after:
            attempts.defer(tx, row, attempt, parse_moment(retry_after, tx.now), "requested")
        else:
            attempts.fail(tx, row, attempt, "It broke.")
    clock.advance(MONTH - ahead)
    make(goals("b"), name="other")
    clock.advance(-MONTH)
    assert task.describe()["goals"][0]["retry_at"] == expected


def test_reports_and_the_stall_warning_come_on_time(make, clock):
    task = make(goals("a", "b"), report_every="1h")
    clock.advance(MONTH)
    task.done()
    clock.advance(-MONTH)
    task.check()
    clock.advance(DAY + HOUR)
    assert task.check()["issues"] == ["There has been no progress for 1d1h."]
    (report,) = events_named(task, "progress_periodic")
    assert report["elapsed_seconds"] == DAY + HOUR


def test_an_event_that_only_looked_too_old_is_sent(make, store, clock, monkeypatch):
    task = make(goals("a"), notify=[{"webhook": "http://127.0.0.1:9/"}])
    monkeypatch.setattr(
        store.courier, "deliver_if_no_service", lambda: None
    )  # So that nothing is really sent.
    task.done()
    clock.advance(MONTH)
    with store.write() as tx:
        for _ in range(outbox.FEWEST_TRIES):
            (first,) = outbox.next_deliveries(tx)
            outbox.take(tx, first)
            outbox.settle(tx, first, "no answer")
        assert outbox.next_deliveries(tx) == []
    clock.advance(-MONTH)
    assert [each["given_up"] for each in task.check()["undelivered"]] == [0]
    with store.read() as tx:
        assert [(d.event_id, d.next_at) for d in outbox.next_deliveries(tx)] == [
            (first.event_id, tx.now)
        ]


def test_queued_work_comes_back_in_order_and_a_deferral_stays(manager, clock):
    queue = manager.queue
    clock.advance(MONTH)
    queue.start("s", "Active", "Go on.")
    queue.defer(queue.add("Deferred", "Later.")["item"]["id"], "2026-02-05T00:00:00Z")
    clock.advance(-MONTH)
    queue.add("Newer", "Begin.")
    clock.advance(HOUR + 1)
    assert [(each["title"], each["deferred_until"]) for each in queue.list()["items"]] == [
        ("Active", None),
        ("Deferred", "2026-02-05T00:00:00+00:00"),
        ("Newer", None),
    ]


UNUSABLE = {
    "past the year 9999": "9999-12-31T23:59:59-12:00",
    "before the year 1": "0001-01-01T00:00:00+12:00",
    "local year 1": "0001-01-01T00:00:00",
    "centuries away": "2500-01-01",
    "huge float": 1e300,
    "huge integer": 10**5000,
    "many digits": "9" * 5000,
    "long duration": "9999999w",
    "negative": -1,
    "nan": float("nan"),
    "infinity": float("inf"),
    "boolean": True,
    "null": None,
    "list": ["10m"],
    "mapping": {"in": "10m"},
    "surrogate": "\ud800",
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_time_is_refused_with_the_remedy(clock, name):
    with pytest.raises(InvalidInputError, match="Write a duration such as 10m") as refusal:
        parse_moment(UNUSABLE[name], clock.now)
    assert len(str(refusal.value).encode()) < 300


@pytest.mark.parametrize(
    "when", [600, 600.0, "600", "10m", 1_767_571_800, datetime(2026, 1, 5, 0, 10, tzinfo=UTC)]
)
def test_each_way_to_write_a_time_is_read(clock, when):
    assert parse_moment(when, clock.now) == clock.now + 600


def test_an_older_file_cannot_bring_a_time_that_cannot_be_shown():
    with pytest.raises(InvalidInputError, match="is not a time"):
        parse_past("9999-12-31T23:59:59-12:00")
