"""Results that reach their reader, keys in batches, and a plan that lasts."""

import json
from datetime import UTC

import pytest
from sqlalchemy import select, update

from long_term_task.handlers import verdict
from long_term_task.ledger.db.models import Delivery, Event, Finding
from long_term_task.ledger.errors import InvalidInputError, NotFoundError
from long_term_task.ledger.execution import attempts, endings, results
from long_term_task.ledger.lifecycle import cycles
from long_term_task.templates import message
from tests.ledger.execution.turns import on_goal, prompt_of
from tests.support import events_named


def answer(task, goal_id, result="ok", **keys):
    output = verdict.parse_output({"result": result, **keys}, None)
    on_goal(
        task, goal_id, lambda tx, t, g: endings.record(tx, t, attempts.begin(tx, t, g), output, UTC)
    )


def again(task):
    with task._workspace.writing(task.id) as (tx, row):
        cycles.open_next(tx, row)


def plan(task):
    return [each["title"] for each in task.describe()["goals"] if each["status"] != "dropped"]


def test_notes_are_delivered_and_readable_after_a_quiet_day(make, manager, store, cli):
    steps = [{"id": "pdf"}, {"id": "write"}]
    notes = {"id": "notes", "for_each": "top", "deliver": True, "goals": steps}
    task = make([{"id": "top"}, notes], notify=[{"apprise_env": "NO_SUCH_CHAT"}])
    long = "它提出了一种记忆机制。" * 2000
    answer(task, "top", ["Paper A", "Paper B"])
    for number, text in ((1, "<b>Short</b> notes"), (2, long)):
        answer(task, f"notes.{number}.pdf", "The paper's own text")
        answer(task, f"notes.{number}.write", text)
    brief = task.brief()
    assert [each["item"] for each in brief["delivered"]] == ["Paper A", "Paper B"]
    assert f"ltt result {task.id} notes.2.write --cycle 1" in brief["text"]
    assert "<b>Short</b> notes" in cli("inbox").out
    with store.read() as tx:
        sent = tx.scalar(select(Event).join(Delivery).where(Event.name == "brief_published"))
        body = message.build(store, tx, sent)[1]
    assert "<b>Short</b> notes" in body
    assert f"ltt result {task.id} --cycle 1" in body
    again(task)
    answer(task, "top", [])
    for found in (task.result(), task.result("notes"), task.result("notes", cycle=1)):
        assert [each["result"] for each in found] == ["<b>Short</b> notes", long]
    assert cli("result", task.id, "notes.2.write").out == long + "\n"
    assert "&lt;b&gt;Short" in task.report("html")
    assert "## 📄 write: Paper A" in task.report()
    with pytest.raises(NotFoundError, match="no result in cycle 2"):
        task.result("notes", cycle=2)


def test_search_finds_every_word_in_results_and_findings(make, manager, cli):
    task = make([{"id": "a"}])
    answer(task, "a", {"note": '新的记忆机制, "ÉCOLE" 100%\nice'}, findings=["记忆机制 is old"])
    again(task)

    def kinds(text):
        return sorted(each["kind"] for each in manager.search(text))

    assert kinds("记忆") == ["finding", "result"]
    assert kinds('"école" 机制 100%') == ["result"]
    assert kinds("nice") == kinds("1_0") == kinds("记忆 absent") == []
    assert "cycle 1" in cli("search", "记忆", "OLD").out
    manager.delete_task(task.id)
    assert kinds("记忆") == []


@pytest.mark.parametrize("is_from_an_earlier_release", [False, True])
def test_a_key_belongs_to_its_item_wherever_that_is(make, store, is_from_an_earlier_release):
    task = make([{"id": "list"}, {"id": "each", "for_each": "list"}])

    def cycle(**prices):
        answer(task, "list", [{"id": name, "seen": dollars} for name, dollars in prices.items()])
        for number, (name, dollars) in enumerate(prices.items(), start=1):
            key = name if is_from_an_earlier_release else "pro_price"
            found = {"text": f"{name} {dollars}", "key": key, "value": dollars}
            answer(task, f"each.{number}", findings=[found])
        again(task)
        return {each["text"]: each["previous"] for each in task.finding_list()}

    assert cycle(Acme=20, Borealis=35) == {"Acme 20": None, "Borealis 35": None}
    with store.write() as tx:
        if is_from_an_earlier_release:
            tx.execute(update(Finding).values(scope=None))
    assert cycle(Borealis=30, Acme=20) == {"Acme 20": None, "Borealis 30": "Borealis 35"}


