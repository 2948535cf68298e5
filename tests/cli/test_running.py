"""`exec` and `run`, judged only by what the CLI shows."""

import os
import pty
import signal
from contextlib import suppress

import pytest

from tests.support import AWKWARD_TITLE, GATED, is_alive, noting, ran, wait_for, write_task


@pytest.mark.parametrize(
    "ltt", [pytest.param("cold", marks=pytest.mark.slow), "warm"], indirect=True
)
def test_four_steps_give_each_event_once(ltt, project):
    task = ltt.apply(noting("a", "b", "c", "d"))
    for step in range(1, 5):
        assert ltt.json("exec", task, "--step")["current_step"] == len(ran(project)) == step
    assert "Nothing was run" in ltt("exec", task).out
    events = ltt.in_process.json("events", task)
    names = [each["event"] for each in events]
    assert names.count("task_started") == names.count("task_completed") == 1
    milestones = [each["data"] for each in events if each["event"] == "progress_milestone"]
    assert [each["milestone_percent"] for each in milestones] == [25, 50, 75, 100]


def test_two_execs_at_once_run_each_goal_once(ltt, project):
    task = ltt.apply(noting("a", "b", a=GATED))
    both = [ltt.start("exec", task) for _ in range(2)]
    (refused,) = wait_for(lambda: [each for each in both if each.poll() is not None])
    (project / "go").touch()
    assert "already running" in refused.stderr.read()
    assert sorted(each.wait() for each in both) == [0, 1]
    assert ran(project) == ["a", "b"]


def test_a_failing_check_blocks_a_report_and_shows_its_output(cli, project):
    task = cli.apply([{"title": "Prove it", "check": "cat proof"}])
    for command in (("done", task), ("exec", task, "--step")):
        assert "cat: proof:" in cli(*command, code=1).err
    (project / "proof").touch()
    assert cli.json("done", task)["current_step"] == 1


def test_a_failing_check_fails_a_goal_that_ltt_ran(warm):
    task = warm.apply([{"title": "A", "run": "true", "check": "cat proof", "retries": 0}])
    failed = warm("exec", task, "--step", "--json", code=1)
    assert "cat: proof:" in failed.err and failed.json["status"] == "failed"
    assert warm.in_process.json("check", task, code=2)["needs_attention"]


@pytest.mark.parametrize(
    "number",
    [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)],
    ids=["ctrl-c", "sigterm"],
)
def test_an_interrupt_stops_the_handler_and_pauses_the_task(ltt, project, number):
    task = ltt.apply(noting("a", a=f"echo $$ > pid; {GATED}"))
    process = ltt.start("exec", task, start_new_session=True)
    wait_for(lambda: ran(project))
    os.killpg(process.pid, number)
    err = process.communicate()[1]
    assert process.returncode == 1 and "paused" in err and "Traceback" not in err
    assert not is_alive((project / "pid").read_text())
    checked = ltt.in_process.json("check", task, code=2)
    assert (checked["status"], checked["retry_count"]) == ("paused", 0)
    assert "ltt resume" in ltt.in_process("exec", task, code=1).err


def test_an_interrupted_check_is_not_called_a_failing_one(ltt, project):
    task = ltt.apply([{"title": "Prove it", "check": GATED}])
    process = ltt.start("done", task)
    wait_for(lambda: ran(project))
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate()[1] and process.returncode == 1
    assert ltt.status(task)["current_step"] == 0


def test_a_killed_client_is_a_lost_executor(ltt, project):
    task = ltt.apply(noting("a", a=f"echo $$ > pid; {GATED}"))
    process = ltt.start("exec", task)
    wait_for(lambda: ran(project))
    handler = (project / "pid").read_text()
    process.kill()
    process.communicate()
    wait_for(lambda: not is_alive(handler))
    if ltt.service:  # It continues the task by itself.
        (project / "go").touch()
        wait_for(lambda: ltt.status(task)["status"] == "completed")
    else:
        assert ltt.in_process.json("check", task, code=2)["is_orphan"]
    assert len(ltt.events(task, "executor_orphaned")) == 1


def test_run_uses_the_callers_folder_and_environment_and_keeps_titles_as_text(ltt, project):
    folder = project / "sub folder"
    folder.mkdir()
    line = 'printf "%s\\n" "$LTT_GOAL" "$MINE$ONLY_IN_THE_SERVICE" > seen; echo hello'
    write_task(folder, [{"title": AWKWARD_TITLE, "run": line}, "Yours"])
    shown = ltt("run", "task.yaml", cwd=folder, env={"MINE": "from the caller"})
    assert (folder / "seen").read_text().splitlines() == [AWKWARD_TITLE, "from the caller"]
    assert AWKWARD_TITLE in shown.err
    assert AWKWARD_TITLE in shown.out.replace("\\", "")  # The report escapes Markdown.
    assert "hello" in ltt.in_process("logs", "job").out
    status = ltt.in_process("status", "job").out
    assert AWKWARD_TITLE in status and "waiting" in status


def test_a_terminal_gets_a_live_bar(ltt, project):
    task = ltt.apply([*noting("a"), {"title": AWKWARD_TITLE, "run": GATED}])
    ours, theirs = pty.openpty()
    process = ltt.start("exec", task, stdout=theirs, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
            if AWKWARD_TITLE.encode() in shown:  # Only the bar names a goal that is running.
                (project / "go").touch()
    text = shown.decode()
    assert process.wait() == 0
    assert "━" in text and "2/2 goals done" in text
    assert text.rfind("\x1b[?25h") > text.rfind("\x1b[?25l"), "the cursor was left hidden"
