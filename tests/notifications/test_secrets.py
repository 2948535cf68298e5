import json
import logging
import socket

import pytest

from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.handlers.logs import Mask
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph
from long_term_task.starter import Starter
from tests.handlers.recorder import Recorded
from tests.notifications.receiver import SECRET
from tests.support import wait_for


@pytest.fixture
def notify(receiver, monkeypatch):
    """Each secret has `hunter2` in it, or is SECRET."""
    monkeypatch.setenv("CHAT_URL", f"{receiver.apprise_url}/hunter2")
    return [
        {"webhook": f"{receiver.url}/hunter2?key=hunter2", "secret_env": "HOOK_SECRET"},
        {"webhook": receiver.url.replace("//", "//me:hunter2@")},
        {"apprise": f"{receiver.apprise_url}/hunter2"},
        {"apprise_env": "CHAT_URL"},
    ]


def result_of(store, made):
    with store.read() as tx:
        task = tasks.find(tx, made.id)
        job = Job(store, tx, task, graph.all_goals(tx, task)[0], Starter.this_process())
    with ProcessGroup() as group:
        return job.run(group, lambda _: None, Recorded()).result


def test_addresses_are_in_no_view_and_no_log(make, notify, receiver, deliver, caplog):
    caplog.set_level(logging.DEBUG)
    receiver.status = 500
    task = make(["a"], notify=notify)
    task.done()
    deliver()
    assert len(task.check()["undelivered"]) == 4
    views = [task.describe(), task.config, task.check(), task.events(), task.context()]
    shown = json.dumps([*views, task.report(), task.report("html")]) + caplog.text
    assert "hunter2" not in shown
    assert SECRET not in shown


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_secret_is_masked_wherever_the_stream_is_split(encoding):
    stream = "a secret-token, a secret".encode(encoding)
    for at in range(len(stream)):
        passed = bytearray()
        mask = Mask([b"secret-token"], passed.extend)
        mask.write(stream[:at])
        mask.write(stream[at:])
        mask.close()
        assert passed.decode(encoding) == "a ***, a secret"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ltt:postgres@db/ltt", "postgresql://***@db/ltt"),
        ("postgresql://ltt:hunter%402@db/ltt", "postgresql://***@db/ltt"),
        ("postgresql://db/ltt?password=hunter2", "postgresql://db/ltt?***"),
    ],
)
def test_the_ledgers_password_is_masked_and_plain_words_are_not(make, store, url, shown):
    made = make([{"title": "a", "run": 'echo "postgres is at $LTT_DATABASE_URL"'}])
    store.url = url  # Only shown to the handler; nothing connects to it.
    assert result_of(store, made) == f"postgres is at {shown}"


def test_a_subtask_does_not_print_its_parents_secrets(make, manager, store, notify):
    parent = make(["a"], notify=notify)
    child = manager.create_subtask(parent.id, {"title": "b", "run": 'echo "at $CHAT_URL"'})
    assert result_of(store, child) == "at ***"


def test_an_unreachable_databases_error_has_no_password(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{closed.getsockname()[1]}/ltt"
        env = {"LTT_DATABASE_URL": f"postgresql://ltt:hunter2@{where}"}
        ended = cli("--json", "doctor", env=env, code=1)
    assert where in ended.err
    assert "hunter2" not in ended.out + ended.err


@pytest.mark.slow
def test_what_a_handler_prints_reaches_no_log_event_or_artifact(cold, on_prefect, notify, receiver):
    line = 'echo "seen $HOOK_SECRET $CHAT_URL"'
    goals = [{"title": "a", "run": line}, {"title": "b", "run": f"{line}; false", "retries": 0}]
    task = cold.apply(goals, notify=notify)
    results = [cold("exec", task, code=1)]
    results += [
        cold.in_process(name, task, code=None) for name in ("logs", "events", "check", "report")
    ]
    results += [cold.in_process("--json", "status", task), cold("doctor", code=None)]

    def in_prefect(what, sort):
        return on_prefect.post(f"/{what}/filter", json={"sort": sort}).text

    wait_for(lambda: "seen *** ***" in in_prefect("logs", "TIMESTAMP_DESC"))
    shown = "".join(each.out + each.err for each in results) + str(receiver.accepted)
    shown += in_prefect("logs", "TIMESTAMP_DESC") + in_prefect("artifacts", "CREATED_DESC")
    assert "seen *** ***" in results[1].out
    assert "hunter2" not in shown
    assert SECRET not in shown


def test_what_a_handler_hands_in_is_masked_too(make, store, notify):
    made = make(
        [{"title": "a", "run": 'echo "[\\"$HOOK_SECRET\\"]" > "$LTT_OUTPUT"'}], notify=notify
    )
    with store.read() as tx:
        task = tasks.find(tx, made.id)
        job = Job(store, tx, task, graph.current(tx, task), Starter.this_process())
    with ProcessGroup() as group:
        assert job.run(group, print, Recorded()).result == ["***"]
