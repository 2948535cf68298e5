"""What ltt relies on in Prefect without a promise. A failure means that Prefect has changed."""

import inspect
import subprocess
import sys
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import prefect
import pytest
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext
from prefect.filesystems import LocalFileSystem
from prefect.flows import load_flow_from_entrypoint
from prefect.states import Paused, Pending

from long_term_task.deployments.server import RUN_NAME_KEY
from long_term_task.flows import internals
from long_term_task.flows.advance import advance
from tests.support import wait_for


@prefect.flow(persist_result=False)
def whereabouts(fail: bool = False):
    if fail:
        raise ValueError("as asked")
    flow_run = FlowRunContext.get().flow_run
    return threading.get_ident(), flow_run.id, flow_run.deployment_id


@pytest.fixture
def deployment_id(on_prefect):
    with get_client(sync_client=True) as client:
        made = client.create_deployment(client.create_flow(whereabouts), uuid.uuid4().hex)
        yield made
        client.delete_deployment(made)


@pytest.fixture
def paused(on_prefect):
    """Gives a run in this state, as the server returns it."""
    client, made = get_client(sync_client=True), []

    def run_in(state):
        made.append(client.create_flow_run(whereabouts).id)
        client.set_flow_run_state(made[-1], state, force=True)
        return client.read_flow_run(made[-1])

    yield run_in
    for run_id in made:
        client.delete_flow_run(run_id)


def test_each_function_has_a_contract_test():
    tests = [name for name in globals() if name.startswith("test_")]
    for name, _ in inspect.getmembers(internals, inspect.isfunction):
        assert name.startswith("_") or any(test.startswith(f"test_{name}_") for test in tests), name


def test_run_flow_executes_a_deployments_run_in_this_thread(deployment_id):
    client = get_client(sync_client=True)
    flow_run = client.create_flow_run_from_deployment(deployment_id, state=Pending())
    state = internals.run_flow(whereabouts, flow_run, {})
    assert state.result() == (threading.get_ident(), flow_run.id, deployment_id)
    after = client.read_flow_run(flow_run.id)
    assert (after.state_name, after.run_count, after.deployment_id) == (
        "Completed",
        1,
        deployment_id,
    )


def test_run_flow_makes_a_run_if_given_none_and_returns_a_failure_as_its_state(on_prefect):
    state = internals.run_flow(whereabouts, None, {"fail": True})
    assert state.is_failed() and "as asked" in state.message
    found = on_prefect.get(f"/flow_runs/{state.state_details.flow_run_id}").json()
    assert (found["state_type"], found["parameters"]) == ("FAILED", {"fail": True})


def test_persist_no_result_keeps_a_task_runs_result_out_of_the_storage(on_prefect, tmp_path):
    (storage := LocalFileSystem(basepath=str(tmp_path / "results"))).save(uuid.uuid4().hex)

    def work(name):
        if name == "left-out":
            internals.persist_no_result()
        return name

    task = prefect.Task(work, result_storage=storage, result_storage_key="{parameters[name]}")
    assert prefect.flow(lambda: [task("kept"), task("left-out")])() == ["kept", "left-out"]
    assert [each.name for each in (tmp_path / "results").iterdir()] == ["kept"]


def test_paused_with_form_has_its_keyset_when_it_comes_back_from_the_server(paused):
    found = paused(internals.paused_with_form("Answer.", {"schema": "s", "response": "r"}))
    assert found.state.state_details.run_input_keyset == {"schema": "s", "response": "r"}


def test_has_form_tells_a_form_from_a_plain_pause(paused):
    assert internals.has_form(paused(internals.paused_with_form("Answer.", {"schema": "s"})))
    assert not internals.has_form(paused(Paused()))


def test_use_module_entrypoint_gives_a_deployment_that_needs_no_folder(on_prefect):
    entrypoint = "long_term_task.flows.advance.advance"
    deployment = whereabouts.to_deployment(uuid.uuid4().hex)
    assert deployment._path and deployment._entrypoint_type.name == "FILE_PATH"
    internals.use_module_entrypoint(deployment, entrypoint)
    assert deployment.entrypoint_type.name == "MODULE_PATH"
    path = f"/deployments/{deployment.apply()}"
    found = on_prefect.get(path).json()
    on_prefect.delete(path)
    assert (found["entrypoint"], found["path"]) == (entrypoint, None)
    assert load_flow_from_entrypoint(found["entrypoint"]) is advance


