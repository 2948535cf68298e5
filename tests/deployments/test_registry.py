"""Deployments follow the ledger, on a real Prefect server."""

import shutil
import subprocess
import sys

import pytest

from long_term_task import TaskManager
from long_term_task.flows import upcoming
from long_term_task.ledger.lifecycle import tasks
from tests.support import AWKWARD_TITLE, REPOSITORY, noting


def crons(deployment):
    return [
        (each["schedule"].get("cron"), each["schedule"]["timezone"], each["active"])
        for each in deployment["schedules"]
    ]


def test_a_deployment_follows_its_task_from_create_to_delete(
    make, manager, registry, deployment_of
):
    task = make(noting("a"), name=AWKWARD_TITLE, schedule="daily", timezone="Asia/Shanghai")
    first = deployment_of(task)
    assert crons(first) == [("0 9 * * *", "Asia/Shanghai", True)]
    assert first["global_concurrency_limit"] is None
    assert deployment_of(task)["schedules"] == first["schedules"]  # Not written again.

    make(noting("a"), name=AWKWARD_TITLE, schedule="hourly")
    assert crons(deployment_of(task)) == [("0 * * * *", "Asia/Shanghai", True)]
    for change, paused in ((manager.pause_task, True), (manager.resume_task, False)):
        change(task.id)
        found = deployment_of(task)
        assert (found["paused"], crons(found)[0][2]) == (paused, not paused)
        registry.sync()
        assert (task.status == "paused") is paused
    make(noting("a"), name=AWKWARD_TITLE)
    assert crons(deployment_of(task)) == []

    manager.delete_task(task.id)
    registry.sync()
    assert first["id"] not in [str(each.id) for each in registry._own_deployments()]


def test_a_task_with_goals_to_run_has_a_deployment_once_applied(
    make, store, registry, deployment_of
):
    def revision():
        with store.read() as tx:
            return tx.setting(tasks.DEPLOYMENTS_REVISION)

    task, seen = make(["Mine"]), [revision()]
    registry.sync()
    assert task.describe()["deployment"] is None
    for about, shown in (("One\n\n<b>two</b>", "One\n\n\\<b>two\\</b>"), ("Three", "Three")):
        make(["Mine", *noting("a")], description=about)
        assert revision() not in seen  # So the service syncs at once.
        seen.append(revision())
        assert deployment_of(task)["description"].startswith(f"{shown}\n\nRuns task {task.id}.")


def test_upcoming_runs_are_named_after_their_task(make, store, deployment_of, on_prefect):
    deployment = deployment_of(make(noting("a"), name=AWKWARD_TITLE, schedule="daily"))["id"]
    path = f"/deployments/{deployment}/create_flow_run"
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2100-01-01T09:00:00Z"}}
    on_prefect.post(path, json={"state": later, "tags": ["auto-scheduled"]}).raise_for_status()
    own = on_prefect.post(path, json={"state": later, "name": "The user's"}).json()["id"]
    upcoming.name_runs(store)
    ours = {"flow_runs": {"deployment_id": {"any_": [deployment]}}}
    found = on_prefect.post("/flow_runs/filter", json=ours).json()
    names = [run["name"] for run in found if run["expected_start_time"].startswith("2100")]
    assert sorted(names) == ["The user's", AWKWARD_TITLE]
    on_prefect.delete(f"/flow_runs/{own}")


@pytest.mark.parametrize("schedule", ["0 9 LW * *", "0 9 * * 5L"])
def test_a_schedule_that_prefect_refuses_still_gets_wake_ups(make, deployment_of, schedule):
    task = make(noting("a"), schedule=schedule)
    assert crons(deployment_of(task)) == [("0 9 * * *", "UTC", True)]


