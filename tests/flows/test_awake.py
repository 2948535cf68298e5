"""The system's inhibitor is a stand-in here, which runs its last argument as the real ones do."""

import os
import subprocess
import sys

import pytest

from tests.support import is_alive, noting, wait_for

STAND_IN = """#!/bin/sh
for last; do :; done
echo "$$ $*" > "$HOME/new" && mv "$HOME/new" "$HOME/inhibitor"
exec "$last"
"""


@pytest.fixture
def env(tmp_path):
    (folder := tmp_path / "laptop").mkdir()
    for name in ("caffeinate", "systemd-inhibit"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    return {"HOME": str(folder), "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def test_the_machine_is_kept_awake_while_a_goal_runs_and_no_longer(make, run, env, tmp_path):
    line = "until [ -e ~/inhibitor ]; do sleep 0.02; done; kill -0 $(cut -d' ' -f1 ~/inhibitor)"
    assert run(make(noting("a", a=line), timeout="60s", retries=0), env) == "completed"
    pid, first, *_ = (tmp_path / "laptop" / "inhibitor").read_text().split()
    assert first in ("-i", "--what=idle") and not is_alive(pid)


def test_the_inhibitor_ends_with_a_killed_executor(env, tmp_path):
    program = """import os, time
from long_term_task.flows.awake import staying_awake
with staying_awake(os.environ):
    time.sleep(120)"""
    with subprocess.Popen([sys.executable, "-c", program], env=env) as executor:
        wait_for((noted := tmp_path / "laptop" / "inhibitor").exists)
        pid = noted.read_text().split()[0]
        assert is_alive(pid)
        executor.kill()
    wait_for(lambda: not is_alive(pid))
