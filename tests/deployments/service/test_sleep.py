"""A long unattended goal outlasts what happens to a laptop, in one attempt."""

import os
import signal
from pathlib import Path

import pytest

from tests import servers
from tests.deployments.service.helpers import Api, children
from tests.sleeping import Laptop
from tests.support import NOTE, Cli, is_alive, noting, ran, wait_for, write_task

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("laptop")]

TICKING = f"{NOTE}; until [ -e go ]; do echo >> ticks; sleep 0.1; done"

# A run that has a concurrency lease in Prefect's server renews it after 225 s, and is terminated
# if the server has dropped it. This makes that one second, without importing Prefect any sooner.
SHORT_TIMERS = """
import sys
from importlib.machinery import PathFinder

class Finder:
    def find_spec(self, name, path, target=None):
        if name != "prefect.concurrency._leases":
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_shorten(module):
            load(module)
            module._RENEWAL_FRACTION /= 225
            module._RENEWAL_MAX_ATTEMPTS //= 3
            open(__file__ + ".applied", "w").close()

        spec.loader.exec_module = load_and_shorten
        return spec

sys.meta_path.insert(0, Finder())
"""


@pytest.fixture(scope="module")
def laptop(tmp_path_factory):
    return Laptop(tmp_path_factory.mktemp("laptop"))


@pytest.fixture(scope="module")
def script(laptop, tmp_path_factory):
    """The `ltt` script on that laptop, with a service up."""
    home = tmp_path_factory.mktemp("home")
    (home / "sitecustomize.py").write_text(SHORT_TIMERS)
    path = os.pathsep.join(filter(None, [str(home), os.environ.get("PYTHONPATH")]))
    own = {"HOME": str(home), "LTT_WORK_DIR": str(home / "work"), "PYTHONPATH": path}
    script = Cli(home, os.environ | laptop.env | own)
    servers.skip_migration(home / "work")
    try:
        script("up")
        yield script
    finally:
        script("down")
    assert (home / "sitecustomize.py.applied").exists(), "Prefect has moved its lease timers"


@pytest.fixture
def task(script, project):
    """A task whose goal was triggered through its own deployment, and is running."""
    goals = noting("long", long=TICKING)
    file = write_task(project, goals, project.parent.name, schedule="0 0 29 2 *")
    task = script.json("apply", file)["task_id"]
    api = Api(script)
    name = wait_for(lambda: script.json("status", task)["deployment"], pause=0.5)
    api.trigger(name)
    wait_for((project / "ticks").exists)
    return task


def let_it_work(project, ticks):
    """For several of the shortened renewals, or until the goal has been started again."""
    wanted = (project / "ticks").stat().st_size + ticks
    wait_for(lambda: (project / "ticks").stat().st_size >= wanted or len(ran(project)) > 1)


def assert_it_ends_in_one_attempt(cli, task, project):
    (project / "go").touch()
    wait_for(lambda: cli.json("status", task)["status"] == "completed", pause=0.3)
    events = {each["event"] for each in cli.json("events", task)}
    assert ran(project) == ["long"]
    assert not events & {"goal_restarted", "executor_orphaned", "goal_failed"}


def test_a_long_goal_survives_two_sleeps_and_a_look_on_waking(laptop, task, script, project):
    for seconds in (8 * 3600, 600):
        laptop.sleep(seconds)
        assert "running" in [each["status"] for each in script.json("list")]
    let_it_work(project, 60)
    assert_it_ends_in_one_attempt(script, task, project)


def test_a_long_goal_survives_a_killed_server(task, script, project):
    api, server = Api(script), children(Path(script.env["LTT_WORK_DIR"]))["server"]
    (run,) = api.runs(task, "RUNNING")
    os.kill(server, signal.SIGKILL)
    wait_for(lambda: not is_alive(server))
    api.call("/health")  # The service holds the port, so this waits for the new server.
    let_it_work(project, 40)
    assert_it_ends_in_one_attempt(script, task, project)
    assert api.ending(run["id"])["type"] == "COMPLETED"
