"""The flow, run in this process against a real Prefect server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from long_term_task import LongTermTaskError
from tests.support import GATED, NOTE, events_named, noting, ran, wait_for


def writing(**output):
    return f"""{NOTE}; echo '{json.dumps(output)}' > "$LTT_OUTPUT" """


def goals_of(task):
    return {goal["id"]: goal for goal in task.describe()["goals"]}


def test_goals_see_earlier_results_and_the_last_cycles(make, run):
    task = make(noting("a", "b", a='echo "cycle $LTT_CYCLE"', b='cat "$LTT_INPUT"'))
    assert run(task) == run(task, after_cycle=1) == "completed"
    given = json.loads(goals_of(task)["b"]["result"])
    assert given["results"] == {"a": "cycle 2"} and given["previous"]["a"] == "cycle 1"


def test_a_retry_has_the_same_key_and_sees_the_last_failure(make, run, project):
    line = 'echo $LTT_IDEMPOTENCY_KEY >> ran; [ $LTT_ATTEMPT = 3 ] && cat "$LTT_INPUT"'
    task = make([{"id": "a", "title": "A", "run": line, "retry_delay": "0.1s"}])
    assert run(task) == "completed"
    assert len(ran(project)) == 3 and len(set(ran(project))) == 1
    assert "status 1" in json.loads(goals_of(task)["a"]["result"])["last_failure"]
    assert task.state["retry_count"] == 0


def test_retries_end_and_the_next_run_has_a_fresh_budget(make, run, project):
    failing = {"id": "a", "title": "A", "run": f"{NOTE}; false", "retries": 1, "retry_delay": "0s"}
    task = make([failing, *noting("b")])
    assert run(task) == "failed"
    assert ran(project) == ["a", "a"] and len(events_named(task, "task_failed_final")) == 1
    assert run(task) == "failed"
    assert ran(project) == ["a"] * 4


def test_a_long_backoff_ends_the_run_as_waiting(make, run):
    task = make([{"title": "A", "run": "false", "retry_delay": "10m"}])
    assert run(task) == task.status == "waiting"
    assert task.state["retry_count"] == 1


def test_a_quota_waits_until_the_named_time_and_spends_no_retry(make, run, project, clock):
    line = writing(retry_after="2026-01-05T02:00:00+00:00") + "; exit 75"
    task = make([{"id": "a", "title": "A", "run": f"[ -e go ] || {{ {line}; }}", "retries": 0}])
    assert run(task) == task.status == "waiting"
    assert datetime.fromisoformat(goals_of(task)["a"]["retry_at"]).timestamp() == clock.now + 7200
    (project / "go").touch()
    clock.advance(7100)
    assert run(task) == "waiting"
    clock.advance(101)
    assert run(task) == "completed"
    assert not events_named(task, "task_failed")


def test_a_short_deferral_is_waited_for_in_the_run(make, run):
    line = f"[ $LTT_ATTEMPT = 2 ] || {{ {writing(retry_after='1s')}; }}"
    assert run(make([{"title": "A", "run": line, "retries": 0}])) == "completed"


@pytest.mark.parametrize(
    "output",
    [
        {"retry_after": "soon"},
        {"retry_after": [1]},
        {"retry_after": 1e300},
        {"result": float("nan")},
        {"goals": "one"},
        {"goals": [{"title": "B", "needs": ["absent"]}]},
    ],
    ids=str,
)
def test_output_that_is_refused_fails_the_goal_and_not_the_run(make, run, output):
    task = make([{"title": "A", "run": writing(**output), "retries": 0}])
    assert run(task) == "failed"
    assert task.goals == ["A"] and task.state["last_error"]


def test_skip_rest_completes_the_cycle_early(make, run, project):
    task = make(noting("a", "b", a=writing(skip_rest=True)))
    assert run(task) == "completed"
    assert ran(project) == ["a"] and len(events_named(task, "task_completed")) == 1
    assert [goal["skipped"] for goal in task.describe()["goals"]] == [False, True]
    assert "(skipped) Goal b" in task.report()


def test_added_goals_run_in_the_same_run(make, run, project):
    added = writing(goals=noting("extra", extra="echo extra >> ran"))
    assert run(make(noting("a", "b", a=added))) == "completed"
    assert ran(project) == ["a", "extra", "b"]


def test_parallel_goals_overlap_up_to_the_limit(make, run, project):
    task = make(noting("a", "b", "c", a=GATED, b=GATED, c=GATED), order="free", parallel=2)
    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(release_when, project, lambda: len(ran(project)) >= 2, task)
        assert run(task) == "completed"
    assert watcher.result() == ["in_progress", "in_progress", "todo"]


def release_when(project, condition, task):
    """Opens the gate, and returns the goals' states just before."""
    try:
        wait_for(condition, 60)
        return [goal["status"] for goal in goals_of(task).values()]
    finally:
        (project / "go").touch()


def test_a_handler_silent_for_longer_than_the_lease_is_not_taken_for_dead(make, run, project):
    task = make(noting("a", a=GATED))

    def checked_past_the_lease():
        task.check()
        return ran(project) and time.time() - (project / "ran").stat().st_mtime > 4

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(release_when, project, checked_past_the_lease, task)
        assert run(task, {"LTT_LEASE": "3s"}) == "completed"
    assert watcher.result() == ["in_progress"]
    assert ran(project) == ["a"] and not events_named(task, "executor_orphaned")


def test_a_pause_lets_the_goal_finish_and_starts_no_other(make, manager, run, project):
    task = make(noting("a", "b", a=GATED))
    with ThreadPoolExecutor() as pool:
        pool.submit(release_when, project, lambda: ran(project) and manager.pause_task("job"), task)
        assert run(task) == "paused"
    assert ran(project) == ["a"] and task.current_step == 1


def test_a_run_stops_at_an_approval_and_at_the_callers_goal(make, run, project):
    approval = {"id": "ok", "title": "Agree", "approval": True}
    task = make([*noting("a"), approval, "Mine", *noting("b")])
    assert run(task) == "waiting" and task.current_goal == "Agree"
    task.approve("ok")
    assert run(task) == "waiting" and task.current_goal == "Mine"
    task.done()
    assert run(task) == "completed"
    assert ran(project) == ["a", "b"]


def test_a_failing_check_refuses_success_through_the_sdk(make):
    task = make([{"title": "Prove it", "check": "echo no proof; false"}])
    for report in (task.done, lambda: task.run(step=True)):
        with pytest.raises(LongTermTaskError, match=r"status 1\.\nno proof"):
            report()
    assert task.current_step == 0


def test_the_ledger_block_gives_a_tasks_results(make, store, on_prefect):
    from long_term_task.blocks import Ledger
    from long_term_task.blocks.base import saved_block

    make([{"id": "a", "title": "A"}]).done(result={"n": 1})
    saved_block(Ledger, store)
    assert Ledger.load(f"ltt-{store.id}").results("job") == {"a": {"n": 1}}
