"""`Task.to_flow()`: called, nested and served. Also `advance`, called as a worker would."""

import subprocess
import sys

import prefect
import pytest

from long_term_task.flows.advance import advance
from tests.support import AWKWARD_TITLE, noting, ran, wait_for

pytestmark = pytest.mark.usefixtures("on_prefect")


def test_calls_step_finish_and_open_the_next_cycle(make, project):
    task = make(noting("a", "b"), name=AWKWARD_TITLE)
    flow = task.to_flow()
    assert flow(step=True)["status"] == "idle"
    assert flow() == {"task_id": task.id, "status": "completed", "cycle": 1}
    assert flow(step=True)["cycle"] == 2
    assert ran(project) == ["a", "b", "a"]


def test_a_nested_failure_is_raised_and_the_parents_retry_continues(make, project):
    flaky = {"id": "b", "run": "[ -e seen ] || { touch seen; false; }", "retries": 0}
    task = make([*noting("a"), flaky])

    @prefect.flow(retries=1)
    def parent():
        return task.to_flow()()["status"]

    assert parent() == "completed"
    assert ran(project) == ["a"]


def test_a_run_completes_a_callers_goal_only_if_it_is_named(make, project):
    task = make([{"id": "mine"}, *noting("a"), {"id": "ok", "approval": True}])
    assert advance(task.id, step=True, return_state=True).name == "Waiting"
    assert advance(task.id, result=1, return_state=True).is_failed()
    assert task.current_step == 0
    advance(task.id, goal="mine", result={"n": 1}, findings=["It rains."])
    assert "It rains." in str(task.finding_list())
    assert ran(project) == ["a"] and task.describe()["goals"][0]["result"] == {"n": 1}
    assert advance(task.id, goal="ok", return_state=True).is_failed()
    assert task.status == "waiting"


@pytest.mark.slow
@pytest.mark.extended
def test_a_served_flow_runs_when_it_is_triggered(make, on_prefect, project):
    task = make(noting("a"), name="served")
    script = (
        "import long_term_task as l\n"
        "print('started', file=open('starts', 'a'), flush=True)\n"
        "l.TaskManager().get_task('served').to_flow().serve(limit=2, global_limit=1, tags=['t'])"
    )
    (project / "serve.py").write_text(script)
    with subprocess.Popen([sys.executable, "serve.py"]) as server:
        try:
            named = {"flows": {"name": {"any_": ["served"]}}}
            (found,) = wait_for(lambda: on_prefect.post("/deployments/filter", json=named).json())
            path = f"/deployments/{found['id']}"
            flow_run = on_prefect.post(f"{path}/create_flow_run", json={}).json()["id"]
            wait_for(lambda: on_prefect.get(f"/flow_runs/{flow_run}").json()["end_time"])
        finally:
            server.terminate()
    on_prefect.delete(path)
    assert task.is_completed and ran(project) == ["a"]
    assert (project / "starts").read_text() == "started\n", "a run imported the script again"
