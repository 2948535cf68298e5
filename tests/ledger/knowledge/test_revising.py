"""Doubts, retractions, values and snapshots."""

import json
import random

import pytest

from long_term_task.handlers import answer
from long_term_task.ledger.errors import InvalidInputError, RefusedError
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.knowledge import findings
from long_term_task.ledger.knowledge.drafts import Draft
from long_term_task.ledger.lifecycle import cycles
from tests.ledger.execution.turns import on_goal, prompt_of
from tests.ledger.helpers import goals

OLD, NEW = "The limit is 10.", "They raised it to 20."


def standing(task):
    return [each["text"] for each in task.finding_list()]


def cycle(task, **output):
    """A whole cycle of a one-goal task, whose agent gives this answer."""

    def act(tx, row, goal):
        if row.is_complete:
            cycles.open_next(tx, row)
        ending = answer.read_answer(json.dumps(output | {"success": True}))
        attempts.complete(tx, row, attempts.begin(tx, row, goal), ending)

    on_goal(task, "a", act)
    return task.brief()


@pytest.fixture
def doubting(make):
    task = make(goals("a"), lang="en")
    task.finding_add(OLD)
    task.brief(publish=True)
    doubt = Draft(NEW, mark="corrected", of=1, certain=False)
    on_goal(task, "a", lambda tx, row, _: findings.record(tx, row, [doubt]))
    task.brief(publish=True)
    return task


@pytest.mark.parametrize(
    ("mark", "left"),
    [(["--corrects", "f1"], [NEW]), (["--confirms", "f1"], [OLD]), (["--new"], [OLD, NEW])],
)
def test_a_doubt_is_shown_until_it_is_settled(doubting, cli, store, mark, left):
    def shown():
        asked = prompt_of(doubting)
        return "may replace f1" in doubting.context(), "Doubts to settle" in asked

    assert shown() == (True, True)
    cli("finding", "settle", "job", "f2", *mark)
    assert (standing(doubting), shown()) == (left, (False, False))
    assert (f"Was: {OLD}" in doubting.brief()["text"]) == (left == [NEW])


def test_the_next_agent_settles_and_retracts(doubting):
    doubting.finding_add("It is free.", new=True)
    settle = [{"id": "f2", "corrects": "f1", "new": None}]
    brief = cycle(doubting, settle=settle, retract=[{"id": "f3", "reason": "No."}, "f1"])
    assert standing(doubting) == [NEW] and brief["corrected"] == 1


def test_a_wrong_correction_can_be_undone_or_pointed_elsewhere(make):
    task = make(goals("a"))
    task.finding_add("A is 1.", key="a")
    task.finding_add("B is 1.", new=True)
    task.finding_add("B is 2.", corrects="f1")
    task.finding_settle("f3", corrects="f2")
    assert [(f["text"], f["key"]) for f in task.finding_list()] == [
        ("A is 1.", "a"),
        ("B is 2.", None),
    ]
    task.finding_settle("f3", confirms="f2")
    assert standing(task) == ["A is 1.", "B is 1."]
    with pytest.raises(InvalidInputError, match="itself"):
        task.finding_settle("f1", corrects="f1")


def test_several_are_retracted_together_or_not_at_all(doubting, cli):
    cli("finding", "retract", "job", "f1", "f9", code=1)
    assert standing(doubting) == [OLD, NEW]
    assert len(cli.json("finding", "retract", "job", "f1", "f2")) == 2
    assert standing(doubting) == []
    with pytest.raises(RefusedError):
        doubting.finding_settle("f2", new=True)


def test_only_the_value_is_compared(make, cli):
    task = make(goals("a"), lang="en")
    task.finding_add("It costs 12.", key="price")
    steps = [
        ("It costs 12.", 12),
        ("Twelve, as ever.", "12"),
        ("A dozen.", 12.0),
        ("It costs 12.", 14),
    ]
    marks = [task.finding_add(text, key="price", value=value)["mark"] for text, value in steps[:3]]
    task.brief(publish=True)
    marks.append(task.finding_add(steps[3][0], key="price", value=14, confirms="f1")["mark"])
    assert marks == ["unchanged"] * 3 + ["corrected"]
    assert task.brief()["corrected"] == 1 and "Value: 12 → 14" in task.brief()["text"]
    task.finding_add("v", key="version", value="2.1")
    assert task.finding_add("v", key="version", value="2.10")["mark"] == "corrected"
    assert "needs a key" in cli("finding", "add", "job", "x", "--value", "1", code=1).err


def test_a_snapshot_reports_what_is_gone(make, clock):
    def jobs(*keys):
        return [{"text": f"Job {key} is open.", "key": key} for key in keys]

    task = make([{"id": "a", "snapshot": True}], lang="en")
    task.finding_add("The site is slow.", key="speed")
    cycle(task, findings=[*jobs("x", "y", "z"), {"text": "Unkeyed.", "new": True}])
    clock.advance(60)
    assert cycle(task, skip_rest=True)["retracted"] == []
    clock.advance(60)
    task.finding_add("Job z is open.", key="z")
    brief = cycle(task, findings=jobs("x"))
    assert [each["text"] for each in brief["retracted"]] == ["Job y is open."]
    assert "Gone: Job y is open." in brief["text"]
    cycle(task)
    assert standing(task) == ["The site is slow.", "Unkeyed."]


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_a_brief_of_changes_shows_nothing_else(make, lang):
    task = make(goals("a"), brief="changes", lang=lang)
    cycle(task, findings=["Paper one.", {"text": "Kept.", "key": "k"}])
    text = cycle(task, findings=[{"text": "Kept.", "key": "k"}, {"text": "Two.", "new": True}])[
        "text"
    ]
    assert "Two." in text and "Kept." not in text and "Paper one." not in text


