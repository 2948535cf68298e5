"""Which route a command takes, and what the service must take from its caller."""

import json
import os
import re
import signal
import subprocess

import pytest

from long_term_task.deployments import server
from tests.support import noting, write_task


def test_the_warm_route_imports_no_library_and_runs_goals_in_the_service(warm, project, work_dir):
    assert len(bytes(work_dir)) > 108, "the path would fit in a socket's address"
    task = warm.apply(noting("a", a="echo $PPID > parent"))
    imports = warm("exec", task, env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    packages = set(re.findall(r"\| +(\w+)", imports))
    assert "long_term_task" in packages and not packages & {"click", "sqlalchemy", "prefect"}
    assert int((project / "parent").read_text()) == warm.service["pid"]


def test_a_task_file_can_come_from_stdin_or_another_descriptor(ltt, project):
    piped = json.dumps({"name": "管道", "goals": ["A"]})
    assert ltt.json("apply", "/dev/stdin", stdin=piped)["name"] == "管道"
    with write_task(project, ["A"]).open() as file:
        number = file.fileno()
        assert ltt.json("apply", f"/dev/fd/{number}", pass_fds=[number])["name"] == "job"


def test_a_handler_does_not_take_the_callers_stdin(warm, project):
    warm("exec", warm.apply(noting("a", a="cat > taken")), stdin="for the next command\n")
    assert (project / "taken").read_text() == ""


def test_an_error_keeps_its_streams_and_exit_code(ltt):
    for args, code in ((["status", "absent"], 1), (["statsu"], 2)):
        failed = ltt(*args, "--json", code=code)
        assert failed.err == f"Error: {failed.json['message']}\n"


def test_a_new_task_gets_the_callers_time_zone(ltt):
    ltt("create", "--name", "n", "--goals", "a", "--schedule", "daily", env={"TZ": "Asia/Tokyo"})
    assert ltt.status("n")["config"]["timezone"] == "Asia/Tokyo"


def test_a_reader_that_has_gone_causes_no_complaint(ltt):
    reading, writing = os.pipe()
    os.close(reading)
    process = ltt.start("list", "--json", stdout=writing)
    os.close(writing)
    assert process.communicate()[1] == "" and process.returncode == 1


def test_ctrl_c_before_a_new_cycle_opens_does_not_claim_a_pause(cold):
    cold.in_process("done", cold.apply([{"id": "a", "run": "true"}]), "a")
    assert cold.status("job")["status"] == "completed"
    with server.listen(0) as silent:
        env = server.connection_to(silent, "ltt:unused").settings
        process = cold.start("exec", "job", "--again", env=env)
        silent.settimeout(120)
        with silent.accept()[0]:
            process.send_signal(signal.SIGINT)
            out, err = process.communicate()
    assert process.returncode == 1 and "interrupted" in err and "paused" not in out + err
    status = cold.status("job")
    assert (status["status"], status["cycle"]) == ("completed", 1)


@pytest.mark.slow
def test_ctrl_c_ends_a_command_that_is_stuck_on_a_full_pipe(warm):
    warm.apply([f"{number} {'x' * 900}" for number in range(200)])
    process = warm.start("status", "job", "--json", stderr=subprocess.DEVNULL)
    process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 1
    process.stdout.close()
