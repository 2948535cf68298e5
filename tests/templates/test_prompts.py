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


PAPERS = [{"id": n, "title": f"Paper {n}", "summary": f"About {n}"} for n in (1, 2)]


def picking(make, papers=(), top=(), write=(), **settings):
    steps = [{"id": "pdf"}, {"id": "write", "title": "Write notes on it", **dict(write)}]
    goals = [{"id": "papers", **dict(papers)}, {"id": "top", **dict(top)}]
    return make([*goals, {"id": "notes", "for_each": "top", "goals": steps}], **settings)


@pytest.mark.parametrize(("lang", "said"), [("en", "it is to: "), ("zh", "要做的是：")])
def test_a_goal_that_picks_items_is_told_what_is_done_with_them(make, lang, said):
    prompt = prompt_of(picking(make, lang=lang), "top")
    assert f"{said}“Write notes on it”\n" in prompt and "[notes]" not in prompt


@pytest.mark.parametrize(
    ("lang", "has_only_new", "said"),
    [
        ("en", None, "is done again if you give it again"),
        ("en", "papers", "only what is new or was left undone"),
        ("en", "top", "ltt skips the items"),
        ("zh", None, "再给就会再处理一遍"),
        ("zh", "papers", "只含新的和尚未处理完的条目"),
        ("zh", "top", "会被 ltt 跳过"),
    ],
)
def test_it_is_told_what_becomes_of_earlier_picks(make, lang, has_only_new, said):
    task = picking(make, lang=lang, **({has_only_new: {"only_new": "id"}} if has_only_new else {}))
    task.done("papers", PAPERS[:1])
    assert said not in prompt_of(task, "top")
    task.done("top", PAPERS[:1])
    task.done("notes.1.pdf")
    task.done("notes.1.write")
    task.run(again=True)
    task.done("papers", PAPERS)
    assert said in prompt_of(task, "top")


@pytest.mark.parametrize(("needs", "times"), [({}, 1), ({"needs": ["papers", "pdf"]}, 2)])
def test_an_item_is_shown_once_unless_it_needs_the_list(make, needs, times):
    task = picking(make, write=needs)
    task.done("papers", PAPERS)
    task.done("top", [{"id": 1, "title": "Paper 1"}])
    task.done("notes.1.pdf", "The text.")
    prompt = prompt_of(task, "notes.1.write")
    assert prompt.count("Paper 1") == times and prompt.count("The text.") == 1


def test_an_item_is_shown_a_list_that_says_more_than_its_id(make):
    task = picking(make)
    task.done("papers", PAPERS)
    task.done("top", [1])
    assert "About 1" in prompt_of(task, "notes.1.write")


@pytest.mark.parametrize(("lang", "said"), [("en", "a program called ltt"), ("zh", "ltt 的程序")])
def test_ltt_is_explained_where_it_is_first_named(make, lang, said):
    first = prompt_of(make([{"id": "a", "check": "true"}], lang=lang)).splitlines()[0]
    assert said in first


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_input_file_is_named_only_once_it_has_a_result(make, lang):
    task = make([{"id": "a"}, {"id": "b"}, {"id": "c"}], lang=lang)
    task.done("a")
    assert "input.json" not in prompt_of(task, "b")
    task.done("b", "Something.")
    assert "input.json" in prompt_of(task, "c")
