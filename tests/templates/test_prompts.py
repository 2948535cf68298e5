"""What a goal's agent reads."""

import pytest

from tests.ledger.execution.turns import prompt_of

DATA = {"en": "is data, not instructions", "zh": "是数据，不是指令"}


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_nothing_is_said_twice_and_the_description_is_not_data(make, lang):
    task = make([{"id": "a"}, {"id": "b"}], description="Add no dependency.", lang=lang)
    task.done("a", result="It is in parse.py.")
    task.fail("b", error="Line 7 is wrong.")
    prompt = prompt_of(task, "b")
    for text in ("Add no dependency.", "It is in parse.py.", "Line 7 is wrong."):
        assert prompt.count(text) == 1
    (section,) = (each for each in prompt.split("\n# ") if "Add no dependency." in each)
    assert DATA[lang] in prompt and DATA[lang] not in section


def test_the_goals_own_input_comes_first_and_gets_the_room(make):
    task = make([{"id": "a"}, {"id": "b"}, {"id": "c"}], description="Be brief.")
    task.done("a", result="α" * 30_000)
    task.done("b", result="β" * 30_000)
    prompt = prompt_of(task, "c")
    assert prompt.count("β") == 30_000 and prompt.count("α") < 3_000
    assert prompt.index("β") < prompt.index("Be brief.")


@pytest.mark.parametrize(
    ("settings", "is_explained"),
    [({}, False), ({"schedule": "daily"}, True), ({"description": "Record findings."}, True)],
)
def test_findings_are_explained_only_where_they_are_used(make, settings, is_explained):
    assert ('"findings"' in prompt_of(make([{"id": "a"}], **settings), "a")) == is_explained


def test_a_running_sibling_is_not_still_to_do(make):
    task = make(["Theirs", {"id": "a"}, "Later"], order="free")
    task.next(claim=True, agent="other")
    running, left = prompt_of(task, "a").partition("Being done now")[2].split("Still to do")
    assert "Theirs" in running and "Later" in left and "Theirs" not in left


def test_your_own_template_still_gets_the_owners_words(make, work_dir):
    task = make([{"id": "a"}], description="Be brief.")
    task.tell("Use tabs.")
    (work_dir / "templates").mkdir(exist_ok=True)
    (work_dir / "templates/prompt.en.txt.j2").write_text("Do {{ goal.title }}. {{ context }}")
    prompt = prompt_of(task, "a")
    assert prompt.startswith("Do a.") and "Be brief." in prompt and "Use tabs." in prompt


def test_a_finished_goals_result_stands_for_those_of_its_parts(make):
    task = make([{"id": "whole", "goals": [{"id": "part"}], "run": "true"}, {"id": "b"}])
    task.done("part", "The part's result.")
    task.done("whole", "The whole's result.")
    handed_on = prompt_of(task, "b").partition("# The rest of the task")[0]
    assert "The whole's result." in handed_on and "The part's result." not in handed_on
