"""The inbox, and what `list`, `check` and `watchdog` say of a task that waits for a person."""

import shlex
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.lifecycle import intent
from long_term_task.ledger.views import watchdog as watchdog_view
from long_term_task.operations.inbox import inbox_text
from long_term_task.templates import waits, watchdog
from tests.ledger.execution.turns import set_back, spend
from tests.notifications.receiver import Receiver
from tests.templates.test_page import MARKUP

HOUR, DAY = 3600, 86_400
REVIEWED = [{"id": "draft"}, {"id": "_review_", "approval": True, "acceptance": "Under 300 words"}]
BY_AGENT = [{"id": "a", "agent": "claude"}]


@pytest.fixture
def awaiting(make, clock):
    def awaiting(name="post", result="Five tips", **settings):
        task = make(REVIEWED, name=name, **settings)
        task.done("draft", result=result)
        return task

    return awaiting


def needs(manager, *keys):
    return [tuple(each[key] for key in keys) for each in manager.inbox()["needs_you"]]


def follow(cli, command):
    return cli(*shlex.split(command.replace("[", "").replace("]", ""))[1:])


def text(manager, form="text"):
    return inbox_text(manager._workspace, manager.inbox(), form)


def test_decisions_stay_however_old_until_their_commands_are_run(
    manager, awaiting, make, cli, clock
):
    post = awaiting()
    clock.advance(HOUR)
    make(["Book"], name="trip").ask("Book", "Which day?", options=["Mon", "Tue"])
    clock.advance(30 * DAY)
    approval, question = manager.inbox("1h")["needs_you"]
    assert (approval["kind"], approval["since"]) == ("approval", "2026-01-05T00:00:00+00:00")
    which = f"{post.id} _review_ --cycle 1 --seen {approval['seen']}"
    assert approval["command"] == f"ltt approve {which}"
    assert (question["question_id"], question["text"]) == ("q1", "Which day?")
    assert approval["other_command"] == f"ltt fail {which} --error TEXT [--redo draft]"
    for form in ("text", "md", "html"):
        shown = text(manager, form)
        for part in ("Under 300 words", "Five tips", "Mon / Tue", "30d1h", approval["command"]):
            assert part in shown
    follow(cli, approval["other_command"])
    follow(cli, question["command"])
    assert needs(manager, "kind") == []
    post.done("draft", result="Three tips")
    follow(cli, *needs(manager, "command")[0])
    assert [each["task_name"] for each in manager.inbox()["finished"]] == ["post"]


def test_a_rejection_with_no_redo_is_a_failure_whose_command_redoes_the_work(
    manager, awaiting, cli
):
    post = awaiting()
    post.fail("_review_", error="Too long")
    assert needs(manager, "kind", "goal_id", "text") == [("failed", "_review_", "Too long")]
    follow(cli, *needs(manager, "command")[0])
    assert needs(manager, "kind") == [] and post.next()[0]["id"] == "draft"


def test_each_kind_of_trouble_is_listed_once_in_both_languages(manager, make, clock):
    def troubles(lang):
        make(["a", "b"], name="forgotten", lang=lang).done()
        make(["a"], name="lost", lang=lang).next(claim=True)
        make([{"id": "a", "run": "true"}], name="late", schedule="0 9 * * *", lang=lang)
        spend(make(BY_AGENT, name="costly", budget={"usd": 1}, lang=lang), usd=2)

    troubles("en")
    manager.queue.add("Old export", "Page 3")
    paused = make(["a", "b"], name="paused")
    paused.done()
    manager.pause_task(paused.id)
    clock.advance(8 * DAY)
    assert needs(manager, "kind", "task_name") == [
        ("budget", "costly"),
        ("orphaned", "lost"),
        ("missed_slot", "late"),
        ("stalled", "forgotten"),
        ("stale_queue_item", None),
    ]
    assert len(manager.inbox()["paused"]) == 1 and "Used $2.00" in text(manager)
    for name in ("forgotten", "lost", "late", "costly"):
        manager.delete_task(name)
    troubles("zh")
    clock.advance(8 * DAY)
    assert all(word in text(manager) for word in ("预算用尽", "错过定时", "无进展", "排队过久"))


