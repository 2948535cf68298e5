"""ltt on someone else's server: with CSRF protection, or limits on pages, rate or plan."""

import contextvars
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings
from prefect.states import Cancelling

from long_term_task.deployments import in_process, prefect_api
from long_term_task.deployments.edit_watch import EditWatch
from long_term_task.deployments.registry import Registry
from long_term_task.flows import queries, state_changes
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.errors import PrefectError
from long_term_task.ledger.execution.runs import RunRequest
from long_term_task.starter import Starter
from tests import servers
from tests.deployments.proxy import Proxy
from tests.support import GATED, NOTE, noting, ran, row_of, wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("other-server"),
    pytest.mark.parametrize("database", ["sqlite"], indirect=True),
    pytest.mark.usefixtures("database"),
]

WRITE = "POST /deployments/"
AT_THE_LIMIT = 403, "You have reached the maximum number of deployments for your workspace.", {}


@pytest.fixture(scope="module")
def protected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("protected")
    settings = {
        "PREFECT_SERVER_CSRF_PROTECTION_ENABLED": "true",
        "PREFECT_SERVER_API_DEFAULT_LIMIT": "20",
    }
    with servers.running(folder, **settings) as used:
        yield used


@pytest.fixture
def proxy(protected, monkeypatch):
    """Points this process and its children at the protected server, through a proxy."""
    password = protected.settings["PREFECT_API_AUTH_STRING"]
    with Proxy(urlsplit(protected.api_url).port) as proxy:
        monkeypatch.setenv("PREFECT_API_URL", proxy.url)
        monkeypatch.setenv("PREFECT_API_AUTH_STRING", password)
        with temporary_settings({PREFECT_API_URL: proxy.url, PREFECT_API_AUTH_STRING: password}):
            yield proxy
        proxy.shutdown()


@pytest.fixture
def own(proxy, cold):
    yield cold
    cold.in_process("down")


def checks(cli, code):
    return {each["name"]: each for each in cli.in_process.json("doctor", code=code)["checks"]}


def is_for_a_task(exchange):
    return exchange.line == WRITE and "task" in exchange.body["parameters"]


def test_exec_deploy_up_and_doctor_work_with_csrf_protection_and_small_pages(
    own, protected, project
):
    auth = tuple(protected.settings["PREFECT_API_AUTH_STRING"].split(":"))
    assert "CSRF" in httpx.post(f"{protected.api_url}/flows/count", json={}, auth=auth).text
    task = own.apply(noting("a", "b"), schedule="0 9 1 1 *")
    assert len(own.json("deploy")["deployments"]) == 4
    own.in_process("exec", task, "--step")
    own("up")
    own("exec", task)
    assert ran(project) == ["a", "b"]
    assert checks(own, 0).keys() >= {"prefect", "worker", "schedules"}


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (401, "refused the credentials"),
        (404, "no Prefect API"),
        (200, "no Prefect API"),
        (502, "answers 502"),
        (429, "limiting the rate"),
    ],
)
def test_a_server_that_cannot_be_used_is_explained_without_retries(proxy, status, words):
    proxy.fake = lambda _: (status, "no", {"Retry-After": 86_400})
    with pytest.raises(PrefectError, match=words):
        prefect_api.require_server(proxy.url)
    lines = [each.line for each in proxy.seen]
    assert lines and len(lines) == len(set(lines))


def test_a_server_that_goes_down_later_is_explained_without_retries(proxy, monkeypatch):
    client = get_client(sync_client=True)
    client.hello()
    proxy.shutdown()
    proxy.server_close()
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    with pytest.raises(PrefectError, match="Can't reach"):
        prefect_api.ask(proxy.url, client.hello)
    assert sum(pauses) < 2  # What the transport spends on connecting. Retries would be a minute.


