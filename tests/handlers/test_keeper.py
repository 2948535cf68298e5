"""What a command leaves running, also in a session of its own."""

import os
import signal
import subprocess
import sys

import pytest

from long_term_task.ledger import processes
from tests.support import is_alive, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It needs setsid and a subreaper.")
DETACH = "(setsid sh -c 'echo $$ > new; mv new pid; exec sleep 600' >/dev/null 2>&1 &)"
DETACHED = f"{DETACH}; until [ -e pid ]; do sleep 0.01; done"
EXECUTOR = """
import sys, time
from long_term_task.handlers import keeper
from long_term_task.handlers.group import ProcessGroup
from long_term_task.starter import StopToken
group, argv = ProcessGroup(), ["sh", "-c", sys.argv[2]]
print(group.leader["pid"], flush=True)
argv = keeper.command(*argv) if sys.argv[1] == "agent" else argv
group.run(argv, deadline=time.monotonic() + 60, stop=StopToken(), stdout=len, stderr=len)
"""


@pytest.fixture
def left(project):
    """The id of the process that the command detached."""

    def left():
        wait_for((project / "pid").exists)
        return int((project / "pid").read_text())

    yield left
    if is_alive(left()):
        os.kill(left(), signal.SIGKILL)


@pytest.mark.parametrize(("rest", "keys"), [("echo Done.", {}), ("sleep 600", {"timeout": "2s"})])
def test_nothing_outlasts_an_agents_run(replay, left, rest, keys):
    replay.env["PATH"] = os.defpath
    replay(["sh", "-c", f"{DETACHED}; {rest}"], **keys)
    assert not is_alive(left())


def test_a_command_may_start_a_daemon(replay, left):
    replay.env["PATH"] = os.defpath
    assert replay(None, run=f"{DETACHED}; echo up").result == "up"
    assert is_alive(left())


@pytest.mark.parametrize("by", ["guard", "recovery"])
@pytest.mark.parametrize(
    ("worker", "line"),
    [
        ("agent", f"{DETACH}; sleep 600"),
        ("run", "setsid -w sh -c 'echo $$ > new; mv new pid; exec sleep 600'"),
    ],
    ids=["agent", "run"],
)
def test_a_lost_executor_leaves_nothing(project, left, worker, line, by):
    argv = [sys.executable, "-c", EXECUTOR, worker, line]
    with subprocess.Popen(argv, cwd=project, stdout=subprocess.PIPE) as executor:
        leader, pid = processes.identify(int(executor.stdout.readline())), left()
        if by == "recovery":
            executor.send_signal(signal.SIGSTOP)
            processes.end_group(leader, "task")
            was_alive = is_alive(pid)
        executor.kill()
    assert by == "guard" or not was_alive
    wait_for(lambda: not is_alive(pid) and processes.is_dead(leader))


def test_an_agents_signal_is_reported_as_its_own(replay):
    assert "signal 15" in replay(["/bin/sh", "-c", "kill $$"]).error
