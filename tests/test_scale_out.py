"""The set-ups in docs/how-to/scale-out.md. A machine is a work directory and its processes."""

import json
import os
import shutil
from contextlib import ExitStack, suppress

import psutil
import pytest

from long_term_task.handlers.group import ProcessGroup
from tests.deployments.service.helpers import PREFECT, Api, reach
from tests.notifications.receiver import Receiver
from tests.support import LTT, wait_for

pytestmark = [pytest.mark.postgres, pytest.mark.slow]

NOTE = 'echo "$LTT_GOAL_ID $(basename "$LTT_WORK_DIR") $LTT_IDEMPOTENCY_KEY" >> ran'
GOALS = [
    {"id": "fetch", "title": "Fetch", "run": f"{NOTE}; echo fetched-by-one"},
    {"id": "long", "title": "Long", "run": f"{NOTE}; until [ -e go ]; do sleep 0.1; done"},
    {"id": "merge", "title": "Merge", "run": f'{NOTE}; cp "$LTT_INPUT" merged.json'},
]


class Machine:
    def __init__(self, folder, argv, env):
        self.folder, self._group = folder, ProcessGroup()
        self._log = folder.with_suffix(".log")
        env = env | {"LTT_WORK_DIR": str(folder), "PREFECT_WORKER_QUERY_SECONDS": "1"}
        with self._log.open("wb") as log:
            started = self._group.start(argv, env=env, cwd="/", stdout=log, stderr=log)
        self._process = psutil.Process(started.pid)

    def pull_the_plug(self):
        """Each run has a process group of its own. All freeze first, so that none can report."""
        with suppress(psutil.NoSuchProcess):
            everything = [self._process, *self._process.children(recursive=True)]
            for end in (psutil.Process.suspend, psutil.Process.kill):
                for process in everything:
                    with suppress(psutil.NoSuchProcess):
                        end(process)
        self._group.close()
        print(self._log.read_text())


@pytest.mark.parametrize("recipe", ["workers", "services"])
@pytest.mark.extended
def test_another_machine_finishes_the_task_of_one_that_died(
    recipe, cold, on_prefect, postgres_url, project, tmp_path, monkeypatch
):
    worker_env = dict(os.environ)  # A plain worker learns of the database from the Ledger block.
    monkeypatch.setenv("LTT_DATABASE_URL", postgres_url)
    api, ran = Api(cold), project / "ran"
    with ExitStack() as stack:
        receiver = stack.enter_context(Receiver())
        task = cold.apply(GOALS, schedule="0 0 29 2 *", notify=[{"webhook": receiver.url}])
        deployed = cold.json("deploy")
        for name in deployed["deployments"]:
            found = api.call(f"/deployments/name/{name}")
            stack.callback(on_prefect.delete, f"/deployments/{found['id']}")

        def boot(name):
            argv = [PREFECT, "worker", "start", "--pool", "ltt"]
            argv += ["--work-queue", deployed["work_queue"]]
            if recipe == "workers":
                machine = Machine(tmp_path / name, argv, worker_env)
            else:
                machine = Machine(tmp_path / name, [LTT, "up", "--foreground"], os.environ)
            stack.callback(machine.pull_the_plug)
            return machine

        one = boot("one")
        first_run = api.trigger(cold.status(task)["deployment"])
        wait_for(lambda: ran.exists() and "long" in ran.read_text())
        boot("two")
        one.pull_the_plug()
        shutil.rmtree(one.folder)
        (project / "go").touch()
        if recipe == "workers":  # Its schedule would do this within half an hour.
            api.trigger(next(each for each in deployed["deployments"] if "/watchdog" in each))

        reach(cold, task, status="completed")
        assert api.ending(first_run)["type"] == "CRASHED"
        events = cold.in_process.json("events", task)
        wait_for(lambda: events[-1] in receiver.accepted)

    runs = [line.split() for line in ran.read_text().splitlines()]
    where = [" ".join(run[:2]) for run in runs]
    assert where == ["fetch one", "long one", "long two", "merge two"]
    assert runs[1][2] == runs[2][2]
    assert json.loads((project / "merged.json").read_text())["results"]["fetch"] == "fetched-by-one"
    assert [each["event"] for each in events].count("executor_orphaned") == 1
    assert list({each["id"]: each for each in receiver.accepted}.values()) == events