def test_queue_sqlite_writers_lets_80_triggers_from_8_clients_through(on_prefect, deployment_id):
    together = threading.Barrier(8)

    def trigger_ten(_):
        with httpx.Client(base_url=on_prefect.base_url, auth=on_prefect.auth, timeout=60) as api:
            together.wait()
            return [
                api.post(f"/deployments/{deployment_id}/create_flow_run", json={})
                for _ in range(10)
            ]

    with ThreadPoolExecutor(8) as pool:
        answers = [answer for ten in pool.map(trigger_ten, range(8)) for answer in ten]
    assert Counter(answer.status_code for answer in answers) == {201: 80}
    ours = {"flow_runs": {"deployment_id": {"any_": [str(deployment_id)]}}}
    assert on_prefect.post("/flow_runs/count", json=ours).json() == 80
    for answer in answers:  # Other tests list the shared server's runs.
        on_prefect.delete(f"/flow_runs/{answer.json()['id']}")


def test_slow_server_polling_gives_options_that_prefect_and_docket_know():
    program = """import inspect
from prefect.server.api import background_workers, server
from prefect.server.events import triggers
from long_term_task.flows import internals
internals.slow_server_polling()
for slowed in (background_workers.Worker, server.Docket, triggers.consumer):
    assert slowed.keywords.keys() <= inspect.signature(slowed.func).parameters.keys()
from docket._subscription import Subscription
assert Subscription.get_message.__name__ == "read_patiently"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_store_events_as_leaves_out_ltts_repeats_but_automations_get_them(on_prefect):
    key = uuid.uuid4().hex
    ours, theirs = f"ltt-{key}", f"mine-{key}"
    trigger = {
        "type": "event",
        "posture": "Reactive",
        "threshold": 1,
        "expect": ["prefect.artifact-collection.created"],
        "match": {"prefect.resource.name": ours},
    }
    body = {"name": key, "trigger": trigger, "actions": [{"type": "do-nothing"}]}
    automation = on_prefect.post("/automations/", json=body).raise_for_status().json()["id"]

    def stored(**resource):
        asked = {"filter": {"resource": resource}}
        return on_prefect.post("/events/filter", json=asked).json()["events"]

    for name in (ours, theirs):
        on_prefect.post("/artifacts/", json={"key": name, "data": "x"}).raise_for_status()
    wait_for(lambda: stored(labels={"prefect.resource.name": theirs}), pause=0.5)
    wait_for(
        lambda: any(
            "triggered" in e["event"] for e in stored(id=[f"prefect.automation.{automation}"])
        ),
        pause=0.5,
    )
    on_prefect.delete(f"/automations/{automation}")
    assert not stored(labels={"prefect.resource.name": ours})


def test_name_scheduled_runs_follows_the_key_and_leaves_others_a_random_name(on_prefect):
    flow = on_prefect.post("/flows/", json={"name": uuid.uuid4().hex}).json()["id"]
    daily = {"flow_id": flow, "schedules": [{"schedule": {"cron": "0 9 * * *"}}]}
    made = [
        on_prefect.post("/deployments/", json=daily | own).raise_for_status().json()["id"]
        for own in (
            {"name": "ours", "parameter_openapi_schema": {RUN_NAME_KEY: "每日 {papers}"}},
            {"name": "other"},
        )
    ]

    def names(deployment):
        asked = {"flow_runs": {"deployment_id": {"any_": [deployment]}}}
        return {run["name"] for run in on_prefect.post("/flow_runs/filter", json=asked).json()}

    ours, other = (wait_for(partial(names, each), pause=0.5) for each in made)
    on_prefect.delete(f"/flows/{flow}")
    assert ours == {"每日 {papers}"} and len(other - ours) > 1
