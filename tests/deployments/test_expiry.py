"""Old runs leave Prefect, except those that someone may still need."""

import os
import time
import uuid

from long_term_task.flows import expiry
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up
from tests.support import noting

DAY = 86_400


def test_only_ltts_runs_that_ended_a_month_ago_expire(make, store, clock, on_prefect):
    ours, theirs = (
        on_prefect.post("/flows/", json={"name": name}).json()["id"]
        for name in ("long-term-task", uuid.uuid4().hex)
    )

    def new_run(kind, flow=ours, due="2001-01-01", **parameters):
        due = {"type": "SCHEDULED", "state_details": {"scheduled_time": f"{due}T00:00:00Z"}}
        body = {"flow_id": flow, "parameters": parameters, "state": due}
        made = on_prefect.post("/flow_runs/", json=body).json()["id"]
        for state in ("RUNNING", kind):
            body = {"state": {"type": state}, "force": True}
            on_prefect.post(f"/flow_runs/{made}/set_state", json=body).raise_for_status()
        artifact = {"key": f"of-{made}", "type": "markdown", "data": "…", "flow_run_id": made}
        on_prefect.post("/artifacts/", json=artifact).raise_for_status()
        return made

    def left():
        while expiry.delete_old_runs(store):
            pass
        kept, with_artifacts = (
            {name for name, run in made.items() if on_prefect.get(path.format(run)).is_success}
            for path in ("/flow_runs/{}", "/artifacts/of-{}/latest")
        )
        assert kept == with_artifacts
        return kept

    made = {
        "old": new_run("COMPLETED"),
        "failed before": new_run("FAILED"),
        "failed last": new_run("FAILED"),
        "form": new_run("PAUSED"),
        "cancelled slot": new_run("CANCELLED", due="2100-01-01"),
        "the user's": new_run("COMPLETED", flow=theirs),
        "another ledger's": new_run("FAILED", ledger="ltt-another"),
    }
    task = make(noting("a"))
    for name in ("failed before", "failed last"):
        with catch_up.writing(store, task.id) as (tx, row):
            runs.request(tx, row, runs.RunRequest(task.id))
            runs.begin(tx, row, os.getpid(), made[name], 45)
            runs.end(tx, row, "failed")
    clock.now = time.time() + 29 * DAY
    assert left() == set(made)
    clock.advance(2 * DAY)
    assert set(made) - left() == {"old", "failed before"}
    for run in made.values():  # Other tests list the shared server's runs.
        on_prefect.delete(f"/flow_runs/{run}")
