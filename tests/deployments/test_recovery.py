"""Runs that Prefect is left with never hold a task up. No worker listens here."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from long_term_task.flows import maintenance, queries, recovery
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up
from tests.support import events_named, noting, row_of

HOUR = 3600


@pytest.fixture
def task(make, clock):
    clock.now = time.time()  # Prefect stamps its states with the real time.
    return make(noting("a"), schedule="hourly")


@pytest.fixture
def new_run(task, deployment_of, on_prefect):
    """new_run(state) makes a run of the task's deployment, and gives its id."""
    path = f"/deployments/{deployment_of(task)['id']}/create_flow_run"
    return lambda state, **body: on_prefect.post(path, json={"state": state, **body}).json()["id"]


def state_of(api, flow_run_id):
    return api.get(f"/flow_runs/{flow_run_id}").json().get("state_type")


def continuations(api, task):
    tagged = {"flow_runs": {"tags": {"all_": ["ltt-continuation"]}}}
    found = api.post("/flow_runs/filter", json=tagged).json()
    return [run["state_type"] for run in found if run["parameters"]["task"] == task.id]


def test_a_dead_workers_run_is_crashed_and_blocks_no_later_one(
    make, deployment_of, new_run, store, clock, on_prefect
):
    task = make(noting("a"))  # With no schedule, whose next run might be on its way.
    deployment_of(task)
    flow_run = new_run({"type": "RUNNING"})
    with catch_up.writing(store, task.id) as (tx, row):
        runs.request(tx, row, runs.RunRequest(task.id))
        runs.begin(tx, row, os.getpid(), flow_run, 45)
    assert not recovery.wake(store, [row_of(task)])
    clock.now = time.time()
    clock.advance(46)
    catch_up.catch_up_all(store)
    clock.advance(runs.GRACE_SECONDS + 1)
    catch_up.catch_up_all(store)
    recovery.close_ended_runs(store)
    assert state_of(on_prefect, flow_run) == "CRASHED"
    assert len(events_named(task, "executor_orphaned")) == 1
    recovery.wake(store, [row_of(task)])
    assert not recovery.wake(store, [row_of(task)])
    assert continuations(on_prefect, task) == ["SCHEDULED"]


@pytest.mark.parametrize("state", ["PENDING", "RUNNING"])
def test_a_stranded_run_gives_way_to_the_next_slot(task, new_run, store, clock, on_prefect, state):
    flow_run = new_run({"type": state})
    clock.advance(HOUR + 60)
    catch_up.catch_up_all(store)
    recovery.wake(store, [row_of(task)])
    assert state_of(on_prefect, flow_run) == "CRASHED"
    waiting = queries.due_runs(
        clock.now,
        "SCHEDULED",
        "PENDING",
        "RUNNING",
        deployment_id={"any_": [row_of(task).deployment_id]},
    )
    assert waiting and all(run.state.is_scheduled() for run in waiting)


def test_a_run_that_is_just_starting_is_left_alone(task, new_run, store, clock, on_prefect):
    flow_run = new_run({"type": "PENDING"})
    clock.now = time.time()
    with catch_up.writing(store, task.id) as (tx, row):
        runs.request(tx, row, runs.RunRequest(task.id))
    assert not recovery.wake(store, [row_of(task)])
    assert state_of(on_prefect, flow_run) == "PENDING"


def test_of_many_late_runs_one_is_kept_and_so_are_the_users_own(new_run, store, on_prefect):
    def late(hours, **body):
        due = (datetime.now(UTC) - timedelta(hours=hours)).isoformat()
        return new_run({"type": "SCHEDULED", "state_details": {"scheduled_time": due}}, **body)

    latest, *surplus, retried = [late(n, tags=["auto-scheduled"]) for n in range(1, 6)]
    asked_for = late(3)
    for state in ("RUNNING", "FAILED", "SCHEDULED"):
        change = {"state": {"type": state}, "force": True}
        on_prefect.post(f"/flow_runs/{retried}/set_state", json=change).raise_for_status()
    recovery.drop_surplus_runs(store)
    assert {state_of(on_prefect, each) for each in surplus} == {None}
    assert {state_of(on_prefect, each) for each in (latest, asked_for, retried)} == {"SCHEDULED"}


@pytest.mark.slow
def test_the_watchdog_continues_only_what_was_asked_for(make, store, registry, on_prefect):
    asked = make([{"id": "mine"}, *noting("a")], name="asked")
    stepped = make([{"id": "mine"}, *noting("a")], name="stepped")
    asked.done()
    stepped.run(step=True)
    assert maintenance.watchdog(registry.label) == [asked.id]
    assert maintenance.watchdog(registry.label) == []
    assert continuations(on_prefect, asked) == ["SCHEDULED"]
    assert "asked" in on_prefect.get(f"/artifacts/ltt-watchdog-{store.id}/latest").json()["data"]


def test_prune_deletes_only_old_completed_one_off_tasks(make, manager, clock, on_prefect):
    old, recurring, recent = (
        make(["A"], name="old"),
        make(["A"], name="recurring", schedule="0 0 1 1 *"),
        make(["A"], name="recent"),
    )
    old.done()
    recurring.done()
    clock.advance(8 * 24 * HOUR)
    recent.done()
    assert maintenance.prune() == [old.id]
    assert {task.name for task in manager.list_tasks()} == {"recurring", "recent"}