@pytest.mark.parametrize("key", ["{name}", "{name}_price"])
def test_a_key_with_the_items_name_passes_to_the_next_item_of_that_name(make, key):
    task = make([{"id": "list"}, {"id": "each", "for_each": "list"}])

    def cycle(*offers):
        answer(task, "list", [{"name": name, "text": text} for name, text in offers])
        for number, (name, text) in enumerate(offers, start=1):
            found = {"text": text, "key": key.format(name=name.lower()), "value": text[-2:]}
            answer(task, f"each.{number}", findings=[found])
        again(task)
        return {each["text"]: each["previous"] for each in task.finding_list()}

    cycle(("Acme", "Acme 20"))
    assert cycle(("Globex", "Globex 31"), ("Acme", "Acme 25")) == {
        "Acme 25": "Acme 20",
        "Globex 31": None,
    }
    if "price" in key:
        assert not cycle(("Pro", "Hooli 10"), ("Pro", "Initech 90"))["Initech 90"]


def test_a_prompt_cuts_a_list_by_item_and_has_the_goals_last_result(make):
    task = make([{"id": "papers"}, {"id": "pick"}], agent="claude")
    papers = [{"id": n, "summary": "word " * 200} for n in range(50)]
    answer(task, "papers", papers)
    answer(task, "pick", "Yesterday's three")
    again(task)
    answer(task, "papers", papers)
    prompt = prompt_of(task, "pick")
    shown = json.loads(next(line for line in prompt.splitlines() if line.startswith("[{")))
    assert shown == papers[: len(shown)]
    assert f"Only {len(shown)} of its 50 items" in prompt
    assert "Yesterday's three" in prompt


def test_the_plan_grows_and_shrinks_across_cycles(make):
    goals = [{"id": "setup", "once": True}, {"id": "look"}, {"id": "sum", "needs": ["look"]}]
    task = make(goals, agent="claude", schedule="daily", check="true")
    answer(task, "setup")
    answer(task, "look", later=["Why?", "WHY?", "Who?", "When?", "sum"])
    assert [each["id"] for each in task.next()] == ["sum"]
    assert {each["status"] for each in task.describe()["goals"] if "later" in each} == {"todo"}
    answer(task, "sum", drop=["look"])
    assert "For the next cycle: Why? [later-1-1]" in task.brief()["text"]
    assert [each["action"] for each in events_named(task, "change_refused")] == ["drop"]
    task.goal_drop("later-1-3")
    again(task)
    make(goals, agent="claude", schedule="daily", check="true")
    assert plan(task) == ["look", "Why?", "Who?", "sum"]
    assert "- [later-1-2] Who?" in prompt_of(task, "look")
    answer(task, "look", drop=["later-1-2"], later=["Why?"])
    answer(task, "later-1-1", "Because")
    answer(task, "sum")
    changes = {each["title"]: each["change"] for each in task.brief()["plan"]}
    assert changes == {"Why?": "finished", "Who?": "dropped"}
    again(task)
    assert plan(task) == ["look", "sum"]
    assert task.result("later-1-1")[0]["result"] == "Because"


def test_later_goals_are_limited_carry_no_commands_and_outlast_a_skipped_cycle(make):
    task = make([{"id": "look", "agent": "claude"}])
    with pytest.raises(InvalidInputError, match="only titles"):
        answer(task, "look", later=[{"title": "x", "run": "true"}])
    answer(task, "look", later=[f"Question {n}" for n in range(21)])
    assert [each["title"] for each in events_named(task, "change_refused")] == ["Question 20"]
    again(task)
    answer(task, "look", skip_rest=True)
    again(task)
    assert [each["kind"] for each in task.describe()["goals"]] == ["agent"] * 21


def test_a_confirmation_gives_the_newer_words_and_a_drop_can_take_findings_along(make):
    task = make([{"id": "a"}, {"id": "b"}])
    answer(task, "a", findings=["No Windows, as of 0.25"])
    answer(task, "b", findings=["The licence is MIT"])
    again(task)
    answer(task, "a", findings=[{"text": "No Windows, as of 0.26", "confirms": "f1"}])
    assert "0.26" in task.brief(full=True)["text"]
    assert "0.25" not in task.brief(full=True)["text"] + task.context()
    task.goal_drop("b", findings=True)
    assert [each["text"] for each in task.finding_list()] == ["No Windows, as of 0.26"]


def test_a_handlers_input_does_not_grow_with_the_tasks_age(make):
    task, sizes = make([{"id": "a", "deliver": True}], agent="claude"), []
    for cycle in range(10, 22):
        sizes.append(len(on_goal(task, "a", results.handler_input)))
        found = {"text": f"It is {cycle}", "key": "n", "value": cycle}
        answer(task, "a", findings=[found], later=[f"Question {cycle}"])
        for goal in task.next():
            answer(task, goal["id"])
        again(task)
    assert sizes[-1] <= sizes[2] + 1  # The finding's id has one more digit.


@pytest.mark.parametrize(
    ("lang", "denial"), [("en", "not from `result`"), ("zh", "而不是 `result`")]
)
def test_only_an_undelivered_result_is_said_to_miss_the_brief(make, lang, denial):
    goals = [{"id": "a"}, {"id": "b", "deliver": True}]
    task = make(goals, agent="claude", schedule="daily", lang=lang)
    assert [denial in prompt_of(task, each) for each in "ab"] == [True, False]
