"""The queue's operations, on both databases."""

import json
from datetime import datetime

import pytest

from long_term_task import LongTermTaskError
from long_term_task.ledger import limits
from long_term_task.operations import running
from long_term_task.operations.resuming import Queue
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import Starter
from tests.ledger.resume.helpers import add, titles
from tests.support import AWKWARD_TITLE

HOUR, DAY = 3600, 86_400


def test_an_item_comes_back_intact_and_once(queue, clock):
    fields = {"title": AWKWARD_TITLE, "context": "a\n'b'", "acceptance": "c", "source": "d"}
    added = queue.add(**fields, session="e")
    assert (added["status"], added["dropped"]) == ("added", [])
    popped = queue.pop()
    times = {"created_at": clock.now, "updated_at": clock.now, "id": added["item"]["id"]}
    assert popped["status"] == "popped"
    assert popped["item"].items() >= (fields | times | {"session": "e"}).items()
    clock.advance(DAY)
    assert queue.pop() == {"status": "empty"}


def test_a_near_identical_item_keeps_its_place_and_takes_the_newer_text(queue, clock):
    first = queue.add("Export", "Export the orders table to CSV, then upload it", "In the bucket")
    clock.advance(5)
    add(queue, "Other")
    again = queue.add("export", newer := "please export  orders table to CSV; then upload it.")
    assert (again["status"], again["item"]["id"]) == ("updated", first["item"]["id"])
    assert (again["item"]["context"], again["item"]["acceptance"]) == (newer, "In the bucket")
    assert again["item"]["updated_at"] == again["item"]["created_at"] + 5
    assert titles(queue) == ["export", "Other"]


def test_similar_is_not_the_same(queue):
    contexts = [
        "export page 2",
        "export page 3",
        "do not export page 3",
        "导出第二页",
        "导出第三页",
    ]
    assert {queue.add("Export", each)["status"] for each in contexts} == {"added"}
    assert queue.add("Another title", contexts[0])["status"] == "added"


def test_the_highest_priority_comes_first_and_then_the_oldest(queue, clock):
    a, _, _, d = add(queue, *"ABCD")
    queue.priority(d, 1)
    queue.priority(a, -1)
    assert titles(queue) == [queue.pop()["item"]["title"] for _ in range(4)] == [*"DBCA"]


def test_what_was_removed_is_still_listed_and_returns_to_its_place(queue):
    ids = add(queue, *"ABC")
    queue.pop()
    queue.cancel(ids[1])
    assert queue.clear() == {"status": "cleared"}
    assert queue.list() == {"status": "ok", "count": 0, "items": []}
    states = [item["state"] for item in queue.list(all=True)["items"]]
    assert states == ["popped", "cancelled", "cleared"]
    with pytest.raises(LongTermTaskError, match="restore"):
        queue.priority(ids[0], 1)
    for each in reversed(ids):
        queue.restore(each)
    assert titles(queue) == [*"ABC"]


@pytest.mark.parametrize("until", ["24h", "tomorrow", "2026-01-06T08:00:00+08:00"])
def test_a_deferred_item_waits_for_its_time(queue, clock, until):
    queue.defer(add(queue, "A")[0], until)
    clock.advance(DAY - 1)
    assert queue.pop() == {"status": "empty"} and titles(queue) == ["A"]
    clock.advance(1)
    assert queue.pop()["item"]["title"] == "A"


@pytest.mark.parametrize(
    ("zone", "now", "until", "expected"),
    [
        ("Europe/Berlin", "03-29T00:30+01:00", "tomorrow", "03-29T22:00"),
        ("Europe/Berlin", "10-25T00:30+02:00", "tomorrow", "10-25T23:00"),
        ("America/Santiago", "09-05T12:00-04:00", "tomorrow", "09-06T04:00"),
        ("Asia/Shanghai", "01-06T07:00+08:00", "明天", "01-06T16:00"),
        ("Asia/Shanghai", "01-06T07:00+08:00", "2026-01-07T09:00", "01-07T01:00"),
    ],
    ids=["short day", "long day", "no midnight", "another date than UTC", "no offset"],
)
def test_a_local_time_is_the_callers(store, clock, zone, now, until, expected):
    # As in the service, whose zone is UTC.
    queue = Queue(Workspace(store, Starter("/", {"TZ": zone}, 1)))
    clock.now = datetime.fromisoformat(f"2026-{now}").timestamp()
    item = queue.defer(add(queue, "A")[0], until)["item"]
    assert item["deferred_until"] == f"2026-{expected}:00+00:00"


