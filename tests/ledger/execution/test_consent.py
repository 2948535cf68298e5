"""A yes is for what was seen."""

import shlex

import pytest

from long_term_task.ledger.db.models import Event
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.execution import attempts, decisions
from long_term_task.ledger.specs.spec import GoalSpec
from long_term_task.templates import form, message
from tests.ledger.execution.turns import on_goal
from tests.ledger.helpers import claim, ready, statuses
from tests.support import events_named

PLAN = [{"id": "draft"}, {"id": "review", "approval": True}, {"id": "send"}]
CHAIN = [
    {"id": "draft"},
    {"id": "review", "approval": True, "needs": ["draft"]},
    {"id": "send", "needs": ["review"]},
    {"id": "archive", "needs": ["send"]},
]


@pytest.fixture
def drafted(make):
    task = make(PLAN)
    task.done("draft", "pay 10 EUR")
    return task


def need(cli):
    (found,) = cli.json("inbox")["needs_you"]
    return found


@pytest.mark.parametrize("second", ["pay 9999 EUR", "pay 10 EUR"])
def test_work_that_is_redone_after_a_yes_is_asked_about_again(drafted, second):
    drafted.approve("review")
    drafted.goal_reopen("draft")
    drafted.done("draft", second)
    (asked,) = drafted.next()
    assert (asked["id"], asked["approving"][0]["result"]) == ("review", second)
    assert [each["goal_id"] for each in events_named(drafted, "approval_outdated")] == ["review"]
    drafted.approve("review")
    assert ready(drafted) == ["send"]


def test_a_reworded_approval_is_asked_again(drafted, make):
    drafted.approve("review")
    make(PLAN, description="Nothing that was approved changes.")
    assert ready(drafted) == ["send"]
    make([PLAN[0], {**PLAN[1], "acceptance": "Any amount"}, PLAN[2]])
    assert ready(drafted) == ["review"]
    assert events_named(drafted, "goal_ready")[-1]["seen"] == drafted.next()[0]["seen"]


def test_an_item_that_is_retried_after_a_yes_is_asked_about_again(make, cli):
    batch = {"id": "each", "for_each": ["a", "b"], "retries": 0}
    task = make([batch, *PLAN[1:]], on_failure="continue")
    task.done("each.1", "fine")
    task.fail("each.2", error="No.")
    task.approve("review")
    cli("exec", task.id, "--failed")
    task.done("each.2", "pay 9999 EUR")
    assert ready(task) == ["review"]


def test_what_lies_beyond_finished_goals_waits_too_and_work_under_way_stops(make):
    task = make(CHAIN, order="free")
    task.done("draft", "pay 10 EUR")
    task.approve("review")
    task.done("send")
    claim(task)
    task.goal_reopen("draft")
    task.done("draft", "pay 9999 EUR")
    assert statuses(task) == {"draft": "done", "review": "todo", "send": "done", "archive": "todo"}
    assert ready(task) == ["review"]


def test_dropping_the_goal_after_an_approval_does_not_free_the_next(make):
    task = make(CHAIN, order="free")
    task.goal_drop("send")
    assert ready(task) == ["draft"]


def test_a_skipped_approval_is_no_yes(make):
    task = make(PLAN)
    skip = attempts.Output(skip_rest=True)
    on_goal(task, "draft", lambda *at: attempts.complete(*at[:2], attempts.begin(*at), skip))
    task.goal_reopen("send")
    assert ready(task) == ["review"]


@pytest.mark.parametrize("key", ["command", "other_command"])
def test_a_printed_command_is_refused_once_the_work_has_changed(drafted, cli, key):
    stale = shlex.split(need(cli)[key].partition(" [")[0])[1:]
    drafted.goal_reopen("draft")
    assert "done again" in cli(*stale, code=1).err
    drafted.done("draft", "pay 9999 EUR")
    refusal = cli(*stale, code=1).err
    assert "pay 9999 EUR" in refusal and need(cli)["command"] in refusal
    assert statuses(drafted)["review"] == "todo"
    cli(*need(cli)["command"].split()[1:])
    assert ready(drafted) == ["send"]


