"""ProgressTracker and the reporters."""

import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from long_term_task import (
    CallbackReporter,
    FileReporter,
    LongTermTaskError,
    ProgressTracker,
    Reporter,
    TaskManager,
    WebhookReporter,
)
from long_term_task.api import reporters
from tests.support import events_named, wait_for


class Collector(Reporter):
    def __init__(self):
        self.sent = []

    def send(self, event, data):
        self.sent.append((event, data))
        return True

    def values(self, key):
        return [data[key] for _, data in self.sent if key in data]


def test_steps_send_each_milestone_and_the_end_once():
    tracker = ProgressTracker("t", seen := Collector(), total_steps=4)
    tracker.start()
    for step in (None, 3, 3, None):
        tracker.on_step_complete(step)
    tracker.stop()
    tracker.stop(success=False)
    names = [event for event, _ in seen.sent]
    assert names == ["task_started", *["progress_milestone"] * 4, "task_completed"]
    assert seen.values("current_percent") == [25, 75, 75, 100]
    assert set(seen.values("task_id")) == {"t"}


def test_time_reports_by_itself_and_never_claims_to_be_done():
    seen = Collector()
    tracker = ProgressTracker("t", seen, 0, 0.0005, mode="time", estimated_total_minutes=0.001)
    tracker.start()
    wait_for(lambda: 99 in seen.values("progress_percent"))
    tracker.stop(success=False, error="gave up")
    assert seen.values("milestone_percent") == [25, 50, 75]
    assert seen.sent[-1] == ("task_failed", {"task_id": "t", "error": "gave up"})


def test_manual_reports_what_it_is_told():
    tracker = ProgressTracker("t", seen := Collector(), milestones=[10, 90], mode="manual")
    tracker.report_manual(40, "indexing")
    with pytest.raises(LongTermTaskError, match="not a number"):
        tracker.report_manual(float("nan"))
    assert seen.values("progress_percent") == [40] and seen.values("message") == ["indexing"]
    assert seen.values("milestone_percent") == [10]


@pytest.mark.parametrize(
    "bad", [{"mode": "guess"}, {"mode": "time"}, {"report_interval_minutes": 0}]
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(LongTermTaskError):
        ProgressTracker("t", Collector(), **bad)


def test_a_broken_reporter_stops_neither_the_work_nor_later_reports():
    class Broken(Collector):
        def send(self, event, data):
            raise OSError(super().send(event, data))

    tracker = ProgressTracker("t", seen := Broken(), report_interval_minutes=0.0002)
    tracker.start()
    wait_for(lambda: len(seen.values("progress_percent")) > 1, 10)
    tracker.stop()
    assert CallbackReporter(seen.send).send("event", {}) is False
    assert CallbackReporter(lambda *_: None).send("event", {}) is True


def test_the_file_reporter_writes_events_and_completes_no_goal(make, manager, project):
    task = make(["Only"])
    tracker = ProgressTracker(task.id, reporter := FileReporter(task.task_dir), total_steps=1)
    tracker.on_step_complete()
    tracker.report_to_whiteboard("a", {"page": 3})
    tracker.stop()
    assert [each["source"] for each in events_named(task, "task_completed")] == ["tracker"]
    assert task.current_step == 0 and len(events_named(task, "whiteboard_update")) == 1
    ProgressTracker(task.id, seen := Collector()).report_to_whiteboard("b", 1)
    assert task.board()["agents"] == {"a": {"page": 3}, "b": 1} and seen.values("agent_id") == ["b"]
    manager.delete_task(task.id)
    assert reporter.send("event", {}) is False
    with pytest.raises(LongTermTaskError, match="task_dir"):
        FileReporter(project)


@pytest.mark.parametrize(
    ("args", "named", "event"),
    [
        ((), {}, "task_completed"),
        ((), {"success": False}, "task_failed"),
        ((False, "gave up"), {}, "task_failed"),
    ],
)
def test_a_tracker_that_stops_short_never_reports_completion(args, named, event):
    ProgressTracker("t", seen := Collector()).stop(*args, **named)
    assert [name for name, _ in seen.sent] == [event]


def test_a_file_reporter_reaches_its_task_in_any_work_directory():
    with closing((manager := TaskManager("elsewhere"))._workspace.store):
        task = manager.create_task("job", ["One"])
        ProgressTracker(task.id, FileReporter(task.task_dir)).report_to_whiteboard("a", {"page": 3})
        assert task.board()["agents"] == {"a": {"page": 3}}
        assert len(events_named(task, "whiteboard_update")) == 1


@pytest.fixture
def receiver(monkeypatch):
    """Answers with its `statuses` in turn, and keeps the `bodies`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    bodies, statuses = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(statuses.pop(0))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        yield SimpleNamespace(url=url, bodies=bodies, statuses=statuses)
        server.shutdown()


def test_the_webhook_reporter_waits_longer_between_each_two_tries(receiver, monkeypatch):
    asked = []
    monkeypatch.setattr(reporters, "time", SimpleNamespace(time=time.time, sleep=asked.append))
    receiver.statuses += [503] * 9
    assert not WebhookReporter(receiver.url, max_retry=9).send("task_started", {})
    assert asked == [0.5, 1, 2, 4, 8, 16, 30, 30]


def test_the_webhook_reporter_retries_with_the_same_id_and_then_gives_up(receiver):
    url, bodies = receiver.url, receiver.bodies
    receiver.statuses += [503, 200, 503]
    arrived = [WebhookReporter(url, n).send("task_started", {"task_id": "t"}) for n in (2, 1)]
    assert arrived == [True, False] and bodies[0] == bodies[1] and len(bodies) == 3
    assert bodies[0].keys() == {"id", "event", "data", "timestamp"}
