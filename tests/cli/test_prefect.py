"""What a run with no service does on a configured Prefect server, and on a temporary one."""

import json
from pathlib import Path

import httpx
import psutil
import pytest

from long_term_task.deployments import server
from tests.support import AWKWARD_TITLE, GATED, is_alive, noting, ran, wait_for


def test_the_flow_run_its_task_runs_and_their_results_are_on_the_server(cli, on_prefect):
    from long_term_task.blocks import Ledger

    second = {"title": "Second", "run": "[ $LTT_ATTEMPT = 2 ] && echo two", "retry_delay": "0s"}
    task = cli.apply([{"title": AWKWARD_TITLE, "run": "echo 100%s"}, second], name=AWKWARD_TITLE)
    cli("exec", task)

    def find(kind, **filters):
        return on_prefect.post(f"/{kind}/filter", json=filters).raise_for_status().json()

    (flow_run,) = [each for each in find("flow_runs") if each["parameters"].get("task") == task]
    assert (flow_run["name"], flow_run["state_type"]) == (AWKWARD_TITLE, "COMPLETED")
    ours = {"flow_run_id": {"any_": [flow_run["id"]]}}
    completed = ours | {"state": {"type": {"any_": ["COMPLETED"]}}}
    wait_for(lambda: len(find("task_runs", task_runs=completed)) == 2, 60)
    seen = {}
    for task_run in find("task_runs", task_runs=ours):
        record = task_run["state"]["data"]
        document = on_prefect.get(f"/block_documents/{record['storage_block_id']}").json()
        stored = json.loads(Ledger.load(document["name"]).read_path(record["storage_key"]))
        seen[task_run["name"]] = json.loads(stored["result"]), task_run["run_count"]
    assert seen == {AWKWARD_TITLE: ("100%s", 1), "Second": ("two", 2)}
    assert "100%s" in [each["message"] for each in find("logs", logs=ours)]


def test_a_server_that_is_down_is_an_error_and_changes_nothing(cli):
    task = cli.apply(noting("a"))
    with server.listen(0) as listener:
        settings = server.connection_to(listener, "ltt:unused").settings
    assert "Can't reach the Prefect server" in cli("exec", task, env=settings, code=1).err
    assert cli.status(task)["status"] == "idle"


@pytest.mark.slow
def test_the_temporary_server_is_private_and_ends_with_the_run(cold, project, tmp_path):
    task = cold.apply(noting("a", a=GATED))
    with server.listen(0) as decoy:
        url = server.connection_to(decoy, "").api_url
    (project / ".env").write_text(f"PREFECT_API_URL={url}\n")
    (project / "prefect.toml").write_text(f'[api]\nurl = "{url}"\n')
    process = cold.start("exec", task, env={"PREFECT_HOME": str(tmp_path / "their-prefect")})
    wait_for(lambda: ran(project) or process.poll() is not None, 250)
    assert ran(project), process.stderr.read()
    children = psutil.Process(process.pid).children()
    (env,) = [each.environ() for each in children if server.__name__ in each.cmdline()]
    assert env["PREFECT_API_URL"].startswith("http://127.0.0.1:")
    assert env["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
    assert httpx.post(f"{env['PREFECT_API_URL']}/flows/count", json={}).status_code == 401
    (project / "go").touch()
    assert process.wait() == 0
    assert not any(is_alive(each.pid) for each in children)
    assert not (tmp_path / "their-prefect").exists() and not (Path.home() / ".prefect").exists()


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.extended
def test_several_temporary_servers_work_at_once_on_the_very_first_start(cold, project):
    for name in "abc":
        (project / f"{name}.yaml").write_text(json.dumps({"name": name, "goals": noting(name)}))
    for process in [cold.start("run", f"{name}.yaml") for name in "abc"]:
        err = process.communicate()[1]
        assert process.returncode == 0, err
    cold("run", "a.yaml")  # From the empty database that the first ones left.
    assert sorted(ran(project)) == list("aabc")
