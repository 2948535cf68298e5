"""A plain HTTP client for Prefect's API, and other ways to look at a service from outside."""

import json
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support import LTT, is_alive, wait_for

PREFECT = str(Path(LTT).with_name("prefect"))


# Loading the system's takes longer than a request, and these servers have no TLS.
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Api:
    def __init__(self, cli, **options):
        self.variables = cli.in_process.json("env", **options)
        self.url = self.variables["PREFECT_API_URL"]
        self._auth = tuple(self.variables["PREFECT_API_AUTH_STRING"].split(":"))

    def call(self, path, body=None, method=None):
        method = method or ("GET" if body is None else "POST")
        answer = httpx.request(
            method, self.url + path, json=body, auth=self._auth, timeout=60, verify=_NO_CERTIFICATES
        )
        return answer.raise_for_status().content and answer.json()

    def trigger(self, deployment="long-term-task/advance", **parameters):
        found = self.call(f"/deployments/name/{deployment}")
        body = {"parameters": parameters}
        return self.call(f"/deployments/{found['id']}/create_flow_run", body)["id"]

    def runs(self, task, *states):
        found = self.call("/flow_runs/filter", {"flow_runs": {"state": {"type": {"any_": states}}}})
        return [each for each in found if each["parameters"].get("task") == task]

    def retry(self, run_id):
        """As the UI's button does. Gives the state in which the run ends."""
        state = {"type": "SCHEDULED", "name": "AwaitingRetry"}
        self.call(f"/flow_runs/{run_id}/set_state", {"state": state, "force": True})
        return self.ending(run_id)

    def log(self, run_id):
        lines = self.call("/logs/filter", {"logs": {"flow_run_id": {"any_": [run_id]}}})
        return "\n".join(line["message"] for line in lines)

    def ending(self, run_id):
        """Waits for a flow run to end, and gives its state."""

        def ended():
            state = self.call(f"/flow_runs/{run_id}")["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state

        return wait_for(ended, pause=0.3)


def prefect(cli, *args):
    """Runs the `prefect` command as a user does: after `eval "$(ltt env)"`."""
    argv = ["sh", "-c", 'eval "$("$0" env)" && exec "$@"', LTT, PREFECT, *args]
    ended = subprocess.run(argv, env=cli.env, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def reach(cli, task, **wanted):
    """Waits until `ltt status` shows these values, and gives all of it."""

    def reached():
        status = cli.status(task)
        return wanted.items() <= status.items() and status

    return wait_for(reached, pause=0.3)


def children(work_dir):
    """The pids of the service's children, by name."""
    return json.loads((work_dir / "service" / "service.json").read_text())["children"]


def processes_of(work_dir):
    """Everything that a service started has the work directory in its environment."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            # Only the test's own processes are asked for their environment.
            if not Path(process.cwd()).is_relative_to(work_dir.parent):
                continue
            if process.environ().get("LTT_WORK_DIR") == str(work_dir) and is_alive(process.pid):
                found.append(process)
    return found
