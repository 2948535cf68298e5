import socket
import subprocess
import sys
import time
from email.utils import formatdate

import pytest
from standardwebhooks.webhooks import Webhook

from long_term_task import LongTermTaskError
from long_term_task.ledger import outbox
from tests.notifications.receiver import HANG, SECRET
from tests.support import wait_for, write_task


def test_a_receiver_that_fails_hangs_and_recovers_gets_every_event(make, receiver, clock):
    receiver.status = 500
    task = make(["a", "b", "c"], notify=[{"webhook": receiver.url, "secret_env": "HOOK_SECRET"}])
    task.done()
    wait_for(lambda: task.check()["undelivered"])
    receiver.status = HANG
    clock.advance(1)
    wait_for(lambda: len(receiver.requests) == 2)
    task.done()
    task.done()
    assert task.is_completed
    assert task.check()["undelivered"][0]["error"] == "it answered 500"  # The try still hangs.

    receiver.status = 200
    receiver.release.set()
    wait_for(lambda: "reached" in task.check()["undelivered"][0]["error"])
    clock.advance(2)
    wait_for(lambda: receiver.accepted == task.events())
    verified = [Webhook(SECRET).verify(each.body, each.headers) for each in receiver.requests]
    assert verified == task.events()[:1] * 2 + task.events()
    ids = [each.headers["webhook-id"] for each in receiver.requests]
    assert len(set(ids[:3])) == 1
    assert len(set(ids)) == len(task.events())
    wait_for(lambda: not task.check()["undelivered"])


def test_one_receiver_gets_the_events_of_several_tasks_in_order(make, receiver, deliver):
    tasks = [make(["a", "b"], name=name, notify=[{"webhook": receiver.url}]) for name in "xy"]
    for task in tasks * 2:
        task.done()
    deliver()
    events = tasks[0].events() + tasks[1].events()
    assert receiver.accepted == sorted(events, key=lambda each: each["id"])


def test_backoff_is_kept_in_the_ledger_and_doubles(make, receiver, deliver, clock):
    receiver.status = 503
    make(["a"], notify=[{"webhook": receiver.url}]).done()
    deliver()
    for tries, pause in enumerate([1, 2, 4, 8], 1):
        clock.advance(pause * 0.75)
        deliver()
        assert len(receiver.requests) == tries
        clock.advance(pause * 0.26)
        deliver()
        assert len(receiver.requests) == tries + 1


def test_a_receiver_that_never_accepts_holds_up_nothing_and_its_retries_end(
    make, receiver, other, deliver, clock, store
):
    from long_term_task.deployments.doctor import examine

    receiver.status = 500
    task = make(["a"], notify=[{"webhook": receiver.url}, {"webhook": other.url}])
    task.done()
    for _ in range(outbox.FEWEST_TRIES + 2):
        deliver()
        clock.advance(outbox.GIVE_UP_SECONDS / 8)
    assert other.accepted == task.events()
    assert len(receiver.requests) == outbox.FEWEST_TRIES
    words = f"0 waiting, {len(task.events())} given up on (it answered 500)"
    assert words in task.check()["issues"][0]
    assert not task.check()["needs_attention"]
    [found] = [each for each in examine(store, {}) if not each.ok]
    assert words in found.detail

    receiver.status = 200
    task.goal_add("b")
    deliver()
    assert receiver.accepted[0]["event"] == "plan_changed"


def test_a_long_sleep_and_one_failure_lose_nothing(make, receiver, deliver, clock):
    task = make(["a"], notify=[{"webhook": receiver.url}])
    task.done()
    clock.advance(3 * outbox.GIVE_UP_SECONDS)
    receiver.status = 502
    deliver()
    receiver.status = 200
    clock.advance(1)
    deliver()
    assert receiver.accepted == task.events()


@pytest.fixture(params=["webhook", "apprise"])
def target(request, receiver):
    address = receiver.url if request.param == "webhook" else receiver.apprise_url
    return {request.param: address, "events": ["goal_completed"]}


def test_a_receiver_that_is_gone_gets_nothing_until_the_task_is_resumed(
    make, manager, target, receiver, deliver
):
    receiver.status = 410
    task = make(list("abcd"), notify=[target])
    task.done()
    task.done()
    deliver()
    receiver.status = 200
    task.done()
    deliver()
    assert len(receiver.requests) == 1
    assert "0 waiting, 3 given up on (it answered 410, so nothing" in task.check()["issues"][0]
    manager.pause_task(task.id)
    manager.resume_task(task.id)
    task.done()
    deliver()
    assert len(receiver.accepted) == 1


@pytest.mark.parametrize("status", [408, 429, 500])
def test_an_event_that_may_yet_be_accepted_waits(make, target, receiver, deliver, status):
    receiver.status = status
    task = make(["a", "b"], notify=[target])
    task.done()
    task.done()
    deliver()
    assert task.check()["undelivered"][0]["waiting"] == 2 and len(receiver.requests) == 1


