"""The budget over all tasks."""

import json
import sys
from datetime import datetime

import pytest

from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.execution import runs, spending
from long_term_task.operations import inbox
from tests.handlers.replay import Replay, answering, recorded
from tests.ledger.lifecycle.test_waits import shown_by_each_view
from tests.ledger.settings import AGENT, begin, configure, finish, work
from tests.ledger.transfer import rich
from tests.support import events_named

HOUR, DAY = 3600, 86_400


def agents(make, count=3, **settings):
    return make([{"id": f"g{n}", "retries": 0} for n in range(count)], agent=AGENT, **settings)


def stalled(store):
    with store.read() as tx:
        return {task.id for task in runs.stalled(tx)}


def reason(task):
    return task.describe()["waits"][0]["reason"]


@pytest.mark.parametrize(("kind", "limit"), [("runs", 2), ("usd", 1), ("tokens", 200)])
def test_agents_wait_at_a_cap_and_go_on_when_the_day_turns(
    manager, make, store, clock, kind, limit
):
    configure(manager, budget={"day": {kind: limit}}, timezone="Asia/Shanghai")
    one, other = agents(make, 2, name="one"), agents(make, 2, name="other")
    assert [work(each, usd=0.5, tokens=100) for each in (one, other) * 2] == [1, 1, 0, 0]
    assert (one.status, reason(one), events_named(one, "task_failed")) == ("waiting", "cap", [])
    [need] = manager.inbox()["needs_you"]
    assert (need["kind"], need["task_id"]) == ("budget", None) and not manager.inbox()["quiet"]
    assert need["until"] == "2026-01-05T16:00:00+00:00"
    clock.advance(16 * HOUR - 1)
    assert not stalled(store)
    clock.advance(1)
    assert stalled(store) == {one.id, other.id} and not manager.inbox()["needs_you"]
    assert work(one) and one.is_completed


def test_every_view_shows_a_months_wait_as_the_cap(manager, make, clock):
    configure(manager, budget={"day": {"runs": 1}, "month": {"runs": 1}})
    task = agents(make)
    assert work(task) and not work(task)
    clock.advance(2 * DAY)
    found, commands = shown_by_each_view(manager._workspace, task)
    assert ([each.reason for each in found], commands) == (["cap"], {"ltt config"})


def test_raising_or_removing_a_cap_lets_goals_go_on_at_once(manager, make, store, clock):
    configure(manager, budget={"month": {"usd": 1}})
    task = agents(make)
    assert work(task, usd=2) and not work(task)
    configure(manager, budget={"month": {"usd": 2}})
    assert not stalled(store)
    configure(manager, budget={"month": {"usd": 3}})
    assert stalled(store) == {task.id} and work(task, usd=2) and not work(task)
    configure(manager)
    assert stalled(store) == {task.id}


def test_other_goals_still_run(manager, make, clock):
    configure(manager, budget={"day": {"runs": 1}})
    work(agents(make, name="first"))
    task = make([{"id": "a", "agent": AGENT}, {"id": "b", "run": "true"}], order="free")
    assert work(task)
    assert [each["status"] for each in task.describe()["goals"]] == ["todo", "done"]


def test_a_run_counts_from_its_start_and_a_subtasks_counts_too(manager, make, store, clock):
    configure(manager, budget={"day": {"runs": 1}})
    child = manager.create_subtask(make(["a"], name="top").id, {"title": "b", "agent": AGENT})
    token = begin(store, child.id)
    assert not work(agents(make))
    finish(store, child.id, token)
    assert manager.inbox()["month"]["runs"] == 1


def test_deleting_a_task_gives_nothing_back(manager, make, cli, clock):
    configure(manager, budget={"month": {"usd": 1}})
    work(task := agents(make, name="gone"), usd=1)
    cli("delete", task.id, "--hard")
    assert not work(agents(make))


def test_a_clock_set_back_reopens_no_period_and_prolongs_no_wait(manager, make, store, clock):
    configure(manager, budget={"day": {"runs": 1}})
    task = agents(make, 5)
    clock.advance(23 * HOUR)
    assert work(task)
    clock.advance(2 * HOUR)
    assert work(task)
    clock.advance(-2 * HOUR)
    assert not work(task)
    clock.advance(2 * HOUR)
    assert not work(task)
    clock.advance(400 * DAY)
    assert work(task) and not work(task)
    clock.advance(-399 * DAY)
    assert reason(task) != "cap" and work(task)


