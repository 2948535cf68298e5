"""What Prefect shows of a task, and what its Cancel button does."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import saved_block
from long_term_task.flows import mirror
from tests.support import AWKWARD_TITLE, GATED, is_alive, noting, ran, row_of, wait_for


@pytest.fixture
def find(on_prefect):
    """find(kind, task) lists the task's flow runs, or their task runs or artifacts."""

    def find(kind, task):
        body = {"flow_runs": {"name": {"any_": [task.name]}}}
        return on_prefect.post(f"/{kind}/filter", json=body).raise_for_status().json()

    return find


@pytest.fixture
def name():
    return f"{AWKWARD_TITLE} {uuid4().hex}"


def test_a_run_shows_goals_logs_moving_progress_and_the_report(
    make, run, find, name, on_prefect, project
):
    first = {"title": AWKWARD_TITLE, "run": "echo '100%s {done}'"}
    task = make([first, *noting("b", b=GATED)], name=name)

    def artifacts():
        return {each["type"]: each["data"] for each in find("artifacts", task)}

    def release_at_half():
        try:
            wait_for(lambda: artifacts().get("progress") == 50, 60)
        finally:
            (project / "go").touch()

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(release_at_half)
        assert run(task) == "completed"
    watcher.result()
    assert artifacts()["progress"] == 100 and "Goal b" in artifacts()["markdown"]
    (flow_run,) = find("flow_runs", task)
    wait_for(lambda: {r["name"] for r in find("task_runs", task)} == {AWKWARD_TITLE, "Goal b"})
    of_run = {"logs": {"flow_run_id": {"any_": [flow_run["id"]]}}}
    wait_for(lambda: "100%s {done}" in on_prefect.post("/logs/filter", json=of_run).text)
    lines = [each["message"] for each in on_prefect.post("/logs/filter", json=of_run).json()]
    plan = lines.index(f"Plan of {name}, cycle 1:\n1. {AWKWARD_TITLE}\n2. Goal b")
    assert plan < lines.index(f"goal 1 of 2: {AWKWARD_TITLE}")


@pytest.mark.parametrize("approved", [True, False])
def test_the_report_follows_a_decision_made_after_the_run(
    make, run, store, cli, on_prefect, approved
):
    task = make([*noting("a"), {"id": "ok", "title": "Check it", "approval": True}])
    assert run(task) == "waiting"
    cli("approve", task.id, "ok") if approved else cli("fail", task.id, "ok", "--error", "Too long")
    mirror.catch_up(saved_block(Ledger, store))
    report = on_prefect.get(f"/artifacts/ltt-report-{task.id}/latest").json()
    assert ("✅ Check it" if approved else "Too long") in report["data"]
    status = "completed" if approved else "failed"
    assert report["description"] == f"Report on job: {status}, cycle 1"


def test_reports_between_runs_replace_each_other(make, run, store, on_prefect):
    task = make([*noting("a"), {"id": "b"}, {"id": "c"}])
    run(task)
    for goal in "bc":
        task.done(goal)
        mirror.catch_up(saved_block(Ledger, store))
    own = {"artifacts": {"key": {"any_": [f"ltt-progress-{task.id}"]}}, "sort": "CREATED_DESC"}
    kept = on_prefect.post("/artifacts/filter", json=own).json()
    assert [each["description"] for each in kept] == ["3/3 goals", "1/3 goals"]


def test_a_runs_progress_counts_no_failed_goal_as_done(make, run, on_prefect):
    failing = {"id": "a", "run": "exit 1", "retries": 0, "on_failure": "continue"}
    task = make([failing, *noting("b")])
    assert run(task) == "completed"
    progress = on_prefect.get(f"/artifacts/ltt-progress-{task.id}/latest").json()
    assert progress["description"] == "1/2 goals, 1 failed"


@pytest.mark.slow
def test_a_callers_goal_and_its_events_reach_prefect_once(make, store, find, name, on_prefect):
    task = make([AWKWARD_TITLE], name=name)
    task.done(result={"pages": 12})
    ledger = saved_block(Ledger, store)
    mirror.catch_up(ledger)
    mirror.catch_up(ledger)
    assert len(find("flow_runs", task)) == 1
    (goal,) = wait_for(
        lambda: [r for r in find("task_runs", task) if r["state_type"] == "COMPLETED"]
    )
    assert goal["name"] == AWKWARD_TITLE
    assert b"pages" in ledger.read_path(goal["state"]["data"]["storage_key"])

    def sent():
        about = {"filter": {"resource": {"id": [f"ltt.task.{task.id}"]}}}
        found = on_prefect.post("/events/filter", json=about).json()["events"]
        return sorted(each["event"] for each in found if each["payload"]["task_id"] == task.id)

    expected = sorted(f"ltt.{each['event']}" for each in task.events())
    assert "ltt.task_completed" in expected
    wait_for(lambda: sent() == expected)


@pytest.mark.slow
def test_a_published_brief_becomes_an_artifact(make, store, on_prefect):
    task = make(["a"])
    task.done(findings=["The plan costs $25 a month."])
    mirror.catch_up(saved_block(Ledger, store))
    artifact = on_prefect.get(f"/artifacts/ltt-brief-{task.id}/latest").raise_for_status().json()
    assert (artifact["type"], artifact["data"]) == ("markdown", task.brief()["text"])
    assert artifact["description"] == "Brief 1: job"


def test_cancel_stops_the_handler_and_its_children_and_spends_no_retry(
    make, run, find, name, on_prefect, project
):
    task = make(noting("a", "b", a="sleep 100 & echo $$ $! > ran; wait"), name=name)

    def cancel():
        (flow_run,) = wait_for(lambda: ran(project) and find("flow_runs", task))
        path = f"/flow_runs/{flow_run['id']}/set_state"
        on_prefect.post(path, json={"state": {"type": "CANCELLING"}}).raise_for_status()

    with ThreadPoolExecutor() as pool:
        pool.submit(cancel)
        assert run(task) == "cancelled"
    wait_for(lambda: not any(map(is_alive, ran(project))), 10)
    assert [each["state_type"] for each in find("flow_runs", task)] == ["CANCELLED"]
    assert (task.status, task.state["retry_count"], row_of(task).intent) == ("idle", 0, None)