@pytest.mark.parametrize("status", [400, 401, 404, 413])
def test_an_event_that_is_refused_is_dropped_alone(make, target, receiver, deliver, status):
    receiver.status, receiver.headers = status, {"Retry-After": "3600"}
    task = make(["a", "b"], notify=[target])
    task.done()
    task.done()
    deliver()
    assert task.check()["undelivered"][0]["given_up"] == len(receiver.requests) == 2


@pytest.mark.parametrize(
    ("asked", "wait"),
    [("3600", 3600), ("date", 3600), ("9" * 400, outbox.GIVE_UP_SECONDS), ("soon", 1), ("-5", 1)],
    ids=["seconds", "date", "huge", "word", "negative"],
)
def test_retry_after_is_kept_to(make, target, receiver, deliver, clock, asked, wait):
    asked = formatdate(time.time() + wait, usegmt=True) if asked == "date" else asked
    receiver.status, receiver.headers = 429, {"Retry-After": asked}
    make(["a"], notify=[target]).done()
    deliver()
    receiver.status = 200
    clock.advance(wait * 0.75)
    deliver()
    assert not receiver.accepted
    clock.advance(wait * 0.26)
    deliver()
    assert len(receiver.accepted) == 1


def test_nothing_goes_unsigned_while_the_secret_is_missing(make, receiver, deliver):
    task = make(["a"], notify=[{"webhook": receiver.url, "secret_env": "NOT_SET"}])
    task.done()
    deliver()
    assert not receiver.requests
    assert "NOT_SET is not set" in task.check()["issues"][0]


@pytest.mark.parametrize(
    ("target", "remedy"),
    [
        ({"webhook": "hunter2"}, "begins with http"),
        ({"apprise": "hunter2"}, "Apprise URL"),
        ({"block": "hunter2"}, "TYPE/NAME"),
        ({"apprise_env": "json://127.0.0.1:1/hunter2"}, "variable's name"),
        ({"webhook": "http://127.0.0.1:1", "secret_env": "whsec_hunter2"}, "variable's name"),
        ({"openclaw": "http://127.0.0.1:1/hunter2"}, "needs `token_env`"),
        ({"apprise_env": "A", "block": "a/hunter2"}, "exactly one"),
        ({"apprise_env": "A", "events": ["done"]}, "not an event"),
    ],
)
def test_a_bad_target_is_refused_without_repeating_it(make, target, remedy):
    with pytest.raises(LongTermTaskError, match=remedy) as refusal:
        make(["a"], notify=[target])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
def test_a_command_with_no_service_delivers_before_it_exits(cold, receiver, other):
    cold("create", "--name=j", "--goals=a", "--reporter=webhook", "--webhook-url", receiver.url)
    cold("done", "j")
    assert receiver.accepted[:1] == cold.in_process.json("events", "j")[:1]
    cold("done", cold.apply(["a"], notify=[{"apprise": other.apprise_url}]))
    cold("watchdog")
    assert set(other.subjects) == {"job is complete"}


def test_a_chat_message_can_be_sent_while_the_process_exits(receiver, project):
    path = write_task(project, ["a"], notify=[{"apprise": receiver.apprise_url}])
    script = f"""
import atexit, long_term_task
manager = long_term_task.TaskManager()
atexit.register(lambda: manager._workspace.courier.finish(120))  # However busy the machine.
manager.apply({str(path)!r}).done()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert receiver.subjects == ["job is complete"]


@pytest.mark.slow
def test_a_command_leaves_a_hanging_receiver_to_the_watchdog(cold, receiver):
    receiver.status = HANG
    task = cold.apply(["a"], notify=[{"webhook": receiver.url}])
    cold("done", task)
    assert len(receiver.requests) <= 1
    receiver.status = 200
    wait_for(lambda: cold("watchdog") and receiver.accepted == cold.in_process.json("events", task))


@pytest.mark.slow
@pytest.mark.extended
def test_the_service_delivers_to_webhooks_and_blocks(warm, receiver, other):
    from tests.deployments.service.helpers import Api

    api = Api(warm)
    kind = api.call("/block_types/slug/slack-webhook")["id"]
    only = {"block_schemas": {"block_type_id": {"any_": [kind]}}}
    schema = api.call("/block_schemas/filter", only)[0]["id"]
    block = {"name": "team", "block_type_id": kind, "block_schema_id": schema}
    api.call("/block_documents/", block | {"data": {"url": other.apprise_url}})
    receiver.status = other.status = 500
    goals = [{"title": "a", "run": "true"}]
    task = warm.apply(goals, notify=[{"webhook": receiver.url}, {"block": "slack-webhook/team"}])
    warm("exec", task)
    wait_for(lambda: len(warm.json("check", task)["undelivered"]) == 2)
    assert "slack-webhook/team: 1 waiting" in warm("doctor", code=1).out
    receiver.status = other.status = 200
    wait_for(lambda: receiver.accepted == warm.json("events", task))
    assert wait_for(lambda: other.subjects) == ["job is complete"]


def test_a_closed_port_is_named_as_the_cause(make, deliver):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        task = make(["a"], notify=[{"webhook": f"http://127.0.0.1:{closed.getsockname()[1]}"}])
        task.done()
        deliver()
    assert "can't be reached" in task.check()["issues"][0]
