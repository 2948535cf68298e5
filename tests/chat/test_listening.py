"""The service's side: waiting for replies, keeping the secret, and `ltt doctor`."""

import itertools
import json
import logging
import os
import signal
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from long_term_task.deployments.service.listeners import Listeners
from long_term_task.ledger import chat, processes
from tests.chat.telegram import STRANGER, TOKEN
from tests.chat.test_replies import answers, on_telegram
from tests.deployments.service.helpers import processes_of, reach
from tests.handlers.replay import answering
from tests.support import wait_for


@pytest.fixture
def listeners(manager, wake):
    with closing(Listeners(manager._workspace)) as made:
        yield made


def check(cli, name, *flags, **options):
    found = cli.json("doctor", *flags, code=None, **options)["checks"]
    return next(each for each in found if each["name"] == name)


@pytest.mark.slow
def test_an_agent_gets_a_reply_from_while_the_service_was_dead_exactly_once(
    phone, own, configure, project, work_dir, tmp_path
):
    asks = answering("claude", ask={"question": "Which database?", "options": ["old", "new"]})
    (project / "script.json").write_text(json.dumps([asks, answering("claude", success=True)]))
    program = tmp_path / "claude"
    source = Path(__file__).parents[1] / "handlers" / "stand_in.py"
    program.write_text(f"#!{sys.executable}\n{source.read_text()}")
    program.chmod(0o755)
    only_ours = {"PATH": str(tmp_path)}

    pid = own.json("up", env=only_ours)["pid"]
    configure(chat=phone.config)
    task = own.apply([{"id": "a", "title": "Report", "agent": "claude"}])
    own("exec", task, env=only_ours, code=None)
    assert "Which database?" in wait_for(phone.texts, pause=0.3)[0]
    wait_for(lambda: check(own.in_process, *phone.config)["ok"])
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: processes_of(work_dir) == [], 30)

    phone.reply(None, "2abcdef The forged one")
    phone.reply(0, "The third one")
    phone.reply(0, "The third one")
    own("up", env=only_ours)
    reach(own, task, status="completed")
    wait_for(lambda: sum("Nothing was recorded" in t for t in phone.texts()) == 2, pause=0.3)
    phone.press(0, "#1 old")
    wait_for(lambda: sum("Nothing was recorded" in t for t in phone.texts()) == 3, pause=0.3)

    _, resumed = calls = [*map(json.loads, (project / "calls").read_text().splitlines())]
    assert "The third one" in resumed["prompt"] and "forged" not in resumed["prompt"]
    assert [each["answer"] for each in own.events(task, "question_answered")] == ["The third one"]
    assert sum("is recorded" in each for each in phone.texts()) == 1
    [secret] = phone.env.values()
    own("down")
    assert secret not in json.dumps(calls)
    for file in filter(Path.is_file, work_dir.rglob("*")):
        assert secret.rpartition("/")[2].encode() not in file.read_bytes(), file


def test_a_listener_takes_replies_as_they_come_and_logs_no_secret(
    phone, listeners, asking_task, caplog
):
    caplog.set_level(logging.DEBUG)
    listeners.sync()
    phone.press(0, "#2 production")
    wait_for(lambda: len(phone.texts()) == 2)
    phone.reply(1, "Be brief")
    wait_for(lambda: len(phone.texts()) == 3)
    assert answers(asking_task) == ["production"]
    [secret] = phone.env.values()
    ltts = [each.getMessage() for each in caplog.records if each.threadName != "MainThread"]
    assert ltts and secret.rpartition("/")[2] not in str(ltts)


@on_telegram
def test_a_listener_outlasts_an_outage_and_ids_that_start_lower(
    phone, listeners, asking_task, store
):
    def error():
        with store.read() as tx:
            return chat.state_of(tx, "telegram").error

    phone.is_down = True
    listeners.sync()
    assert wait_for(error) == "it answered 502"
    phone.is_down = False
    phone.press(0, "#1 staging")
    wait_for(lambda: phone.answered and not phone.updates)
    phone.update_ids = itertools.count(5)
    phone.reply(1, "Be brief")
    wait_for(lambda: "Be brief" in phone.texts()[-1])
    assert error() is None


@on_telegram
def test_a_change_of_user_takes_effect_at_once(phone, listeners, asking_task, configure):
    listeners.sync()
    wait_for(lambda: phone.polls)
    configure(chat={"telegram": phone.config["telegram"] | {"user": STRANGER}})
    phone.reply(0, "staging")
    listeners.sync()
    wait_for(lambda: not phone.updates)
    assert answers(asking_task) == []


@on_telegram
def test_only_one_of_several_services_reads_the_replies(phone, listeners, asking_task, store):
    def lend(seconds):
        with store.write() as tx:
            process = processes.identify(os.getpid()) | {"host": "elsewhere", "boot": "another"}
            lease = {"process": process, "until": tx.now + seconds}
            tx.set_setting("lease.chat.telegram", json.dumps(lease))

    lend(3600)
    phone.reply(0, "staging")
    listeners.sync()
    wait_for(lambda: listeners._running["telegram"]._failures)
    assert phone.polls == 0
    lend(-1)
    wait_for(lambda: answers(asking_task))


@on_telegram
def test_doctor_reports_a_second_consumer(phone, listeners, cli):
    listeners.sync()
    wait_for(lambda: phone.polls)
    assert check(cli, "telegram")["ok"] and check(cli, "telegram", env={"BOT": ""})["ok"]
    httpx.post(f"{phone.url}/bot{TOKEN}/getUpdates", json={}, trust_env=False)
    wait_for(lambda: "Another program" in check(cli, "telegram")["detail"])
    phone.webhook = "https://example.invalid/hook"
    assert "has a webhook" in check(cli, "telegram")["detail"]


def test_doctor_sends_a_test_message_only_if_asked(phone, wake, cli):
    found = check(cli, *phone.config)
    assert not found["ok"] and "Run `ltt up`" in found["detail"] and phone.texts() == []
    assert "was sent" in check(cli, *phone.config, "--send-test")["detail"]
    assert phone.texts() == ["ltt\nThis is a test message from ltt."]
    [name] = phone.env
    assert "is not set" in check(cli, *phone.config, env={name: ""})["detail"]
    detail = check(cli, *phone.config, env={name: "a secret"})["detail"]
    assert f"{name} is not a" in detail and "secret" not in detail


@on_telegram
def test_doctor_names_a_wrong_token_and_a_chat_that_was_never_started(phone, wake, cli):
    assert "BOT is refused" in check(cli, "telegram", env={"BOT": "1:wrong"})["detail"]
    phone.has_started = False
    assert "press Start" in check(cli, "telegram")["detail"]


@on_telegram
def test_a_unit_gets_the_token_from_its_private_file(phone, wake, cli, work_dir):
    assert TOKEN not in cli("up", "--print-unit", "systemd").out
    assert TOKEN in (work_dir / "service" / "unit-settings.json").read_text()