def test_messages_that_a_receiver_refuses_are_one_entry(manager, store, make, clock, monkeypatch):
    monkeypatch.setattr("long_term_task.notifications.courier._LONGEST_WAIT_SECONDS", 0)
    with Receiver() as receiver:
        receiver.status = 500
        for name in "ab":
            make(["a"], name=name, notify=[{"webhook": receiver.url}]).done()
        store.courier.finish(120)
        clock.advance(HOUR)
        assert needs(manager, "kind", "since") == [("undelivered", "2026-01-05T00:00:00+00:00")]
        assert "Undelivered" in text(manager) and "500" in needs(manager, "error")[0][0]


def test_changes_span_the_briefs_of_the_period_without_what_they_replaced(manager, make, clock):
    task = make(["a"], name="prices")
    for price, hours in ((10, 30), (12, 5), (14, 1)):
        task.finding_add(f"It costs {price} EUR.", key="price")
        task.finding_add(f"Shop {price} has opened.", key=f"shop{price}")
        task.brief(publish=True)
        clock.advance(hours * HOUR)
    (change,) = manager.inbox()["changes"]
    assert (change["new"], change["corrected"]) == (2, 1)
    assert change["items"][0]["text"] == "It costs 14 EUR."
    assert change["command"] == f"ltt brief {task.id} --since 1"
    for since in ("2h", timedelta(hours=2), "2026-01-06T18:00+08:00", "2026-01-06T10:00Z"):
        assert manager.inbox(since)["changes"][0]["new"] == 1
    assert manager.inbox(datetime(2026, 1, 5, tzinfo=UTC))["changes"][0]["new"] == 3
    assert manager.inbox("10m")["changes"] == [] and manager.inbox("10m")["quiet"] == 1


@pytest.mark.parametrize("since", ["", "soon", "5", "-2h", "2099-01-01", "2026-13-01"])
def test_a_bad_period_is_refused_with_what_to_write(manager, clock, since):
    with pytest.raises(InvalidInputError, match="duration"):
        manager.inbox(since)


def test_a_subtasks_usage_counts_once_and_an_unknown_price_is_not_zero(manager, make, clock):
    spend(make(BY_AGENT, name="earlier"), usd=50)
    clock.advance(2 * DAY)
    parent = make(BY_AGENT)
    spend(parent, tokens=700)
    assert manager.inbox()["usage"] == {"usd": None, "tokens": 700, "runs": 1}
    assert "$" not in text(manager).partition("This month: $50.00")[0]
    spend(manager.create_subtask(parent.id, "Part"), usd=0.5, tokens=300)
    view = manager.inbox()
    assert view["usage"] == {"usd": 0.5, "tokens": 1000, "runs": 2}
    assert view["costs"] == [{"task_id": parent.id, "task_name": "job", **view["usage"]}]
    assert "price unknown for 1 of the runs" in text(manager)


def test_work_under_way_and_due_next_is_shown_under_its_top_level_task(manager, make, clock):
    limited = make(BY_AGENT, name="limited")
    with manager._workspace.writing(limited.id) as (tx, task):
        intent.request(tx, task)
    set_back(limited, "usage_limit", clock.now + 3 * HOUR)
    parent = make(["Survey"], name="survey")
    manager.create_subtask(parent.id, "North").done()
    manager.create_subtask(parent.id, "South").next(claim=True)
    make(["a"], name="daily", schedule="0 9 * * *")
    view = manager.inbox()
    assert [(each["task_name"], each["state"], each["subtasks"]) for each in view["running"]] == [
        ("survey", "running", "1/2"),
        ("limited", "usage_limit", None),
    ]
    assert [(each["task_name"], each["at"]) for each in view["upcoming"]] == [
        ("daily", "2026-01-05T09:00:00+00:00")
    ]
    assert "ltt up" in text(manager)