def test_a_chinese_brief_does_not_contradict_itself(make):
    task = make(goals("a"), lang="zh")
    cycle(task, findings=[{"text": "价格是 20 元。", "key": "p"}])
    text = cycle(task, findings=[{"text": "价格是 25 元。", "key": "p"}])["text"]
    assert "## 本次修正" in text and "新增" not in text and "已确认" not in text


def test_one_chinese_finding_does_not_change_the_language(make):
    task = make(goals("a"))
    task.finding_add("它叫“小黑”。")
    task.finding_add("It is a cat.", new=True)
    assert task.brief()["text"].startswith("# Brief") and task.context().startswith("Next")


def test_thirty_cycles_of_marked_findings_leave_exactly_what_is_true(make, store):
    """The agent knows the conclusions' ids only from its prompt."""
    task, chance, truth = make(goals("a"), lang="en"), random.Random(0), {}
    for number in range(30):
        shown = prompt_of(task)
        lines = [line[3:].split("] ", 1) for line in shown.splitlines() if line.startswith("- [f")]
        ids = {text: finding_id for finding_id, text in lines}
        found, retract = [], []
        for subject in chance.sample(range(20), 6):
            text = f"Part {subject} is at release {number}."
            step = chance.choice(["corrects", "confirms", "retract"]) if subject in truth else "new"
            if step == "retract":
                retract.append({"id": ids[truth.pop(subject)], "reason": "It was removed."})
            elif step == "confirms":
                found.append({"text": f"No news on {subject}.", step: ids[truth[subject]]})
                truth[subject] = found[-1]["text"]
            else:
                found.append({"text": text, step: step == "new" or ids[truth[subject]]})
                truth[subject] = text
        cycle(task, findings=found, retract=retract)
    assert sorted(standing(task)) == sorted(truth.values())


def test_the_page_draws_a_numbers_history(make):
    task = make(goals("a"))
    for price in (10, "30", 20.0):
        task.finding_add(f"It costs {price}.", key="price", value=price)
        task.finding_add(f"It is at v{price}.", key="version", value=f"v{price}")
    page = task.report("html")
    assert page.count("<polyline") == 1 and 'points="0.0,30.0 50.0,0.0 100.0,15.0"' in page


def test_code_in_a_finding_is_shown_as_code(make):
    task = make(goals("a"))
    task.finding_add("It sets `__all__` and `a*b*c`, but *not* ` alone.")
    assert "It sets `__all__` and `a*b*c`, but \\*not\\* " in task.brief()["text"]


@pytest.mark.parametrize(("corrected", "rival"), [("f1", "f2"), ("f2", "f1")])
@pytest.mark.parametrize(("mark", "left"), [("corrects", 1), ("confirms", 1), ("new", 2)])
def test_a_correction_inherits_a_doubt_and_settling_that_undoes_nothing(
    doubting, corrected, rival, mark, left
):
    doubting.finding_add("It is 30 now.", corrects=corrected)
    assert f"[f3] (in doubt: may replace {rival})" in doubting.context()
    doubting.finding_settle("f3", **{mark: rival if mark != "new" else True})
    ids = [each["id"] for each in doubting.finding_list()]
    assert len(ids) == left and corrected not in ids
    assert "in doubt" not in doubting.context()


def test_a_keyed_correction_can_replace_a_second_conclusion(make):
    task = make(goals("a"), lang="en")
    task.finding_add("Stars", key="stars", value=25)
    task.finding_add("It is little known.", new=True)
    task.brief(publish=True)
    task.finding_add("Stars", key="stars", value=29)
    task.finding_settle("f3", corrects="f2")
    assert [(each["key"], each["value"]) for each in task.finding_list()] == [("stars", 29)]
    assert "Value: 25 → 29" in task.brief()["text"] and "Stars (29)" in task.context()


def test_an_undone_correction_is_news_in_the_brief_and_the_inbox(make, manager):
    task = make(goals("a"), brief="changes")
    task.finding_add("Node A has 8 GB")
    task.finding_add("Node B has 16 GB", corrects="f1")
    task.brief(publish=True)
    task.finding_settle("f2", new=True)
    assert "🆕 Node A has 8 GB" in task.brief(publish=True)["text"]
    (change,) = manager.inbox()["changes"]
    assert (change["new"], change["corrected"]) == (2, 0)


def test_an_agents_new_yields_to_a_key_and_its_prose_removes_nothing(make):
    task = make([{"id": "a", "agent": "claude", "snapshot": True}])
    for version in ("2.4", "2.6", "2.6"):
        cycle(task, findings=[{"text": f"Latest is {version}", "key": "latest", "new": True}])

    def prose(tx, row, goal):
        cycles.open_next(tx, row)
        attempts.complete(tx, row, attempts.begin(tx, row, goal), answer.read_answer("Site down."))

    on_goal(task, "a", prose)
    assert standing(task) == ["Latest is 2.6"]


def test_a_value_that_was_withdrawn_is_not_drawn(make):
    task = make(goals("a"))
    for value in (25, 2900, 29):
        added = task.finding_add("Price", key="price", value=value)
        if value == 2900:
            task.finding_retract(added["id"])
    drawn = on_goal(task, "a", lambda tx, row, _: findings.value_histories(tx, row))
    assert [value for _, value in drawn["price"]] == [25, 29]


def test_what_left_and_came_back_is_not_called_gone(make):
    task = make([{"id": "a", "snapshot": True}])
    job = {"text": "A job is open", "key": "job"}
    for found in ([job], [], [job]):
        cycle(task, findings=found)
    assert task.brief(since=1)["retracted"] == []
