"""Claims, and the caller's reports."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from long_term_task import LongTermTaskError
from long_term_task.ledger import errors
from tests.ledger.helpers import claim, goals, ready, statuses
from tests.support import events_named


def test_parallel_workers_each_get_their_own_goal_and_lose_no_report(make):
    task = make(goals(*"abcdef"), order="free")

    def work(agent):
        taken = task.next(claim=True, agent=agent)
        return [task.done(claim=each["claim"], result=agent)["id"] for each in taken]

    with ThreadPoolExecutor(8) as pool:
        done = [goal for some in pool.map(work, "12345678") for goal in some]
    assert sorted(done) == list("abcdef")
    assert len({goal["result"] for goal in task.describe()["goals"]}) == 6
    assert len(events_named(task, "task_completed")) == 1


def test_a_claimed_goal_is_reported_only_with_its_token(make):
    task = make(goals("a", "b"))
    token = claim(task)
    assert task.next(claim=True) == []
    with pytest.raises(errors.AlreadyRunningError):
        task.done("a")
    with pytest.raises(errors.RefusedError, match="claim is for goal a"):
        task.done("b", claim=token)
    with pytest.raises(errors.LeaseLostError):
        make(["Other"], name="other").done(claim=token)
    assert [task.done(claim=token)["already_done"] for _ in range(2)] == [False, True]


def test_a_renewed_lease_holds_and_a_lapsed_one_is_fenced_out(make, clock):
    task = make(goals("a"))
    old = claim(task, lease="60s")
    clock.advance(50)
    task.next(renew=old, lease="60s")
    clock.advance(50)
    assert task.is_running
    clock.advance(11)
    assert task.check()["is_orphan"] and task.status == "orphaned"
    new = claim(task)
    with pytest.raises(errors.LeaseLostError):
        task.done(claim=old, result="late")
    with pytest.raises(errors.LeaseLostError):
        task.fail(claim=old, error="late")
    with pytest.raises(errors.LeaseLostError):
        task.next(renew=old)
    assert task.done(claim=new, result="mine")["result"] == "mine"
    assert len(events_named(task, "executor_orphaned")) == 1


def test_a_goal_abandoned_again_and_again_stops_at_the_retry_limit(make, clock):
    task = make(goals("a"))
    for _ in range(3):
        claim(task, lease="1m")
        clock.advance(61)
    assert task.next(claim=True) == []
    assert task.is_failed and task.check()["needs_attention"]
    assert len(events_named(task, "task_failed")) == task.state["retry_count"] == 3
    assert len(events_named(task, "task_failed_final")) == 1


def test_a_repeated_report_keeps_the_first_result(make):
    task = make(goals("a", "b"))
    task.done("a", result={"n": 1})
    again = task.done("a", result="other")
    assert (again["already_done"], again["result"], ready(task)) == (True, {"n": 1}, ["b"])
    with pytest.raises(errors.RefusedError, match="is done"):
        task.fail("a", error="no")


def test_success_resets_the_count_of_failures(make):
    task = make(goals("a", "b"))
    task.fail(error="offline")
    assert (task.state["retry_count"], task.state["last_error"]) == (1, "offline")
    task.done()
    assert (task.state["retry_count"], task.state["last_error"]) == (0, None)


def test_a_report_for_an_earlier_cycle_is_refused(make):
    task = make(goals("a", "b"))
    task.run()
    task.run(step=True, again=True)
    with pytest.raises(errors.RefusedError, match="in cycle 2"):
        task.done("b", cycle=1)
    with pytest.raises(errors.RefusedError, match="in cycle 2"):
        task.fail("b", error="no", cycle=1)
    assert task.done("b", cycle=2)["status"] == "done"


def test_only_approve_completes_an_approval(make, monkeypatch):
    task = make([{"id": "a"}, {"id": "ok", "approval": True}, {"id": "b"}])
    with pytest.raises(errors.RefusedError, match="not an approval"):
        task.approve("a")
    task.done()
    assert task.status == "waiting"
    with pytest.raises(errors.RefusedError, match="is an approval"):
        task.done("ok")
    with pytest.raises(errors.RefusedError, match="cycle 2"):
        task.approve("ok", cycle=2)
    monkeypatch.setenv("LTT_GOAL_ID", "a")
    with pytest.raises(errors.RefusedError, match="inside"):
        task.approve("ok")
    monkeypatch.delenv("LTT_GOAL_ID")
    assert [task.approve("ok")["already_done"] for _ in range(2)] == [False, True]
    assert [each["goal_id"] for each in events_named(task, "goal_ready")] == ["b"]


def test_a_no_is_final_at_once_and_is_announced_once(make):
    task = make([{"id": "ok", "approval": True}])
    task.fail("ok", error="Not this week")
    with pytest.raises(errors.RefusedError, match="already failed"):
        task.fail("ok", error="Not this week")
    assert task.is_failed
    assert len(events_named(task, "task_failed_final")) == 1


def test_a_failing_check_refuses_the_report_and_shows_its_output(make, project):
    task = make([{"id": "a", "check": "echo saw $((6*7)); test -e proof"}])
    with pytest.raises(errors.CheckFailedError, match="saw 42"):
        task.done()
    with pytest.raises(errors.CheckFailedError, match="saw 42"):
        task.run(step=True)
    assert ready(task) == ["a"]
    (project / "proof").touch()
    assert task.done()["status"] == "done"


def test_a_bad_report_records_nothing(make):
    task = make(goals("a"))
    names = [{key: text} for key in ("goal", "claim") for text in ("", "x\0", "\udcff", "other")]
    results = [{"result": each} for each in (object(), float("nan"), "x" * 2**20)]
    for report in names + results:
        with pytest.raises(LongTermTaskError):
            task.done(**report)
    with pytest.raises(errors.InvalidInputError):
        task.fail(error=" ")
    assert (statuses(task), task.events()) == ({"a": "todo"}, [])


def test_an_approval_behind_the_callers_report_is_asked_for_a_minute_later(make, clock):
    task = make(["Draft", {"title": "Sign off", "approval": True}])
    task.done()
    assert events_named(task, "goal_ready") == []
    clock.advance(61)
    assert [each["title"] for each in events_named(task, "goal_ready")] == ["Sign off"]