def test_a_failure_in_a_subtask_that_nothing_waits_for_is_left_out(manager, make, clock):
    parent = make([{"id": "a"}, {"id": "b"}])
    for name in "xy":
        manager.create_subtask(parent.id, {"title": name, "retries": 0}).fail(error="Gone")
    assert needs(manager, "kind", "more") == [("failed", 1)]
    parent.goal_drop("a")
    assert needs(manager, "kind") == []


@pytest.mark.slow
@pytest.mark.extended
def test_ten_troubled_tasks_with_200_subtasks_fit_one_screen(manager, store, make, cli, clock):
    for number in range(10):
        goals = [*REVIEWED, {"id": "split", "needs": []}]
        task = make(goals, name=f"任务 {number}", schedule="0 9 * * *")
        task.done("draft", result="很长的结果。" * 100, findings=[f"价格是 {number} 元"])
        task.brief(publish=True)
        for part in range(20):
            child = manager.create_subtask(task.id, {"id": "p", "title": f"{part}", "retries": 0})
            if part < 2:
                child.ask("p", "哪一个？" * 80)
            elif part < 4:
                child.next(claim=True)
            elif part < 6:
                child.fail(error="出错\n" * 50)
        lines = cli("inbox").out.splitlines()
        assert len(lines) <= 40 and max(map(cell_len, lines)) <= 100
    assert "需要你处理 (" in lines[2] and any("ltt inbox --format md" in each for each in lines)
    assert text(manager, "md").count("ltt answer") == 20
    assert len(cli("list").out.splitlines()) == 11 and len(cli.json("list")) == 210


def test_users_text_stays_text(manager, make, awaiting):
    awaiting(name=MARKUP, result=f"\x1b[31m{MARKUP}\n# x")
    make(["a"], name="*b").ask("a", f"c* {MARKUP}", options=[MARKUP])
    page = text(manager, "html")
    assert "<script" not in page and "<img" not in page and "\x1b" not in page + text(manager)
    parts = [
        part for each in MarkdownIt().parse(text(manager, "md")) for part in each.children or ()
    ]
    assert sum(MARKUP in part.content for part in parts) == 4
    assert {part.type for part in parts} == {"text", "code_inline", "strong_open", "strong_close"}


def test_check_list_and_watchdog_name_what_waits_for_a_person(
    manager, store, awaiting, make, cli, clock
):
    post = awaiting()
    parent = make(["Survey"], name="survey")
    child = manager.create_subtask(parent.id, "North")
    child.ask("North", "Which town?")
    clock.advance(2 * HOUR)
    make(["a"], name="fresh").done()

    assert f"ltt approve {post.id}" in cli("check", "post").out
    assert f"ltt answer {child.id} q1" in cli("check", "survey").out
    assert "All is well" not in cli("check", "post").out + cli("check", "survey").out
    assert "All is well" in cli("check", "fresh").out
    assert (post.check()["issues"], post.check()["needs_attention"]) == ([], False)

    listed = cli("list").out
    assert "2h  post · approval" in listed and child.id not in listed
    assert "2h  survey · 0/1 subtasks · question: Which town?" in listed

    with store.read() as tx:
        report = watchdog.text(store.work_dir, tx, watchdog_view.build(tx, [], waits.say), "UTC")
    headings = [line.split()[1] for line in report.splitlines() if line.startswith("## ")]
    assert (headings[0], headings[-1], len(headings)) == ("Needs", "fresh", 4)
    assert f"`ltt answer {child.id} q1 TEXT`" in report


@pytest.mark.browser
@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_page_fits_a_phone(manager, awaiting, lang):
    from playwright.sync_api import sync_playwright

    awaiting(name="x" * 90, result="y" * 500, lang=lang)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 340, "height": 800})
        page.set_content(text(manager, "html"))
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        assert page.locator("#needs_you code").first.is_visible()


def test_other_goals_do_not_reset_how_long_an_approval_has_waited(make, manager, clock):
    task = make([*REVIEWED, {"id": "other", "needs": []}])
    task.done("draft")
    since = needs(manager, "since")
    clock.advance(HOUR)
    task.done("other")
    assert needs(manager, "since") == since != []
