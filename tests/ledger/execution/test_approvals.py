"""An approval shows what it is about, and a no leads to rework."""

import pytest

from long_term_task.ledger.errors import InvalidInputError, RefusedError
from tests.ledger.helpers import claim, goals, ready, statuses
from tests.support import events_named

REVIEW = {"id": "review", "approval": True, "acceptance": "Under 500 words."}


def up_to_review(make, **keys):
    task = make([*goals("research", "draft", "polish"), REVIEW | keys, *goals("send")])
    for each in ("research", "draft", "polish"):
        task.done(each, f"the {each}")
    return task


def test_it_shows_the_results_since_the_approval_before(make, cli):
    first = {"id": "first", "approval": True}
    task = make([*goals("a"), first, {"id": "b", "goals": goals("b1")}, REVIEW])
    task.done("a", "outline")
    task.approve("first", note="Keep it short.")
    assert "Keep it short." in task.context()
    task.done("b1", {"words": 480})
    assert [each["result"] for each in task.next()[0]["approving"]] == [{"words": 480}]
    shown = cli("next", "job").out
    assert "Under 500 words." in shown and '{"words": 480}' in shown


@pytest.mark.parametrize("way", ["key", "flag", "flag later", "reopen"])
def test_a_no_reopens_the_work_with_the_feedback_and_asks_again(make, way):
    task = up_to_review(make, **({"redo": "draft"} if way == "key" else {}))
    if way != "flag":
        task.fail("review", error="Too long.")
    if way == "reopen":
        task.goal_reopen("draft")
    elif way != "key":
        task.fail("review", error="Too long.", redo="draft")
    assert [key for key, status in statuses(task).items() if status != "todo"] == ["research"]
    assert [(each["id"], each["last_error"]) for each in task.next()] == [("draft", "Too long.")]
    assert task.context().startswith("Next: draft") and "Last failure: Too long." in task.context()
    assert not task.check()["needs_attention"]
    assert bool(events_named(task, "task_failed_final")) == (way in ("flag later", "reopen"))

    task.done("draft", "shorter")
    task.done("polish")
    assert task.next()[0]["approving"][-1]["result"] == "shorter"
    task.approve("review")
    assert ready(task) == ["send"]


def test_ltt_redoes_its_own_goals_and_announces_the_approval_again(make, run):
    draft = {"id": "draft", "run": 'cat "$LTT_INPUT"'}
    task = make([draft, REVIEW | {"redo": "draft"}, {"id": "send", "run": 'cat "$LTT_INPUT"'}])
    run(task)
    task.fail("review", error="Too long.")
    assert run(task, is_wake_up=True) == "waiting"
    assert '"last_failure": "Too long."' in task.next()[0]["approving"][0]["result"]
    assert [each["goal_id"] for each in events_named(task, "goal_ready")] == ["review"] * 2
    task.approve("review", note="Send at noon.")
    assert run(task, is_wake_up=True) == "completed"
    assert '"review": "Send at noon."' in task.describe()["goals"][2]["result"]


def test_only_what_depends_on_the_redone_goal_is_reopened(make):
    beside = [{"id": "other", "needs": []}, {"id": "uses", "needs": ["draft"]}]
    task = make([*goals("draft"), REVIEW | {"redo": "draft"}, *beside])
    task.done("draft")
    task.done("other")
    token = claim(task)
    task.fail("review", error="No.")
    assert statuses(task) == {"draft": "todo", "review": "todo", "other": "done", "uses": "todo"}
    with pytest.raises(RefusedError):
        task.done(claim=token)


def test_a_goal_that_the_approval_does_not_wait_for_is_refused(make):
    for keys in (REVIEW | {"redo": "send"}, REVIEW | {"redo": "x"}, {"id": "b", "redo": "a"}):
        with pytest.raises(InvalidInputError, match="redo"):
            make([*goals("a"), keys, *goals("send")])
    task = up_to_review(make)
    with pytest.raises(InvalidInputError, match="Use one of: research, draft, polish"):
        task.fail("review", error="No.", redo="send")
    assert ready(task) == ["review"]


def test_next_and_context_agree_after_reopening_what_a_failed_goal_needs(make):
    task = make([*goals("a"), {"id": "b", "retries": 0}])
    task.done("a")
    task.fail("b", error="Bad input.")
    task.goal_reopen("a")
    assert ready(task) == ["a"] and task.context().startswith("Next: a")