@pytest.mark.extended
def test_exec_waits_for_as_long_as_a_rate_limit_asks(proxy, cli, store, project):
    Registry(store).register(proxy.url)
    closed_until, early = {}, []

    def limit(exchange):
        kind = exchange.line.rpartition("/")[2]
        if kind in ("count", "create_flow_run", "set_state"):
            if kind not in closed_until:
                closed_until[kind] = time.monotonic() + 1
                return 429, "Slow down.", {"Retry-After": 1}
            if time.monotonic() < closed_until[kind]:
                early.append(kind)
        return None

    proxy.fake = limit
    cli("exec", cli.apply(noting("a")))
    assert (ran(project), len(closed_until), early) == (["a"], 3, [])


@pytest.mark.parametrize(
    "detail", ["Your plan does not support hybrid work pools.", "The maximum number of work pools."]
)
def test_a_refused_work_pool_is_explained(proxy, store, detail):
    answers = {"GET /work_pools/ltt": (404, "", {}), "POST /work_pools/": (403, detail, {})}
    proxy.fake = lambda exchange: answers.get(exchange.line)
    with pytest.raises(PrefectError, match=f"{detail}.*Use a plan.*unset PREFECT_API_URL"):
        Registry(store).register(proxy.url)


@pytest.mark.extended
def test_with_room_for_no_deployment_up_and_deploy_give_the_remedy(proxy, own):
    proxy.fake = lambda exchange: exchange.line == WRITE and AT_THE_LIMIT
    for command in ("deploy", "up"):
        shown = own(command, code=1).err
        assert "raise the plan's limit" in shown and "Traceback" not in shown


@pytest.mark.extended
def test_advance_serves_tasks_beyond_the_plans_limit(proxy, own, make, store, project):
    proxy.fake = lambda exchange: is_for_a_task(exchange) and AT_THE_LIMIT
    scheduled = make(noting("slot"), name="scheduled", schedule="0 9 1 1 *")
    asked = make(noting("a", "b"), name="asked")
    own("up")
    wait_for(lambda: any(map(is_for_a_task, proxy.seen)))
    for _ in "ab":
        own("exec", asked.id, "--step")
    with store.write() as tx:  # Its last slot has yet to run.
        tx.get_one(Task, scheduled.id).next_slot_at -= 367 * 86_400
    wait_for(lambda: ran(project) == ["a", "b", "slot"])

    created = [each for each in proxy.seen if each.line.endswith("/create_flow_run")]
    (used,) = {json.loads(each.answer)["deployment_id"] for each in created}
    assert get_client(sync_client=True).read_deployment(used).name.startswith("advance")
    assert len(created) == 3 and len(list(filter(is_for_a_task, proxy.seen))) == 1
    found = checks(own, 0)
    assert "allows no more deployments" in found["deployments"]["detail"]
    assert f"{scheduled.id} through `advance`" in found["schedules"]["detail"]


def test_a_task_gets_its_deployment_once_the_limit_allows(proxy, make, store, clock):
    proxy.fake = lambda exchange: is_for_a_task(exchange) and AT_THE_LIMIT
    task, registry = make(noting("a"), schedule="daily"), Registry(store)
    assert len(registry.register(proxy.url)) == 3 and registry.describe_refusals()
    proxy.fake = lambda _: None
    assert len(registry.sync()) == 3
    clock.advance(301)
    assert len(registry.sync()) == 4 and row_of(task).deployment_id
    assert not registry.describe_refusals()


@pytest.mark.parametrize("status", [409, 422, 500])
@pytest.mark.extended
def test_one_refused_deployment_stops_no_other_and_is_not_asked_for_again(
    proxy, make, store, status
):
    def is_odd(exchange):
        return exchange.line == WRITE and exchange.body["name"].startswith("odd")

    proxy.fake = lambda exchange: is_odd(exchange) and (status, "Not that one.", {})
    made = [make(noting("a"), name=name, schedule="daily") for name in ("first", "odd", "last")]
    registry = Registry(store)
    registry.register(proxy.url)
    registry.sync()
    assert [bool(row_of(task).deployment_id) for task in made] == [True, False, True]
    assert len(list(filter(is_odd, proxy.seen))) == 1
    assert f"odd-{made[1].id} ({status}" in registry.describe_refusals()

    proxy.fake = lambda _: None
    make(noting("a"), name="odd", schedule="weekly")
    registry.sync()
    assert row_of(made[1]).deployment_id and not registry.describe_refusals()


