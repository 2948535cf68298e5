"""Services that the tests start, stop and kill."""

import json
import os
import signal
import socket
from urllib.parse import urlsplit

import pytest

from tests.deployments.service.helpers import Api, children, processes_of, reach
from tests.support import GATED, Cli, is_alive, noting, ran, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_two_ups_at_once_give_one_service_and_down_leaves_no_process(own, project, work_dir):
    both = [own.start("up", "--json") for _ in range(2)]
    shown = [each.communicate()[0] for each in both]
    assert [each.returncode for each in both] == [0, 0], shown
    first, api = own.json("up"), Api(own)
    assert [json.loads(each)["pid"] for each in shown] == [first["pid"]] * 2

    task = own.apply(noting("a", a=GATED))
    client = own.start("exec", task)
    wait_for(lambda: ran(project))
    assert own.json("down")["status"] == "stopped"
    assert "shut down" in client.communicate()[1] and client.returncode == 1
    assert processes_of(work_dir) == []
    assert own.json("down")["status"] == "not_running"

    # Its port is taken meanwhile, and the shell still has the old `ltt env`.
    (project / "go").touch()
    with socket.create_server(("127.0.0.1", urlsplit(first["api_url"]).port)):
        assert own.json("up", env=api.variables)["api_url"] != first["api_url"]
        reach(own, task, status="completed")
        assert own.events(task, "task_failed") == []
        own("down")
        assert own.json("up", env=api.variables)["api_url"] != first["api_url"]


def test_down_while_it_is_starting_ends_the_up_too(own, work_dir):
    starting = own.start("up")
    wait_for((work_dir / "service" / "service.json").exists)
    assert own.in_process.json("down")["status"] == "stopped"
    assert "stopped before it was ready" in starting.communicate()[1] and starting.returncode == 1
    assert processes_of(work_dir) == []


def test_work_goes_on_after_down_and_after_sigkill_of_the_service(own, project, work_dir):
    service = own.json("up")
    api, task = Api(own), own.apply(noting("a", "b", "c", b=GATED))
    stopped = api.trigger(task=task)
    wait_for(lambda: "b" in ran(project))
    own("down")
    assert processes_of(work_dir) == [] and ran(project) == list("ab")

    pid = own.json("up")["pid"]
    assert api.ending(stopped)["name"] == "Stopped"
    wait_for(lambda: ran(project) == list("abb"))
    assert own.events(task, "task_failed") == []
    (lost,) = api.runs(task, "RUNNING")
    server = children(work_dir)["server"]
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not is_alive(server) and processes_of(work_dir) == [], 30)

    (project / "go").touch()
    assert own.json("up")["api_url"] == service["api_url"]
    reach(own, task, status="completed")
    assert ran(project) == list("abbbc") and api.ending(lost["id"])["type"] == "CRASHED"
    assert [each["reason"] for each in own.events(task, "goal_restarted")] == ["shutdown", "lost"]


def test_a_schedule_survives_down_and_up_in_the_middle_of_a_goal(own, project, work_dir):
    goals = [each | {"retries": 0} for each in noting("a", "b", "c", b=GATED)]
    task = own.apply(goals, schedule="* * * * *")
    own("up")
    wait_for(lambda: "b" in ran(project))
    own("down")
    assert processes_of(work_dir) == []
    assert own.status(task)["state"]["retry_count"] == 0
    (project / "go").touch()
    own("up")
    wait_for(lambda: len(ran(project)) >= 7, 200)
    assert ran(project)[:7] == list("abbcabc")
    assert own.events(task, "task_failed") == own.events(task, "executor_orphaned") == []


def test_two_work_directories_share_a_server_and_keep_their_own_runs(warm, api, project, tmp_path):
    mark = 'echo "$LTT_WORK_DIR${ONLY_IN_THE_SERVICE:+ shared}" > $LTT_GOAL_ID'
    other_dir = tmp_path / "other"
    other = Cli(project, os.environ | api.variables | {"LTT_WORK_DIR": str(other_dir)})
    try:
        assert other.json("up")["api_url"] == api.url and "server" not in children(other_dir)
        names = other.json("deploy")["deployments"]
        (its_advance,) = [name for name in names if name.startswith("long-term-task/advance-")]
        warm.apply(noting("ours", ours=mark))
        other.apply(noting("theirs", theirs=mark))
        for run in (api.trigger(task="job"), api.trigger(its_advance, task="job")):
            assert api.ending(run)["type"] == "COMPLETED"
    finally:
        other("down")
    assert (project / "ours").read_text() == f"{warm.service['work_dir']} shared\n"
    assert (project / "theirs").read_text() == f"{other_dir}\n"
    assert warm.json("doctor")["ok"]