def test_every_view_prints_the_token(drafted, cli, store):
    drafted.run()
    command = need(cli)["command"]
    assert " --seen " in command
    for view in ("status", "context", "check", "next"):
        assert command in cli(view, drafted.id).out
    assert command in cli("done", drafted.id, "review", code=1).err
    with store.read() as tx:
        event = tx.get_one(Event, drafted.events()[-1]["id"])
        assert command in message.build(store, tx, event)[1]


def test_the_sdk_takes_the_token(drafted):
    with pytest.raises(RefusedError, match="has changed"):
        drafted.approve("review", seen="0123456789")
    assert drafted.approve("review", seen=drafted.next()[0]["seen"])["confirmed_by"] == "person"


@pytest.mark.parametrize("order", ["free", "sequence"])
@pytest.mark.parametrize("needs", [None, []])
def test_an_approval_waits_for_what_the_draft_added(make, order, needs):
    task = make(CHAIN, order=order)
    output = attempts.Output("half", goals=[GoalSpec("Finish the draft", "rest", needs=needs)])
    on_goal(task, "draft", lambda *at: attempts.complete(*at[:2], attempts.begin(*at), output))
    assert ready(task) == ["rest"] and not events_named(task, "goal_ready")
    task.done("rest", "the rest")
    assert [each["result"] for each in task.next()[0]["approving"]] == ["half", "the rest"]


def test_a_goal_put_behind_an_approval_is_said_to_be_uncovered(drafted, cli):
    said = cli("goal", "add", drafted.id, "Rewrite the draft", "--before", "send").out
    assert "not covered by the approval review" in said
    moved = cli.json(*said.rpartition(": ltt ")[2].split())
    assert "warning" not in moved
    assert list(statuses(drafted)) == ["draft", moved["id"], "review", "send"]


def test_an_excerpt_says_how_much_it_lacks_and_where_the_rest_is(make, cli, store):
    task = make(PLAN)
    lines = [f"Line {n} of the letter. " + "word " * 25 for n in range(60)]
    lines[30] = "Pay 9999 EUR."
    task.done("draft", text := "\n".join(lines).strip())
    task.run()
    assert need(cli)["left_out"] == len(text) - 400
    with store.read() as tx:
        chat = message.build(store, tx, tx.get_one(Event, task.events()[-1]["id"]))[1]
        (decision,) = decisions.open_decisions(tx)
        page = form.for_decision(tx, decision).description
    assert f"{len(text) - 6000:,} characters are not shown" in page
    inboxes = [cli("inbox", *each).out for each in ([], ["--format=md"], ["--format=html"])]
    for view in (*inboxes, chat, page, task.report(), task.report("html")):
        assert " characters" in view and f"ltt next {task.id}" in view
    assert text in cli("next", task.id).out


@pytest.mark.parametrize("is_added", [False, True])
def test_all_that_is_redone_hears_why_and_what_was_dropped_stays_dropped(make, is_added):
    task = make([{"id": "a"}, {"id": "b"}, {"id": "c"}, PLAN[1]])
    dropped = task.goal_add("Extra", before="c")["id"] if is_added else "b"
    while ready(task) != ["review"]:
        task.done()
    task.goal_drop(dropped)
    task.fail("review", error="Too long.", redo="a")
    goals = {each["id"]: each for each in task.describe()["goals"]}
    assert goals[dropped]["status"] == "dropped"
    assert [goals[each]["last_error"] for each in "ac"] == ["Too long."] * 2


def test_an_open_approval_is_announced_once_however_many_slots_pass(clock, make):
    task = make(PLAN, schedule="hourly")
    task.done("draft", "pay 10 EUR")
    for _ in range(4):
        clock.advance(3600)
        slots = task.describe()["slots"]
    assert len(events_named(task, "goal_ready")) == 1
    assert (slots["ran"], slots["merged"], slots["due"]) == (0, 4, None)


def test_a_paused_task_is_shown_with_what_waits(drafted, manager, cli):
    manager.pause_task(drafted.id)
    inbox = cli.json("inbox")
    assert (need(cli)["kind"], need(cli)["paused"], inbox["quiet"]) == ("approval", True, 0)
    assert [each["task_id"] for each in inbox["paused"]] == [drafted.id]
    assert f"ltt resume {drafted.id}" in cli("inbox").out
    assert "pay 10 EUR" in cli("next", drafted.id).out
