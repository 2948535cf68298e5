"""`up`, `down`, `env`, `deploy`, `doctor` and `watchdog`, without starting another service."""

import plistlib
import shlex
import socket
import subprocess

import pytest

from long_term_task.deployments import connection, server
from long_term_task.deployments.service import state_file
from tests.deployments.service.helpers import Api, processes_of
from tests.support import noting, ran, wait_for


def failing(report):
    return {each["name"]: each["detail"] for each in report["checks"] if not each["ok"]}


def test_a_second_up_names_the_first_and_keeps_the_password_to_env(warm, api):
    again = warm.in_process.json("up")
    assert again.pop("page_url").startswith(f"{warm.service['page_url']}?sign-in=")
    assert again.items() <= warm.service.items()
    password = api.variables["PREFECT_API_AUTH_STRING"]
    shown = warm.in_process("up").out
    assert warm.service["ui_url"] in shown and "ltt env" in shown and password not in shown
    script = warm.in_process("env").out + 'echo "$PREFECT_API_AUTH_STRING"'
    assert subprocess.check_output(["sh", "-c", script], text=True).strip() == password


def test_doctor_passes_a_healthy_service(warm):
    report = wait_for(lambda: (found := warm.in_process.json("doctor", code=None))["ok"] and found)
    assert {"ledger", "service", "worker", "schedules"} <= {c["name"] for c in report["checks"]}


def test_with_no_service_a_schedule_is_called_unattended(cli):
    created = cli.json("create", "--name", "n", "--goals", "a", "--schedule", "daily")
    assert "ltt up" in created["warning"]
    assert created["task_id"] in failing(cli.json("doctor", code=1))["schedules"]
    assert "ltt up" in cli("env", code=1).err


def test_the_services_old_server_is_known_by_its_password_and_not_by_its_port(tmp_path):
    def settings(port, password):
        url = f"http://127.0.0.1:{port}/api"
        return {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": password}

    state_file.ServiceState({}, settings(4200, "ltt:own"), own_server=True, version="1").save(
        tmp_path
    )
    assert connection.configured(tmp_path, settings(4321, "ltt:own")) is None
    theirs = settings(4200, "admin:theirs")
    assert connection.configured(tmp_path, theirs).settings == theirs


def test_down_with_no_work_directory_does_nothing(cli, work_dir):
    assert cli.json("down")["status"] == "not_running"
    assert not work_dir.exists()


def test_up_refuses_a_port_that_is_taken(own, work_dir):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is taken" in own("up", "--port", port, code=1).err
    assert processes_of(work_dir) == []


@pytest.mark.slow
@pytest.mark.extended
def test_with_prefect_unreachable_the_ledger_works_and_the_rest_says_why(own, work_dir):
    with server.listen(0) as listener:
        env = server.connection_to(listener, "ltt:unused").settings
    task = own.apply(["Mine", *noting("a")])
    assert own.in_process.json("done", task, env=env)["current_step"] == 1
    before = own.in_process.json("status", task, env=env)["state"]
    for command in (["up"], ["deploy"], ["watchdog"], ["exec", task]):
        assert "Can't reach the Prefect server" in own(*command, env=env, code=1).err
    assert "Can't reach" in failing(own.in_process.json("doctor", env=env, code=1))["prefect"]
    assert own.status(task)["state"] == before and processes_of(work_dir) == []


@pytest.mark.slow
@pytest.mark.extended
def test_deploy_registers_a_schedule_and_doctor_misses_its_worker(cold, on_prefect):
    task = cold.apply(noting("a"), schedule="0 9 * * *", timezone="Asia/Tokyo")
    names = cold.json("deploy")["deployments"]
    assert len(names) == 4 and cold.json("deploy")["deployments"] == names
    name = cold.status(task)["deployment"]
    (only,) = Api(cold).call(f"/deployments/name/{name}")["schedules"]
    assert (only["schedule"]["cron"], only["schedule"]["timezone"]) == ("0 9 * * *", "Asia/Tokyo")
    assert failing(cold.in_process.json("doctor", code=1)).keys() == {"worker"}


@pytest.mark.slow
def test_with_no_service_the_watchdog_continues_only_what_was_asked_for(cold, on_prefect, project):
    asked = cold.apply(["Mine", *noting("asked")], "asked")
    cold.in_process("done", asked)
    cold.in_process("exec", cold.apply(["Mine", *noting("stepped")], "stepped"), "--step")
    assert cold.json("watchdog")["continued"] == [asked]
    assert ran(project) == ["asked"]
    assert "stepped" in cold.in_process("watchdog").out


def test_units_start_this_work_directory_and_hold_no_secret(cli, tmp_path):
    folder, env = tmp_path / "100% $mine", {"PREFECT_API_KEY": "hush"}
    systemd, launchd = (
        cli("--work-dir", folder, "up", "--port", 4321, "--print-unit", kind, env=env).out
        for kind in ("systemd", "launchd")
    )
    argv = plistlib.loads(launchd.encode())["ProgramArguments"]
    assert argv[-6:] == ["--work-dir", str(folder), "up", "--foreground", "--port", "4321"]
    (line,) = [each for each in systemd.splitlines() if each.startswith("ExecStart=")]
    escaped = [word.replace("%", "%%").replace("$", "$$") for word in argv]
    assert shlex.split(line.removeprefix("ExecStart=")) == escaped
    assert "hush" not in systemd + launchd and processes_of(folder) == []
