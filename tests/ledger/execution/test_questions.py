"""A goal that asks waits for the answer, and holds up no other."""

import json

import pytest

from long_term_task.handlers.answer import read_answer
from long_term_task.ledger.errors import InvalidInputError, NotFoundError, RefusedError
from long_term_task.ledger.execution import questions, runs
from tests.ledger.helpers import claim, goals, ready, statuses
from tests.support import AWKWARD_TITLE, events_named, noting, ran

ASKING = """
def choose(given):
    if given["answers"]:
        return {"result": given["answers"]}
    return {"ask": {"question": "哪个？", "options": ["a", 2]}, "findings": ["There are two."]}

def quote(given):
    return {"ask": 101.5}
"""


def test_a_handler_asks_and_is_run_again_only_with_the_answer(make, run, project, store):
    (project / "steps.py").write_text(ASKING)
    asker = {"id": "a", "call": "steps:choose", "retries": 0}
    task = make([asker, *noting("b"), {"id": "c", "call": "steps:quote", "needs": []}])
    assert run(task) == "waiting"
    assert statuses(task) == {"a": "todo", "b": "todo", "c": "done"}
    assert (task.state["waiting_for"], task.state["retry_count"]) == ("question", 0)
    (asked,) = events_named(task, "question_asked")
    assert (asked["question"], asked["options"]) == ("哪个？", ["a", "2"])
    assert [each["text"] for each in task.finding_list()] == ["There are two."]
    assert task.run()["outcome"] == "waiting"
    with store.read() as tx:
        assert not runs.stalled(tx)

    task.answer(asked["question_id"], AWKWARD_TITLE)
    with store.read() as tx:
        assert [each.id for each in runs.stalled(tx)] == [task.id]
    assert run(task, is_wake_up=True) == "completed"
    a, _, c = task.describe()["goals"]
    assert (a["result"], a["run_count"]) == ([{"question": "哪个？", "answer": AWKWARD_TITLE}], 2)
    assert (c["result"], ran(project)) == ({"ask": 101.5}, ["b"])


def test_a_callers_question_holds_only_its_goal_and_stays_in_the_context(make, cli):
    task = make(goals("a", "b"), order="free")
    asked = cli.json("ask", "job", "a", "With tax?", "--option", "yes", "--claim", claim(task))
    assert (asked["id"], asked["options"], ready(task)) == ("q1", ["yes"], ["b"])
    assert "Next: b" in task.context()
    assert "ltt answer" in cli("done", "job", "a", code=1).err
    task.done()
    assert (task.status, statuses(task)["b"]) == ("waiting", "done")
    assert "for an answer: With tax?" in task.context()

    assert (
        "inside a running goal"
        in cli("answer", "job", "q1", "x", code=1, env={"LTT_GOAL_ID": "b"}).err
    )
    cli("answer", "job", "q1", "Without")
    assert ready(task) == ["a"]
    task.done()
    task.run(again=True)
    assert "With tax? → Without" in task.context()


@pytest.mark.parametrize("ending", ["answered", "dropped", "reopened", "new cycle"])
def test_an_answer_to_an_old_question_is_refused(make, clock, ending):
    task = make(goals("a", "b"), schedule="hourly", unfinished="restart")
    task.ask("a", "Which?")
    if ending == "answered":
        task.answer("q1", "This")
        task.ask("a", "And then?")
    elif ending == "new cycle":
        clock.advance(3601)
    else:
        task.goal_drop("a")
        if ending == "reopened":
            task.goal_reopen("a")
    with pytest.raises(RefusedError, match="nothing was recorded"):
        task.answer("q1", "That")
    assert "That" not in task.context()
    assert bool(ready(task)) == (ending != "answered")


def test_bad_questions_and_answers_change_nothing(make):
    task = make([*goals("a"), {"id": "ok", "approval": True, "needs": []}])
    with pytest.raises(RefusedError, match="an approval"):
        task.ask("ok", "Why?")
    task.ask("a", "Why?")
    for unknown in ("q2", "", "q" + "9" * 30, "²"):
        with pytest.raises(NotFoundError):
            task.answer(unknown, "So")
    with pytest.raises(InvalidInputError, match="empty"):
        task.answer("q1", " ")
    assert [each["answer"] for each in task.describe()["questions"]] == [None]


@pytest.mark.parametrize(
    "asked",
    [" ", 3, {"options": ["a"]}, {"question": "x", "options": "ab"}, {"question": "x", "y": 1}],
)
def test_a_malformed_question_is_refused(asked):
    with pytest.raises(InvalidInputError):
        questions.parse(asked)


@pytest.mark.parametrize("success", [{}, {"success": False}])
def test_an_agents_question_is_no_failure(success):
    assert read_answer(json.dumps(success | {"ask": "Which?"})).ask.text == "Which?"
    assert read_answer('{"success": true, "result": 1, "ask": ""}').result == 1


def test_a_bare_context_is_for_what_the_user_touched_last(make, run, cli, clock):
    waits = {"id": "ok", "approval": True}
    background = make([{"run": "true", "id": "a"}, waits], name="nightly", schedule="hourly")
    clock.advance(60)
    own = make(goals("a", "b"), name="paper")
    clock.advance(3600)
    with background._workspace.writing(background.id) as (tx, row):
        runs.begin(tx, row, 1, None, 60, is_unattended=True)
        runs.end(tx, row, "waiting")
        row.last_end = tx.now
    assert cli.json("context")["task_id"] == own.id
    clock.advance(1)
    background.done("a")
    assert cli.json("context")["task_id"] == background.id
