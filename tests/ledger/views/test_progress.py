"""Events, the ETA, and the JSON of `check` and `status`."""

from datetime import datetime

import pytest

from long_term_task.operations import working
from tests.ledger.helpers import claim, goals
from tests.support import events_named


def eta(task):
    return task.describe()["estimated_remaining_seconds"]


def test_start_milestones_and_completion_are_sent_once_a_cycle(make):
    task = make(goals(*"abcd"))
    for _ in range(5):
        task.run(step=True)
    task.run(again=True)
    task.run()
    for name in ("task_started", "task_completed"):
        assert [each["cycle"] for each in events_named(task, name)] == [1, 2]
    milestones = events_named(task, "progress_milestone")
    assert [each["milestone_percent"] for each in milestones] == [25, 50, 75, 100] * 2
    assert events_named(task, "goal_ready") == []


def test_one_step_can_pass_several_milestones(make):
    task = make(goals("a", "b"), milestones=[90, 10, 50])
    task.done()
    passed = events_named(task, "progress_milestone")
    assert [(m["milestone_percent"], m["current_percent"]) for m in passed] == [(10, 50), (50, 50)]


def test_periodic_reports_come_only_with_work_or_progress(make, clock):
    task = make(goals(*"abc"), report_every="10m")

    def reports_after(minutes):
        clock.advance(60 * minutes)
        return len(events_named(task, "progress_periodic"))

    assert reports_after(60) == 0
    task.done()
    assert [reports_after(minutes) for minutes in (9, 1, 60)] == [0, 1, 1]
    claim(task, lease="2h")
    assert [reports_after(10), reports_after(10)] == [2, 3]


def test_the_eta_comes_from_the_estimate_then_this_cycle_then_earlier_ones(make, clock):
    task = make(goals(*"abc"), estimate="1h")
    assert eta(task) == 3600
    for seconds, left in ((10, 20), (30, 20), (100, 0)):
        token = claim(task)
        clock.advance(seconds)
        task.done(claim=token)
        assert eta(task) == left
    task.run(step=True, again=True)
    assert eta(task) == 130


def test_a_day_without_progress_needs_attention_unless_paused(make, manager, clock):
    task = make(goals("a", "b"))
    task.done()
    clock.advance(24 * 3600 + 1)
    assert "no progress" in task.check()["issues"][0]
    manager.pause_task(task.id)
    assert not task.check()["needs_attention"]
    manager.resume_task(task.id)
    assert not task.check()["needs_attention"]


def test_check_and_status_have_the_documented_keys(make, clock):
    task = make(["One", "Two"], env={"TOKEN": "hunter2"})
    task.done()
    check, status = task.check(), task.describe()
    expected = {
        "task_id": task.id,
        "task_name": "job",
        "checked_at": "2026-01-05T00:00:00+00:00",
        "status": "idle",
        "issues": [],
        "recommendations": [],
        "needs_attention": False,
        "is_orphan": False,
        "retry_count": 0,
        "recent_events": task.events(),
        "progress": {"current_step": 1, "total_steps": 2, "percent": 50, "retry_count": 0},
    }
    assert {key: check[key] for key in expected} == expected
    keys = ("id", "progress_percent", "current_step", "total_steps", "current_goal", "cycle")
    assert [status[key] for key in keys] == [task.id, 50, 1, 2, "Two", 1]
    keys = ("status", "current_step", "retry_count", "last_error", "last_end", "events")
    assert [status["state"][key] for key in keys] == ["idle", 1, 0, None, clock.now, task.events()]
    assert status["config"]["report_interval_minutes"] == 30
    assert "hunter2" not in str(status)


def test_events_are_read_in_order_from_any_id(make):
    task = make(goals("a"))
    task.done()
    events = task.events()
    assert all(each["data"]["task_id"] == task.id for each in events)
    assert all(datetime.fromisoformat(each["timestamp"]).tzinfo for each in events)
    assert task.events(after=events[1]["id"]) == events[2:]
    assert task.get_recent_events(2) == events[-2:]
    assert (task.events(after=10**30), task.get_recent_events(10**30)) == ([], events)


@pytest.mark.parametrize("why", ["overdue", "failed", "paused", "orphaned", "question"])
def test_there_is_no_eta_without_a_basis(make, manager, clock, why):
    task = make(["a", {"id": "b", "title": "b", "retries": 0 if why == "failed" else 2}, "c"])
    token = claim(task)
    clock.advance(10)
    task.done(claim=token)
    token = claim(task, lease="1m")
    clock.advance(4)
    assert eta(task) == 16
    if why == "failed":
        task.fail(claim=token, error="no")
    elif why == "paused":
        manager.pause_task(task.id)
    elif why == "question":
        working.ask(task._workspace, task.id, "b", "Which?", claim=token)
    else:
        clock.advance(7 if why == "overdue" else 3600)
    assert eta(task) is None
    assert "Remaining" not in task.report()


def test_the_users_estimate_runs_out_and_a_decision_is_not_timed(make, clock):
    task = make(["a", "b", {"title": "Agree", "approval": True}], estimate="1m")
    token = claim(task)
    clock.advance(20)
    assert eta(task) == 40
    clock.advance(41)
    assert eta(task) is None
    task.done(claim=token)
    assert eta(task) is None