@pytest.mark.extended
def test_a_change_to_one_task_reads_few_deployments_and_edits_are_still_found(
    proxy, make, manager, store
):
    made = [make(noting("a"), name=f"task{n}", schedule="0 9 1 1 *") for n in range(30)]
    registry, client = Registry(store), get_client(sync_client=True)
    names = registry.register(proxy.url)
    registry._read_all_at = float("inf")  # However slow this machine is.
    manager.pause_task(made[7].id)
    manager.delete_task(made[8].id)
    proxy.seen.clear()
    assert len(registry.sync()) == len(names) - 1
    read = [json.loads(e.answer) for e in proxy.seen if e.line == "POST /deployments/filter"]
    assert sum(map(len, read)) < 15
    assert [e.body["name"] for e in proxy.seen if e.line == WRITE] == [f"task7-{made[7].id}"]
    assert len(registry._own_deployments()) == len(names) - 1

    client.pause_deployment(row_of(made[20]).deployment_id)
    for _ in range(4):
        registry.sync()
    assert made[20].status == "paused"


@pytest.mark.extended
def test_one_count_covers_all_schedules_and_finds_the_one_that_is_switched_off(proxy, make, store):
    made = [make(noting("a"), name=f"task{n}", schedule="daily") for n in range(22)]
    registry, client, watch = Registry(store), get_client(sync_client=True), EditWatch(store)
    assert len(registry.register(proxy.url)) == len(registry._own_deployments()) == 25  # Two pages.
    ids = [row_of(task).deployment_id for task in made]
    for each in ids:  # The scheduler would take up to a minute.
        client.request("POST", f"/deployments/{each}/schedule", json={"max_runs": 1})
    proxy.seen.clear()
    assert watch.edited() == set()
    assert [e.line for e in proxy.seen if "csrf" not in e.line] == ["POST /deployments/count"]

    (schedule,) = client.read_deployment_schedules(ids[13])
    client.update_deployment_schedule(ids[13], schedule.id, active=False)
    edited = watch.edited()
    assert edited == {ids[13]}
    registry._read_all_at = float("inf")
    registry.sync(edited)
    assert made[13].status == "paused" and watch.edited() == set()
    for each in ids:
        client.delete_deployment(each)


@pytest.mark.parametrize("has_events", [True, pytest.param(False, marks=pytest.mark.extended)])
def test_a_long_goal_does_not_poll_and_still_hears_cancel(
    proxy, make, store, project, monkeypatch, has_events
):
    if has_events:  # So only an event can tell of it.
        monkeypatch.setattr(state_changes, "_COMPARE_SECONDS", 300)
    else:
        monkeypatch.setattr(state_changes, "_COMPARE_SECONDS", 1)
        proxy.refused_socket = "/events/out"
    ticking = f"{NOTE}; for n in 1 2 3 4 5; do sleep 1; done; touch quiet; {GATED}"
    task, ledger = make([{"id": "a", "run": ticking}]), Registry(store).ledger
    starter = Starter(str(project), dict(os.environ), os.getpid())

    def cancel():
        try:
            wait_for((project / "quiet").exists)
            reads = [e.line for e in proxy.seen if e.line.startswith("GET /flow_runs/")]
            (run,) = queries.due_runs(queries.ANY_TIME, "RUNNING", name={"any_": [task.name]})
            get_client(sync_client=True).set_flow_run_state(run.id, Cancelling())
            wait_for(lambda: not row_of(task).run_id)
        finally:
            (project / "go").touch()
        return reads

    with ThreadPoolExecutor() as pool:
        cancelling = pool.submit(contextvars.copy_context().run, cancel)
        assert in_process.run(ledger, starter, RunRequest(task.id)) == "cancelled"
    assert len(cancelling.result()) <= 4
