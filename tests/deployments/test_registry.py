"""Deployments follow the ledger, on a real Prefect server."""

import shutil
import subprocess
import sys

import prefect
import pytest

from long_term_task import TaskManager
from long_term_task.blocks import Ledger
from long_term_task.blocks.base import workspace_of
from long_term_task.deployments import prefect_checks
from long_term_task.flows import upcoming, user_actions
from long_term_task.flows.names import load_ledger
from long_term_task.ledger.errors import PrefectError
from long_term_task.ledger.lifecycle import tasks
from tests.support import AWKWARD_TITLE, REPOSITORY, events_named, noting, row_of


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


def test_other_edits_in_prefect_are_undone_with_an_event(make, deployment_of, on_prefect):
    task = make(noting("a"), schedule="daily")
    before = deployment_of(task)
    path = f"/deployments/{before['id']}"
    unfit = [
        {"interval": 2 * 86_400},
        {"interval": 90},
        {"rrule": "FREQ=DAILY"},
        {"cron": "0 9 * * * 30"},
        {"cron": "0 9 1 * 1", "day_or": False},
        {"cron": "0 1 * * *", "timezone": "Asia/Shanghai"},
    ]
    edits = [
        ("settings", "PATCH", path, {"parameters": before["parameters"] | {"step": True}}),
        ("settings", "PATCH", path, {"concurrency_limit": 5}),
        ("settings", "PATCH", path, {"job_variables": {"command": "false"}}),
        *(("schedule", "POST", f"{path}/schedules", [{"schedule": each}]) for each in unfit),
        ("deletion", "DELETE", path, None),
    ]
    for _, method, address, body in edits:
        on_prefect.request(method, address, json=body).raise_for_status()
        after = deployment_of(task)
        assert crons(after) == crons(before), body
        assert (after["parameters"], after["job_variables"]) == (before["parameters"], {}), body
        assert after["global_concurrency_limit"] is None, body
    assert [each["what"] for each in events_named(task, "edit_undone")] == [e[0] for e in edits]
    assert not events_named(task, "schedule_changed")


def edit_schedule(api, deployment, **change):
    path = f"/deployments/{deployment['id']}/schedules/{deployment['schedules'][0]['id']}"
    api.request("PATCH" if change else "DELETE", path, json=change or None).raise_for_status()


def add_schedule(api, deployment, schedule):
    path = f"/deployments/{deployment['id']}/schedules"
    api.post(path, json=[{"schedule": schedule, "active": True}]).raise_for_status()


def test_a_task_follows_a_schedule_that_is_added_changed_or_deleted(
    make, deployment_of, on_prefect
):
    task, zone = make(noting("a")), "Asia/Shanghai"
    add_schedule(on_prefect, deployment_of(task), {"cron": "0 7 * * *", "timezone": zone})
    edit_schedule(on_prefect, deployment_of(task), schedule={"cron": "0 8 * * *", "timezone": zone})
    add_schedule(on_prefect, deployment_of(task), {"cron": "0 16 * * MON", "timezone": zone})
    both = deployment_of(task)
    assert sorted(crons(both)) == [("0 16 * * mon", zone, True), ("0 8 * * *", zone, True)]
    assert deployment_of(task)["schedules"] == both["schedules"]  # Not written again.
    assert row_of(task).next_slot_at % (8 * 3600) == 0
    on_prefect.patch(f"/deployments/{both['id']}", json={"schedules": []}).raise_for_status()
    assert crons(deployment_of(task)) == [] and row_of(task).next_slot_at is None
    assert [each["schedule"] for each in events_named(task, "schedule_changed")] == [
        "0 7 * * *",
        "0 8 * * *",
        "0 16 * * mon; 0 8 * * *",
        "manual",
    ]
    assert not events_named(task, "edit_undone")


def test_an_interval_becomes_the_cron_line_with_the_same_slots(make, deployment_of, on_prefect):
    task = make(noting("a"), schedule="daily")
    anchor = {"anchor_date": "2026-01-04T23:20:00Z", "timezone": "Asia/Shanghai"}  # Monday, 07:20
    for minutes, line in (
        (15, "5-59/15 * * * *"),
        (60, "20 * * * *"),
        (360, "20 1-23/6 * * *"),
        (1440, "20 7 * * *"),
        (10_080, "20 7 * * 1"),
    ):
        edit_schedule(on_prefect, deployment_of(task), schedule=anchor | {"interval": minutes * 60})
        assert crons(deployment_of(task)) == [(line, "Asia/Shanghai", True)]


def test_a_file_that_is_applied_meanwhile_goes_before_an_edit(make, deployment_of, on_prefect):
    task = make(noting("a"), schedule="daily")
    edit_schedule(on_prefect, deployment_of(task), schedule={"cron": "0 7 * * *"})
    make(noting("a"), schedule="hourly")
    assert crons(deployment_of(task)) == [("0 * * * *", "UTC", True)]
    assert "the file goes first" in events_named(task, "edit_undone")[0]["why"]


def test_a_new_schedule_does_not_resume_a_paused_task(make, manager, deployment_of, on_prefect):
    manager.pause_task((task := make(noting("a"))).id)
    add_schedule(on_prefect, deployment_of(task), {"cron": "0 7 * * *"})
    assert crons(deployment_of(task)) == [("0 7 * * *", "UTC", False)] and task.status == "paused"


def test_with_no_service_a_wake_up_follows_an_edit_and_only_once(
    make, store, deployment_of, on_prefect
):
    task = make(noting("a"), schedule="daily")
    edit_schedule(on_prefect, deployment_of(task), schedule={"cron": "0 7 * * *"})
    user_actions.obey(store, [row_of(task)])
    assert row_of(task).spec.schedule == "0 7 * * *"
    with pytest.warns(UserWarning, match="overrides the one that was set in Prefect"):
        make(noting("a"), schedule="daily")
    user_actions.obey(store, [row_of(task)])
    assert row_of(task).spec.schedule == "daily"


@pytest.mark.parametrize("fault", ["deleted", "edited"])
def test_a_ledger_block_is_restored_and_opens_no_other_ledger(
    registry, store, on_prefect, tmp_path, fault
):
    def spoil():
        path = f"/block_documents/{Ledger.load(registry.label)._block_document_id}"
        change = {"data": {"work_dir": str(tmp_path / "elsewhere"), "database_url": None}}
        on_prefect.delete(path) if fault == "deleted" else on_prefect.patch(path, json=change)

    spoil()
    if fault == "edited":
        with pytest.raises(PrefectError, match="`ltt doctor` restores"):
            Ledger.load(registry.label).status("any")
    assert prefect.flow(lambda: workspace_of(load_ledger(registry.label)).store.id)() == store.id
    spoil()
    registry.restore_blocks()
    assert registry.ledger._block_document_id == Ledger.load(registry.label)._block_document_id
    spoil()
    found = {each.name: each for each in prefect_checks._examine(store, str(on_prefect.base_url))}
    assert ("was deleted" if fault == "deleted" else "somewhere else") in found["blocks"].detail
    assert Ledger.load(registry.label).work_dir == str(store.work_dir)
    assert not (tmp_path / "elsewhere").exists()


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