def test_status_and_the_watchdog_ask_about_items_older_than_seven_days(queue, manager, clock):
    (old,) = add(queue, "Old", source="chat", session="s")
    clock.advance(7 * DAY)
    add(queue, "New")
    assert queue.status() == {
        "status": "ok",
        "count": 2,
        "by_source": {"chat": 1, "unknown": 1},
        "by_session": {"s": 1, "unknown": 1},
        "stale": [],
    }
    clock.advance(1)
    assert [item["id"] for item in queue.status()["stale"]] == [old]

    def receipt():
        return running.watchdog_text(manager._workspace, running.watchdog(manager._workspace))

    text = receipt()
    assert "2 waiting" in text and "- New" in text and text.count("still wanted?") == 1
    assert f"ltt queue cancel {old}" in text
    add(queue, *map(str, range(21)))
    clock.advance(8 * DAY)
    assert "3 more have waited" in receipt()


def test_an_item_comes_back_when_the_process_that_took_it_falls_silent(queue, clock):
    add(queue, "A")
    assert queue.pop("dies")["item"]["state"] == "active"
    clock.advance(HOUR - 1)
    assert queue.pop("other") == {"status": "empty"}
    clock.advance(1)
    assert titles(queue) == ["A"]
    assert queue.pop("other")["item"]["session"] == "other"


def test_a_session_that_keeps_popping_gets_each_item_once_and_loses_none(queue):
    add(queue, *"ABC")
    assert [queue.pop("s").get("item", {}).get("title") for _ in range(4)] == [*"ABC", None]
    assert [queue.done("s")["finished"]["title"] for _ in range(3)] == [*"CAB"]


def test_start_parks_other_work_and_done_hands_it_back(queue):
    a = queue.start("s", "A", "step 1", "criteria")["item"]["id"]
    queue.start("s", "B", "b")
    again = queue.start("s", "a", "step 2")["item"]
    assert (again["id"], again["context"], again["acceptance"]) == (a, "step 2", "criteria")
    add(queue, "Nobody's")
    done = queue.done("s")
    assert (done["status"], done["item"]["title"], done["finished"]["id"]) == ("popped", "B", a)
    assert queue.done("s")["status"] == "empty" and titles(queue) == ["Nobody's"]


def test_done_with_an_id_finishes_only_that_item_however_often(queue):
    a, b, c = (queue.start("s", name, "step")["item"]["id"] for name in "ABC")
    for item_id, following in [(a, c), (a, c), (c, b), (c, b)]:
        answer = queue.done("s", item_id)
        assert (answer["finished"]["id"], answer["item"]["id"]) == (item_id, following)
    with pytest.raises(LongTermTaskError, match="live session 's'"):
        queue.done("other", b)
    queue.cancel(b)
    with pytest.raises(LongTermTaskError, match="is cancelled"):
        queue.done("s", b)


def test_parked_work_is_kept_for_its_session_while_that_is_live(queue, clock):
    a = queue.start("s", "A", "step 1")["item"]["id"]
    queue.start("s", "B", "b")
    assert queue.add("A", "Step 1", session="other")["item"]["session"] == "s"
    assert queue.pop() == queue.pop("other") == {"status": "empty"}
    assert queue.start("other", "A", "mine")["item"]["id"] != a
    clock.advance(HOUR)
    assert queue.pop()["item"]["id"] == a


def test_a_report_on_the_linked_task_unparks_its_work_and_the_last_one_finishes_it(queue, make):
    task = make(["one", "two"])
    assert queue.start("s", "A", "a", task=task.name)["item"]["task_id"] == task.id
    queue.start("s", "B", "b")
    task.done("one")
    assert titles(queue) == ["B"]
    task.done("two")
    assert queue.list(all=True)["items"][0]["state"] == "done"


