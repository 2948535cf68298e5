"""Default receivers and the digest, sent to a real server on loopback."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from long_term_task.ledger import chat, digest
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Event
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.operations import digesting
from long_term_task.templates import message
from tests.ledger.settings import AGENT, begin, configure, finish, work

HOUR, DAY = 3600, 86_400


@pytest.fixture
def tick(manager, clock, deliver):
    def tick(seconds=0):
        clock.advance(seconds)
        digesting.send_if_due(manager._workspace)
        deliver()

    return tick


@pytest.fixture
def daily(manager, receiver, deliver):
    configure(manager, digest="0 8 * * *", notify=[{"apprise": receiver.apprise_url}])


def conclude(task, text):
    task.finding_add(text)
    task.brief(publish=True)


def test_default_receivers_are_for_tasks_that_name_none(manager, make, receiver, other, deliver):
    configure(manager, notify=[{"apprise": receiver.apprise_url}])
    plain = make(["a"], name="plain")
    own = make(["a"], name="own", notify=[{"apprise": other.apprise_url}])
    for task in (plain, own):
        manager.create_subtask(task.id, "Help").done()
        task.done()
    deliver()
    assert (receiver.subjects, other.subjects) == (["plain is complete"], ["own is complete"])


def test_only_decisions_and_final_failures_come_before_the_digest(daily, make, receiver, tick):
    conclude(prices := make(["a"], name="prices"), "Pro costs $25.")
    prices.done()
    make([{"id": "a"}], name="asks").ask("a", "Which region?")
    make([{"id": "a", "retries": 0}], name="fails").fail("a", error="It broke.")
    tick(8 * HOUR - 1)
    assert receiver.subjects == ["asks has a question", "fails: failed"]
    tick(1)
    tick(60)
    assert receiver.subjects[2:] == ["ltt: Needs you (2)"]
    body = receiver.accepted[2]["message"]
    assert all(each in body for each in ("Which region?", "It broke.", "Pro costs $25.", "Cost"))
    assert "ltt " not in body


def test_a_quiet_day_is_one_line(daily, make, store, receiver, tick):
    work(make([{"id": "a", "agent": AGENT}], schedule="weekly"), usd=0.4)
    with store.write() as tx:
        locks.keep(tx, locks.SERVICE, DAY)
    tick(8 * HOUR)
    [sent] = receiver.accepted
    assert sent["message"] == (
        "Nothing needs you, and nothing has changed · Cost: $0.40, 1 agent run · "
        "This month: $0.40, 1 agent run"
    )


def test_a_day_without_the_service_or_without_replies_is_not_quiet(
    manager, make, store, receiver, tick
):
    notify, topic = [{"apprise": receiver.apprise_url}], {"ntfy": {"url_env": "NOT_SET"}}
    configure(manager, digest="0 8 * * *", notify=notify, chat=topic)
    work(make([{"id": "a", "agent": AGENT}], schedule="weekly"))
    with store.write() as tx, chat.changing(tx, "ntfy") as state:
        state.error = "access is refused"
    tick(8 * HOUR)
    assert receiver.accepted[0]["message"].startswith(
        "⚠ ltt's service is down · ⚠ ltt can't read replies from ntfy: access is refused · Cost"
    )


def test_a_crowded_digest_shrinks_to_a_text_message_and_keeps_the_count(daily, make, store, tick):
    for number in range(12):
        conclude(task := make([{"id": "a"}], name=f"任务{number}"), "价格涨了。" * 50)
        task.ask("a", "哪个地区？" * 100)
    tick()
    tick(8 * HOUR)
    with store.read() as tx:
        drafts = list(message.drafts(store, tx, tx.query(Event).filter_by(name="digest").one()))
    sizes = [len(body) for _, body in drafts]
    assert sizes == sorted(sizes, reverse=True) and sizes[-1] <= 130
    assert all("需要你处理 (12)" in subject + body for subject, body in drafts)


def test_a_digest_that_never_arrived_is_covered_by_the_next(manager, make, receiver, other, tick):
    notify = [{"apprise": each.apprise_url} for each in (receiver, other)]
    configure(manager, digest="0 8 * * *", notify=notify)
    conclude(task := make(["a"]), "Monday's news.")
    tick(HOUR)
    receiver.status = 503
    tick(7 * HOUR)
    receiver.status = 200
    conclude(task, "A region opened on Tuesday.")
    tick(DAY)
    [late], [_, second] = ([each["message"] for each in r.accepted] for r in (receiver, other))
    assert "Monday's" in late and "Tuesday" in late
    assert "Monday's" not in second and "Tuesday" in second


def test_a_clock_that_was_far_ahead_does_not_silence_the_digest(
    daily, receiver, store, tick, clock
):
    tick(400 * DAY)
    tick(-400 * DAY)
    with store.read() as tx:
        assert digest.next_at(tx) == clock.now + 8 * HOUR
    tick(8 * HOUR)
    assert len(receiver.accepted) == 2


def test_several_services_send_one_digest(daily, manager, receiver, clock, tick):
    clock.advance(8 * HOUR)
    with ThreadPoolExecutor() as pool:
        list(pool.map(digesting.send_if_due, [manager._workspace] * 4))
    with manager._workspace.store.read() as tx:
        assert [each.id for each in tx.query(Event)] == [1]
    tick()
    assert len(receiver.accepted) == 1


def test_the_watchdog_sends_it_without_a_service(manager, receiver, clock, cli):
    configure(manager, digest="daily", notify=[{"webhook": receiver.url}])
    clock.advance(DAY)
    cli("watchdog")
    assert [each["event"] for each in receiver.accepted] == ["digest"]


def test_a_cap_warns_once_and_says_when_it_is_reached(manager, make, receiver, deliver):
    configure(manager, budget={"month": {"usd": 10}}, notify=[{"apprise": receiver.apprise_url}])
    task = make([f"g{n}" for n in range(6)], agent=AGENT)
    for usd in (7, 1, 1, 1, 1):
        work(task, usd=usd)
    deliver()
    assert receiver.subjects == [
        "ltt is near its cap: $8.00 of $10.00 this month",
        "ltt has reached its cap: $10.00 of $10.00 this month",
    ]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_month_of_ten_tasks(manager, make, store, receiver, clock, tick):
    """March in Berlin, with its change to summer time. The test stands in for the executor."""
    zone, chance = ZoneInfo("Europe/Berlin"), random.Random(1)
    asleep, set_back_on, day_cap, month_cap, at_once = {7, 8, 9, 21}, 16, 3, 9, 3

    def local(moment):
        return datetime.fromtimestamp(moment, zone)

    def at(day, hour):
        return datetime(2026, 3, day, hour, tzinfo=zone).timestamp()

    clock.now = at(1, 0)
    budget = {"day": {"runs": day_cap}, "month": {"usd": month_cap}}
    notify = [{"webhook": receiver.url}]
    configure(manager, digest="30 8 * * *", budget=budget, notify=notify, timezone=zone.key)
    tasks = [
        make(["Work"], name=f"t{n}", agent=AGENT, schedule=f"0 7 * * {n % 3}", timezone=zone.key)
        for n in range(10)
    ]
    started = []

    def serve():
        catch_up.catch_up_all(store)
        digesting.send_if_due(manager._workspace)
        with store.read() as tx:
            waiting = [task.id for task in runs.stalled(tx)]
        while waiting:
            some, waiting = waiting[:at_once], waiting[at_once:]
            for task_id, token in [(each, begin(store, each, is_wake_up=True)) for each in some]:
                if token:
                    started.append((local(clock.now).date(), usd := chance.uniform(0.2, 0.4)))
                    finish(store, task_id, token, usd=usd)
        tick()
        tick(150)

    for day in range(1, 32):
        if day not in asleep:
            clock.sleep(at(day, 9) - clock.now)  # The lid opens after the slots and the digest.
            serve()
        if day == set_back_on:
            clock.advance(-12 * HOUR)
            serve()
            clock.advance(12 * HOUR)
            serve()

    digests = [each["data"] for each in receiver.accepted if each["event"] == "digest"]
    days = [datetime.fromisoformat(each["checked_at"]).astimezone(zone).day for each in digests]
    assert days == [day for day in range(1, 32) if day not in asleep]
    assert all(b["since"] <= a["checked_at"] for a, b in pairwise(digests))
    assert {need["reason"] for each in digests for need in each["needs_you"]} == {"cap"}
    assert all(len(each["needs_you"]) <= 1 for each in digests)
    assert {each["event"] for each in receiver.accepted} == {"digest", "cap_warning", "cap_reached"}

    assert max(Counter(day for day, _ in started).values()) == day_cap
    costs = [usd for _, usd in started]
    assert sum(costs[:-at_once]) < month_cap <= sum(costs)
    assert digests[-1]["month"]["usd"] == pytest.approx(sum(costs))
    assert Counter(task.status for task in tasks)["waiting"] >= day_cap
    clock.sleep(DAY)
    serve()
    assert len(started) == len(costs) + day_cap