def test_edits_in_prefect_are_overwritten(make, deployment_of, on_prefect):
    task = make(noting("a"), schedule="daily")
    before = deployment_of(task)
    path = f"/deployments/{before['id']}"
    edits = [
        ("PATCH", path, {"parameters": before["parameters"] | {"step": True}}),
        ("PATCH", path, {"concurrency_limit": 5}),
        ("PATCH", path, {"job_variables": {"command": "false"}}),
        ("PATCH", path, {"schedules": [{"schedule": {"cron": "0 1 * * *"}, "active": True}]}),
        ("POST", f"{path}/schedules", [{"schedule": {"interval": 86_400}, "active": True}]),
        ("DELETE", path, None),
    ]
    for method, address, body in edits:
        on_prefect.request(method, address, json=body).raise_for_status()
        after = deployment_of(task)
        assert crons(after) == crons(before), body
        assert (after["parameters"], after["job_variables"]) == (before["parameters"], {}), body
        assert after["global_concurrency_limit"] is None, body


def test_the_concurrency_limit_that_the_first_release_set_is_removed(
    make, store, deployment_of, on_prefect
):
    from long_term_task.deployments.registry import Registry

    path = f"/deployments/{deployment_of(make(noting('a'), schedule='daily'))['id']}"
    on_prefect.patch(path, json={"concurrency_limit": 1}).raise_for_status()
    limit = on_prefect.get(path).json()["global_concurrency_limit"]
    Registry(store).sync()
    assert on_prefect.get(path).json()["global_concurrency_limit"] is None
    assert on_prefect.get(f"/v2/concurrency_limits/{limit['id']}").status_code == 404


@pytest.mark.parametrize("switch", ["deployment", "schedule"])
def test_a_pause_in_prefect_pauses_the_task(make, deployment_of, on_prefect, switch):
    task = make(noting("a"), schedule="daily")
    for paused in (True, False):
        found = deployment_of(task)
        path = f"/deployments/{found['id']}"
        if switch == "deployment":
            on_prefect.post(f"{path}/{'pause' if paused else 'resume'}_deployment")
        else:
            schedule = found["schedules"][0]["id"]
            on_prefect.patch(f"{path}/schedules/{schedule}", json={"active": not paused})
        assert deployment_of(task)["paused"] is paused
        assert task.status == ("paused" if paused else "idle")


def test_a_users_schedule_for_prune_outlasts_an_upgrade(registry, on_prefect):
    def prune():
        (name,) = [name for name in registry.sync() if "/prune" in name]
        return on_prefect.get(f"/deployments/name/{name}").json()

    found = prune()
    assert [each["active"] for each in found["schedules"]] == [False]
    weekly = {"schedule": {"interval": 604_800}, "active": True}
    edit = {"schedules": [weekly], "version": "0.0.1", "parameters": {"older_than": "90d"}}
    on_prefect.patch(f"/deployments/{found['id']}", json=edit).raise_for_status()
    after = prune()
    assert after["version"] == found["version"]
    assert [each["schedule"].get("interval") for each in after["schedules"]] == [604_800]
    assert after["parameters"] == {"older_than": "90d", "ledger": registry.label}


def test_two_ledgers_share_a_server_and_no_deployment(registry, on_prefect, tmp_path):
    from long_term_task.deployments.registry import Registry

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LTT_DATABASE_URL", raising=False)
        other = Registry(TaskManager(tmp_path / "other")._workspace.store)
    mine, theirs = registry.sync(), other.sync()
    assert len(mine) == len(theirs) == 3 and not set(mine) & set(theirs)
    assert registry.sync() == mine
    for deployment in other._own_deployments():
        assert deployment.work_queue_name == deployment.parameters["ledger"] == other.label
        on_prefect.delete(f"/deployments/{deployment.id}")


@pytest.mark.slow
def test_prefect_deploy_registers_the_standing_deployments(registry, on_prefect, project):
    shutil.copy(REPOSITORY / "prefect.yaml", project)
    argv = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    subprocess.run(argv, check=True)
    found = {
        name: on_prefect.get(f"/deployments/name/long-term-task/{name}").json()
        for name in ("advance", "watchdog", "prune")
    }
    assert all(registry.label not in each["tags"] for each in found.values())
    assert "task" in found["advance"]["parameter_openapi_schema"]["required"]
    assert crons(found["watchdog"]) == [("*/30 * * * *", None, True)]
    assert crons(found["prune"]) == [("0 4 * * *", None, False)]
    assert "long-term-task/advance" in registry.sync()