def test_bad_input_is_refused_and_changes_nothing(queue):
    (a,) = add(queue, "A")
    before = queue.list(all=True)
    for message, operation, *arguments in [
        ("title is empty", queue.add, " ", "c"),
        ("context is empty", queue.add, "t", " "),
        ("NUL", queue.add, "t", "a\0"),
        ("1,000 characters", queue.add, "t" * 1001, "c"),
        ("64 KiB", queue.add, "t", "文" * 21_846),
        ("no-such", queue.add, "t", "c", "", "", "", "no-such"),
        ("needs a context", queue.start, "s", "New"),
        ("session is empty", queue.start, "", "t", "c"),
        ("no item", queue.cancel, "%"),
        ("not a time", queue.defer, a, "soon"),
        ("100 years", queue.defer, a, "9999-12-31T23:59:59-10:00"),
        ("whole number", queue.priority, a, 10**30),
    ]:
        with pytest.raises(LongTermTaskError, match=message):
            operation(*arguments)
    assert queue.list(all=True) == before
    assert queue.add("t" * 1000, "c" * 65_536)["status"] == "added"


def test_a_full_queue_refuses_new_items_but_still_parks(queue, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_ITEMS", 2)
    queue.start("s", "Active", "a")
    add(queue, "A", "B")
    with pytest.raises(LongTermTaskError, match="limit of 2 items"):
        add(queue, "C")
    assert queue.add("A", "next step of A")["status"] == "updated"
    queue.start("s", "A")
    assert titles(queue) == ["Active", "B"]


def test_recover_queues_a_logs_work_and_skips_a_missing_log(queue, project):
    log = project / "chat.log"
    missing = {"status": "skipped_missing_log", "reason": "ENOENT", "path": str(log)}
    assert queue.recover("chat.log", "Export") == missing
    log.write_text("Pages 1 and 2 are exported.\nNext is page 3.\n")
    assert "page 3" in queue.recover(log, "Export")["item"]["context"]
    assert queue.recover(log, "Export")["status"] == "updated"


def test_the_block_has_the_same_queue(queue, store):
    from long_term_task.blocks import ResumeQueue

    block = ResumeQueue(work_dir=str(store.work_dir), database_url=store.url)
    add(block, "A", "B")
    assert queue.pop()["item"]["title"] == "A" and titles(block) == ["B"]
    block._workspace.store.close()


def test_the_commands_print_json_to_a_pipe_and_text_to_a_terminal(queue):
    import io

    from long_term_task.cli.invocation import Invocation
    from long_term_task.cli.main import run
    from long_term_task.starter import Starter

    def ltt(*words, code=0, terminal=False):
        out = io.StringIO()
        out.isatty = lambda: terminal
        call = Invocation(Starter.this_process(), io.StringIO(), out, io.StringIO())
        assert run(["queue", *words], call) == code
        if "workspace" in vars(call):
            call.workspace.store.close()
        return out.getvalue() if terminal else json.loads(out.getvalue())

    a = ltt("add", "--title", "A\x1b[2J", "--context", "a", "--source", "chat")["item"]["id"]
    assert ltt("priority", a, "-3")["item"]["priority"] == -3
    assert ltt("defer", a, "--until", "2h")["status"] == "deferred"
    assert "A\\u001b[2J  (priority -3, deferred until" in ltt("list", terminal=True)
    assert "By source: chat 1" in ltt("status", terminal=True)
    assert ltt("cancel", a)["status"] == "cancelled" and ltt("list", "--all")["count"] == 1
    assert ltt("restore", a)["status"] == "restored"
    assert ltt("pop", "--session", "s")["item"]["id"] == a
    assert ltt("start", "--session", "s", "--title", "B", "--context", "b")["status"] == "started"
    assert "Finished: B" in ltt("done", "--session", "s", terminal=True)
    assert ltt("recover", "--log", "none", "--title", "C")["reason"] == "ENOENT"
    assert ltt("clear") == {"status": "cleared"}
    assert ltt("cancel", "none", code=1)["code"] == "not_found"
    assert ltt("add", code=2)["code"] == "usage"
