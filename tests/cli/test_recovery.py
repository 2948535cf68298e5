"""Losing the executor with no service, so that `exec` is what recovers."""

import os
import signal
import sys
from contextlib import suppress

import pytest

from tests.support import is_alive, noting, ran, wait_for

pytestmark = pytest.mark.usefixtures("on_prefect")

# The first attempt and its child hold a lock for ever, so an attempt that overlaps them fails.
WORKER = """
import fcntl, os, pathlib, signal, time

lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
if os.environ["LTT_ATTEMPT"] == "1":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if not os.fork():
        time.sleep(300)
    pathlib.Path("executor").write_text(str(os.getppid()))
with open("ran", "a") as file:
    print(os.environ["LTT_GOAL_ID"], file=file)
while not os.path.exists("go"):
    time.sleep(0.05)
"""


@pytest.fixture
def in_goal_three(cold, project):
    """The `ltt exec` process, and the pid of the one that runs its flow."""
    (project / "worker.py").write_text(WORKER)
    cold.apply(noting(*"abcde", c=f"exec '{sys.executable}' worker.py"))
    client = cold.start("exec", "job")
    wait_for(lambda: "c" in ran(project))
    return client, int((project / "executor").read_text())


def test_exec_carries_on_at_the_goal_where_sigkill_struck(cold, project, in_goal_three):
    client, executor = in_goal_three
    os.kill(executor, signal.SIGKILL)
    assert "ltt exec" in client.communicate()[1] and client.returncode == 1
    for _ in range(2):
        checked = cold.in_process.json("check", "job", code=2)
        assert (checked["status"], checked["progress"]["current_step"]) == ("orphaned", 2)
    (project / "go").touch()
    assert cold.in_process.json("exec", "job")["status"] == "completed"
    assert ran(project) == list("abccde")
    assert len(cold.events("job", "executor_orphaned")) == 1
    assert [each["attempt"] for each in cold.events("job", "task_failed")] == [1]


@pytest.mark.slow
def test_of_two_that_recover_an_orphan_one_runs_the_goal(cold, project, in_goal_three):
    client, executor = in_goal_three
    os.kill(executor, signal.SIGSTOP)  # Frozen, it leaves its handler for the recovery to end.
    try:
        client.kill()
        client.wait()
        both = [cold.start("exec", "job") for _ in range(2)]
        (refused,) = wait_for(lambda: [each for each in both if each.poll() is not None])
    finally:
        with suppress(ProcessLookupError):
            os.kill(executor, signal.SIGCONT)
    wait_for(lambda: ran(project).count("c") == 2)
    (project / "go").touch()
    assert "already running" in refused.stderr.read()
    assert sorted(each.wait() for each in both) == [0, 1]
    wait_for(lambda: not is_alive(executor))
    assert ran(project) == list("abccde")
    assert len(cold.events("job", "executor_orphaned")) == 1
    assert [each["attempt"] for each in cold.events("job", "task_failed")] == [1]
