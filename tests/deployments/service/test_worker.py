"""The service's worker: crowds, places for agents, and what the user does in Prefect."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.deployments.service.helpers import Api, reach
from tests.support import GATED, NOTE, noting, ran, wait_for

pytestmark = pytest.mark.slow


def state_of(api, run):
    return api.call(f"/flow_runs/{run}")["state"]


def test_a_triggered_run_is_executed_in_the_service_and_the_pool_shows_its_worker(
    warm, api, project
):
    task = warm.apply(noting("a", a="echo $PPID > parent; echo Hello"))
    run = api.trigger(task=task)
    assert api.ending(run)["type"] == "COMPLETED"
    assert int((project / "parent").read_text()) == warm.service["pid"]
    of_run = {"flow_run_id": {"any_": [run]}}
    wait_for(lambda: "Hello" in str(api.call("/logs/filter", {"logs": of_run})), pause=0.5)
    wait_for(lambda: api.call("/artifacts/filter", {"artifacts": of_run}), pause=0.5)
    assert "ONLINE" in {each["status"] for each in api.call("/work_pools/ltt/workers/filter", {})}
    assert api.call("/work_pools/ltt")["status"] == "READY"


def test_triggers_of_one_task_wait_their_turn(warm, api, project):
    task = warm.apply(noting("a", "b", "c", a=GATED))
    runs = [api.trigger(task=task, step=True) for _ in range(3)]
    wait_for(lambda: ran(project))
    other = warm.apply(noting("other"), "other")
    assert api.ending(api.trigger(task=other))["type"] == "COMPLETED"
    assert [state_of(api, run)["type"] for run in runs] == ["RUNNING", "SCHEDULED", "SCHEDULED"]
    (project / "go").touch()
    endings = [api.ending(run) for run in runs]
    assert [each["message"][:3] for each in endings] == ["1/3", "2/3", "3/3"]


def test_each_run_of_a_crowd_gets_its_report(warm, api):
    tasks = [warm.apply(noting("a"), f"one of {n}") for n in range(8)]
    runs = [api.trigger(task=task) for task in tasks]
    reports = {"flow_run_id": {"any_": runs}, "key": {"like_": "ltt-report-"}}
    wait_for(lambda: api.call("/artifacts/count", {"artifacts": reports}) == 8, pause=0.5)


def test_a_run_with_job_variables_gets_them_in_a_process_of_its_own(warm, api, project):
    task = warm.apply(noting("a", a='echo "$GREETING $PPID" > seen'))
    deployment = api.call("/deployments/name/long-term-task/advance")["id"]
    body = {"parameters": {"task": task}, "job_variables": {"env": {"GREETING": "hello"}}}
    run = api.call(f"/deployments/{deployment}/create_flow_run", body)["id"]
    assert api.ending(run)["type"] == "COMPLETED"
    greeting, parent = (project / "seen").read_text().split()
    assert greeting == "hello" and int(parent) != warm.service["pid"]


@pytest.mark.extended
def test_four_unattended_agents_run_at_once_and_the_rest_wait_in_order(warm, api, project):
    line = (
        'echo $LTT_GOAL_ID >> ran; until [ -e "go-$LTT_GOAL_ID" ]; do sleep 0.05; done; echo Done'
    )

    def agent_task(name):
        goal = {"id": name, "agent": ["sh", "-c", line], "retries": 0}
        return warm.apply(["Mine", goal], name)

    tasks = {name: agent_task(name) for name in "abcdefg"}
    for name in "abcd":
        warm.in_process("done", tasks[name])
    wait_for(lambda: len(ran(project)) == 4)
    # One waits inside its run, and the other before it gets one.
    api.trigger(task=tasks["e"], goal="Mine")
    wait_for(lambda: warm.status(tasks["e"])["state"]["waiting_for"] == "place")
    warm.in_process("done", tasks["f"])
    wait_for(lambda: warm.status(tasks["f"])["state"]["waiting_for"] == "place")
    assert "waits for a place" in warm("status", tasks["f"]).out
    assert warm.json("check", tasks["f"])["status"] == "waiting"

    (project / "go-g").touch()
    warm("exec", tasks["g"], "--step")
    warm("exec", tasks["g"])  # Someone is waiting on this one, so it needs no place.
    for finished, expected in (("a", "ge"), ("b", "gef")):
        (project / f"go-{finished}").touch()
        wait_for(lambda expected=expected: len(ran(project)) >= 4 + len(expected))
        assert ran(project)[4:] == list(expected)
    for name, task in tasks.items():
        (project / f"go-{name}").touch()
        reach(warm, task, status="completed")
        assert warm.events(task, "task_failed") == warm.events(task, "goal_restarted") == []


def test_a_cancelled_continuation_stays_cancelled(warm, api, project):
    task = warm.apply(["Mine", *noting("a")])
    api.call("/work_pools/ltt", {"is_paused": True}, "PATCH")
    try:
        warm("done", task)
        (run,) = wait_for(lambda: api.runs(task, "SCHEDULED"), pause=0.3)
        api.call(f"/flow_runs/{run['id']}/set_state", {"state": {"type": "CANCELLING"}})
        (cancel,) = wait_for(lambda: warm.events(task, "run_cancelled"), pause=0.3)
    finally:
        api.call("/work_pools/ltt", {"is_paused": False}, "PATCH")
    assert cancel["flow_run_id"] == run["id"] and warm.json("watchdog")["continued"] == []
    assert not api.runs(task, "SCHEDULED") and not ran(project)
    warm("goal", "add", task, "More")
    warm("done", task, "a")  # A new request is not undone by the old cancel.
    warm("goal", "reopen", task, "a")
    wait_for(lambda: ran(project))
    assert len(warm.events(task, "run_cancelled")) == 1


@pytest.mark.parametrize("resumed", ["early", "late", "by ltt"])
def test_pausing_a_run_pauses_the_task_and_resume_continues_it(warm, api, project, resumed):
    task = warm.apply(noting("a", "b", a=GATED))
    run = api.trigger(task=task)
    wait_for(lambda: ran(project))
    details = {"pause_timeout": "2100-01-01T00:00:00Z", "pause_reschedule": True}
    pause = {"type": "PAUSED", "name": "Suspended", "state_details": details}  # As the UI sends it.
    api.call(f"/flow_runs/{run}/set_state", {"state": pause})
    reach(warm, task, status="paused")
    wait_for(lambda: state_of(api, run)["state_details"]["pause_timeout"] is None, pause=0.2)
    if resumed == "early":
        api.call(f"/flow_runs/{run}/resume", {})
        reach(warm, task, status="running")
    (project / "go").touch()
    if resumed != "early":
        wait_for(lambda: "1/2 goals" in str(state_of(api, run)["message"]), pause=0.2)
        assert ran(project) == ["a"] and warm.status(task)["current_step"] == 1
        warm("resume", task) if resumed == "by ltt" else api.call(f"/flow_runs/{run}/resume", {})
    reach(warm, task, status="completed")
    assert api.ending(run)["type"] == "COMPLETED" and ran(project) == ["a", "b"]


@pytest.mark.parametrize("resumed", ["in Prefect", "by ltt"])
@pytest.mark.extended
def test_a_pause_during_the_last_goal_leaves_a_run_to_resume(warm, api, project, resumed):
    task = warm.apply(noting("a", a=GATED))
    run = api.trigger(task=task)
    wait_for(lambda: ran(project))
    pause = {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}}
    api.call(f"/flow_runs/{run}/set_state", {"state": pause})
    reach(warm, task, status="paused")
    (project / "go").touch()
    wait_for(lambda: "1/1 goals" in str(state_of(api, run)["message"]), pause=0.2)
    assert state_of(api, run)["name"] == "Suspended"
    warm("resume", task) if resumed == "by ltt" else api.call(f"/flow_runs/{run}/resume", {})
    assert api.ending(run)["type"] == "COMPLETED"
    assert reach(warm, task, status="completed")["cycle"] == 1 and ran(project) == ["a"]


@pytest.mark.parametrize("goal", ["has ended", pytest.param("runs on", marks=pytest.mark.extended)])
def test_a_pause_ends_at_its_time_out_as_the_dialog_says(warm, api, project, goal):
    task = warm.apply(noting("a", "b", a=GATED))
    run = api.trigger(task=task)
    wait_for(lambda: ran(project))
    until = (datetime.now(UTC) + timedelta(seconds=8)).isoformat()
    details = {"pause_timeout": until, "pause_reschedule": True}
    pause = {"type": "PAUSED", "name": "Suspended", "state_details": details}
    api.call(f"/flow_runs/{run}/set_state", {"state": pause, "force": True})
    wait_for(lambda: warm.events(task, "task_paused"), pause=0.3)
    if goal == "runs on":
        wait_for(lambda: state_of(api, run)["type"] == "RUNNING", pause=0.3)
    (project / "go").touch()
    reach(warm, task, status="completed")
    assert api.ending(run)["type"] == "COMPLETED" and ran(project) == ["a", "b"]
    assert len(warm.events(task, "task_resumed")) == 1
    wait_for(lambda: f"It resumes at {until[:13]}" in api.log(run), pause=0.5)


def test_retry_runs_only_a_batchs_failures_and_never_another_cycle(warm, api, project):
    line = 'echo $LTT_ITEM >> ran; [ $LTT_ITEM = a ] || [ -e "mended-$LTT_ITEM" ]'
    batch = {"id": "each", "for_each": ["a", "b", "c"], "run": line, "retries": 0}
    task = warm.apply([batch], on_failure="continue")
    run = api.trigger(task=task)
    assert "1 done, 2 failed" in api.ending(run)["message"]
    (project / "mended-b").touch()
    assert "2 done, 1 failed" in api.retry(run)["message"]
    (project / "mended-c").touch()
    assert "failed" not in api.ending(api.trigger(task=task, failed=True))["message"]
    assert api.retry(run)["type"] == "COMPLETED"
    assert ran(project) == list("abcbcc") and warm.status(task)["cycle"] == 1
    wait_for(lambda: "Nothing to do: cycle 1 is complete" in api.log(run), pause=0.5)
    assert "2 failed, such as" in api.log(run)

    api.ending(api.trigger(task=task, step=True))
    refused = api.retry(run)
    assert refused["type"] == "FAILED" and "an earlier cycle" in refused["message"]
    assert ran(project) == list("abcbcca")


def test_retry_continues_a_run_whose_deployment_was_deleted(warm, api, project):
    task = warm.apply([{"id": "a", "run": "test -e mended", "retries": 0}])
    name = wait_for(lambda: warm.status(task)["deployment"], pause=0.3)
    run = api.trigger(name)
    assert api.ending(run)["type"] == "FAILED"
    api.call(f"/deployments/{api.call(f'/deployments/name/{name}')['id']}", method="DELETE")
    (project / "mended").touch()
    assert api.retry(run)["type"] == "COMPLETED"
    (undone,) = wait_for(lambda: warm.events(task, "edit_undone"), pause=0.3)
    assert undone["what"] == "deletion" and api.call(f"/deployments/name/{name}")


def test_the_service_notices_a_schedule_that_is_switched_off(warm, api):
    task = warm.apply(noting("a"), schedule="0 9 1 1 *")
    name = wait_for(lambda: warm.status(task)["deployment"], pause=0.3)
    found = api.call(f"/deployments/name/{name}")
    path = f"/deployments/{found['id']}/schedules/{found['schedules'][0]['id']}"
    api.call(path, {"active": False}, "PATCH")
    reach(warm, task, status="paused")


def test_a_restart_is_an_event_with_its_cause(warm, api, project):
    once = (
        f"{NOTE}; [ -e failed ] || {{ touch failed; exit 1; }}; {sys.executable} -c pass; {GATED}"
    )
    task = warm.apply([{"id": "a", "run": once, "retry_delay": "0s"}])
    run = api.trigger(task=task)
    wait_for(lambda: len(ran(project)) == 3)
    api.call(f"/flow_runs/{run}/set_state", {"state": {"type": "CANCELLING"}})
    api.ending(run)
    (project / "go").touch()
    warm("exec", task)
    assert [each["reason"] for each in warm.events(task, "goal_restarted")] == [
        "failed",
        "cancelled",
    ]
    assert [each["flow_run_id"] for each in warm.events(task, "run_cancelled")] == [run]


@pytest.mark.extended
def test_no_run_is_hidden_by_a_page_of_waiting_ones_or_stopped_by_a_deleted_pool(own, project):
    own("up")
    api = Api(own)
    api.call("/work_pools/ltt", method="DELETE")
    wait_for(lambda: api.call("/work_pools/filter", {}), pause=0.5)
    wait_for(lambda: api.call("/deployments/name/long-term-task/advance")["work_pool_name"])
    busy, other = own.apply(noting("a", a=GATED)), own.apply(noting("other"), "other")
    api.trigger(task=busy)
    wait_for(lambda: ran(project))

    api.call("/work_pools/ltt", {"is_paused": True}, "PATCH")
    deployment = api.call("/deployments/name/long-term-task/advance")["id"]
    due = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2020-01-01T09:00:00Z"}}
    for task in [*[busy] * 201, other]:
        body = {"parameters": {"task": task}, "state": due}
        api.call(f"/deployments/{deployment}/create_flow_run", body)
    api.call("/work_pools/ltt", {"is_paused": False}, "PATCH")
    reach(own, other, status="completed")