@pytest.mark.parametrize(
    ("zone", "moment", "period", "hours"),
    [
        ("Europe/Berlin", "2026-03-29T12:00Z", "day", 23),
        ("Europe/Berlin", "2026-10-31T22:59Z", "month", 31 * 24 + 1),
        ("America/Santiago", "2026-09-06T12:00Z", "day", 23),  # It has no midnight.
        ("Asia/Kathmandu", "2026-01-31T18:15Z", "month", 28 * 24),
    ],
)
def test_periods_are_the_calendars(zone, moment, period, hours):
    at = datetime.fromisoformat(moment).timestamp()
    start, end = spending.span(period, at, zone)
    assert start <= at < end and end - start == hours * HOUR


def test_the_inbox_has_the_month_and_what_has_no_price(manager, make, clock):
    configure(manager, budget={"month": {"usd": 5}})
    task = agents(make)
    work(task, tokens=500)
    text = inbox.inbox_text(manager._workspace, manager.inbox(), "text")
    assert "1 agent run, with no price, so not in the cap" in text and "No price" not in text
    work(task, usd=4.2, tokens=1000)
    clock.advance(3 * DAY)
    view = manager.inbox()
    assert view["month"] == {
        "usd": 4.2, "tokens": 1500, "runs": 2, "unpriced_runs": 1, "unpriced_tokens": 500,
    }  # fmt: skip
    for form in ("text", "md", "html"):
        text = inbox.inbox_text(manager._workspace, view, form).replace("\\", "")
        assert "This month: $4.20, 1,500 tokens, 2 agent runs" in text
        assert "⚠ $4.20 of $5.00 this month" in text
        assert "or their cap: 500 tokens, 1 agent run" in text


def test_an_export_carries_the_spending_once_and_names_the_settings(manager, make, cli, tmp_path):
    configure(manager, budget={"month": {"usd": 1}})
    work(agents(make), usd=1)
    (file := tmp_path / "export.jsonl").write_text(rich.exported(manager))
    elsewhere = {"env": {"LTT_DATABASE_URL": "", "LTT_WORK_DIR": str(tmp_path / "other")}}
    for _ in range(2):
        assert "there is no cap" in cli("import", file, **elsewhere).out
    assert cli.json("inbox", **elsewhere)["month"]["usd"] == 1


def test_a_verifier_waits_at_the_cap_and_the_work_is_kept(manager, make, run, clock, project):
    def agent(name, answer):
        script = f"open('ran', 'a').write('{name} '); print({json.dumps(answer)!r})"
        return [sys.executable, "-c", script]

    (project / "verifier").write_text(
        "#!/bin/sh\nprintf 'verifier ' >> ran\necho '{\"passed\": true}'\n"
    )
    (project / "verifier").chmod(0o755)
    configure(manager, budget={"day": {"runs": 1}})
    goal = {"id": "a", "verify": str(project / "verifier"), "retries": 0}
    task = make([goal | {"agent": agent("agent", {"success": True, "result": "kept"})}])
    assert (run(task), reason(task)) == ("waiting", "cap")
    with pytest.raises(RefusedError, match="reached their cap"):
        make([goal], name="callers").done("a")
    clock.advance(DAY)
    assert run(task, is_wake_up=True) == "completed"
    assert (project / "ran").read_text() == "agent verifier "
    assert manager.inbox()["month"]["runs"] == 2


def test_an_agent_that_gave_no_yes_waits_at_the_cap_and_spends_no_retry(
    manager, make, run, store, clock, project, tmp_path
):
    replay = Replay(make, store, project, tmp_path)
    replay.script(recorded("claude", "prose"), answering("claude", success=True))
    configure(manager, budget={"day": {"runs": 1}})
    task = make([{"id": "a", "agent": "claude", "retries": 0}], env=replay.env)
    assert (run(task), reason(task), len(replay.calls)) == ("waiting", "cap", 1)
    clock.advance(DAY)
    assert run(task, is_wake_up=True) == "completed" and "--resume" in replay.calls[1]["argv"]
