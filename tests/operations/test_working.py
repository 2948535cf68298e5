"""Nothing that a caller gave is dropped in silence, and no hint leads to a false record."""

import re

import pytest

from long_term_task import FileReporter
from long_term_task.ledger.db.models import Event
from long_term_task.ledger.errors import CheckFailedError, LimitError, RefusedError
from long_term_task.templates import message
from tests.ledger.helpers import claim, goals, statuses
from tests.support import events_named


def texts(task):
    return [each["text"] for each in task.finding_list()]


def test_a_second_report_stores_new_findings_and_keeps_the_first_result(make):
    task = make(goals("a"))
    assert task.done("a", "first", ["Tea is green."])["result_kept"]
    again = task.done("a", "second", ["Tea is green.", "Rust has traits."])
    assert (again["already_done"], again["result_kept"], again["result"]) == (True, False, "first")
    assert [each["text"] for each in again["findings"]] == ["Rust has traits."]
    assert texts(task) == ["Tea is green.", "Rust has traits."]
    assert "Rust has traits." in task.brief()["text"]


def test_a_true_repeat_changes_nothing_even_after_a_correction(make, clock):
    task = make(goals("a", "b"))
    task.finding_add("Tea is green.")
    task.done("a"), task.done("b")
    clock.advance(60)
    task.run(again=True)
    said = ["Tea is green.", {"text": "It is 1.", "key": "version"}]
    task.done("a", {"n": 1}, said)
    task.done("b", findings=[{"text": "It is 2.", "key": "version"}])
    before = task.finding_list(all=True), task.brief(), task.events()
    again = task.done("a", {"n": 1}, said)
    assert (again["already_done"], again["result_kept"], again["findings"]) == (True, True, [])
    assert (task.finding_list(all=True), task.brief(), task.events()) == before


def test_the_command_says_what_a_second_report_stored(cli):
    cli.apply(goals("a"))
    cli("done", "job", "a", "--result", "first")
    said = cli("done", "job", "a", "--result", "second", "--finding", "A new fact.").out
    assert "New findings stored: 1." in said and "This result was not kept" in said
    assert "stored" not in cli("done", "job", "a", "--finding", "A new fact.").out


def test_again_only_opens_the_cycle_of_a_callers_task(make):
    task = make(goals("a", "b"))
    task.done("a", findings=["Tea is green."]), task.done("b")
    for _ in range(2):
        ending = task.run(again=True)
        assert (ending["cycle"], ending["completed_goals"], ending["success"]) == (2, [], True)
    assert statuses(task) == {"a": "todo", "b": "todo"}
    assert len(events_named(task, "brief_published")) == 1


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize("trouble", ["failed", "orphaned", "slot", "subtask"])
def test_no_hint_leads_to_an_exec_that_would_report_the_callers_goals(
    make, manager, store, clock, trouble, lang
):
    task = make([{"id": "a", "retries": 0}, {"id": "b"}], schedule="hourly", lang=lang)
    if trouble == "failed":
        task.fail("a", error="No luck.")
    elif trouble == "orphaned":
        task.done("a")
        claim(task, lease="1m")
        clock.advance(120)
    elif trouble == "slot":
        clock.advance(3600)
    else:
        manager.create_subtask(task.id, {"id": "part", "retries": 0}).fail(error="No luck.")
    checked = task.check()
    with store.read() as tx:
        messages = [message.build(store, tx, tx.get(Event, e["id"]))[1] for e in task.events()]
    hints = " ".join(
        [*checked["recommendations"], task._overview.next_step, task.context(), *messages]
    )
    assert checked["needs_attention"] and re.search("ltt (context|done)", hints)
    assert "ltt exec" not in hints


def test_a_failed_check_is_the_last_failure_and_spends_nothing(make, project):
    task = make([{"id": "a", "check": "cat proof", "retries": 0}])
    token = claim(task)
    with pytest.raises(CheckFailedError):
        task.done(claim=token)
    assert re.search(r"(?s)Last failure: The check exited with status 1.*proof", task.context())
    assert "proof" in task.state["last_error"] and task.state["retry_count"] == 0
    (project / "proof").touch()
    task.done(claim=token)
    assert (task.status, task.state["last_error"]) == ("completed", None)


def test_a_correction_of_a_replaced_finding_follows_the_chain(make):
    task = make(goals("a"))
    task.finding_add("It is 1.")
    task.finding_add("It is 2.", corrects="f1")
    assert task.finding_add("It is 3.", corrects="f1")["of"] == "f2"
    assert task.finding_add("It is 3.", corrects="f1")["mark"] == "unchanged"
    assert texts(task) == ["It is 3."]
    with pytest.raises(RefusedError, match="f1 has been replaced"):
        task.finding_add("It is still 1.", confirms="f1")


def test_two_corrections_of_one_conclusion_in_one_report_both_stand(make):
    task = make(goals("a"))
    task.finding_add("Tea is blue and cold.")
    parts = ["Tea is green.", "Tea is hot."]
    task.done(findings=[{"text": text, "corrects": "f1"} for text in parts])
    assert texts(task) == parts


@pytest.mark.parametrize(
    "name", ["goal_completed", "brief_published", "goal_ready", "plan_changed"]
)
def test_a_trackers_event_is_not_taken_for_ltts_own(make, store, name):
    task = make(goals("a"))
    data = {"task_name": "Other", "task_id": "x", "source": "ltt", "kind": "approval", "leaving": 1}
    assert FileReporter(task.task_dir).send(name, data)
    (stored,) = events_named(task, name)
    assert [stored[key] for key in ("task_name", "task_id", "source")] == [
        "job",
        task.id,
        "tracker",
    ]
    with store.read() as tx:
        subject, body = message.build(store, tx, tx.get(Event, task.events()[-1]["id"]))
    assert subject == f"{task.id}: {name}" and "ltt approve" not in body


def test_json_too_deep_to_read_back_is_refused(make):
    task, deep = make(goals("a")), []
    for _ in range(600):
        deep = [deep]
    for store_it in (lambda: task.done(result=deep), lambda: task.board("me", deep)):
        with pytest.raises(LimitError, match="500 levels"):
            store_it()
    assert task.status == "idle"


def test_a_second_report_may_restore_what_another_goal_found(make):
    task = make(goals("a", "b"))
    five, seven = ({"text": f"It costs {price}.", "key": "price"} for price in (5, 7))
    task.done("a", findings=[five]), task.done("b", findings=[seven])
    assert task.done("b", findings=[five])["findings"][0]["mark"] == "corrected"
    assert texts(task) == ["It costs 5."]
