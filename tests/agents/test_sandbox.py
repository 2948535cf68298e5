"""Errors under the variables that Codex sets in its sandbox."""

import os
import socket

from tests.support import InProcessCli, write_task

SANDBOX = {"CODEX_SANDBOX_NETWORK_DISABLED": "1"}


def test_an_unreachable_server_is_put_down_to_the_sandbox(project):
    task = str(write_task(project, [{"title": "A", "run": "true"}]))
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        env = {**os.environ, "PREFECT_API_URL": f"http://127.0.0.1:{refusing.getsockname()[1]}/api"}
        outside = InProcessCli(project, env)("run", task, code=1).err
        inside = InProcessCli(project, env | SANDBOX)("run", task, code=1).err
    assert "Start it" in outside and "sandbox" not in outside
    assert "Start it" not in inside and "Codex's sandbox" in inside and "network_access" in inside


def test_an_unusable_work_directory_keeps_its_cause_and_other_errors_stay_as_they_are(project):
    ltt = InProcessCli(project, os.environ | SANDBOX)
    (project / "file").touch()
    error = ltt("--work-dir", "file/work", "list", code=1).err
    assert "Can't use" in error and "--add-dir" in error
    assert "sandbox" not in ltt("status", "missing", code=1).err
