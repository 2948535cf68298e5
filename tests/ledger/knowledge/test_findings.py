"""How a finding gets its mark, and what is kept."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from long_term_task import LongTermTaskError
from long_term_task.ledger.knowledge import judging
from tests.ledger.helpers import claim

OLD, NEW = "The plan costs $25 a month.", "The plan costs $29 a month."


def verdict(task, text, **options):
    finding = task.finding_add(text, **options)
    return finding["mark"], finding["of"]


def conclusions(task):
    return [each["text"] for each in task.finding_list()]


def test_an_explicit_mark_decides_first_then_a_key_then_the_judge(make):
    task = make(["Look"])
    assert verdict(task, OLD) == ("new", None)
    assert verdict(task, "Penguins live in the south.", key="k", new=True) == ("new", None)
    assert verdict(task, NEW) == ("corrected", "f1")
    assert verdict(task, NEW, key="k") == ("corrected", "f2")
    assert verdict(task, "Other words.", key="k", confirms="f3") == ("unchanged", "f3")
    assert verdict(task, NEW, key="k", corrects="f3") == ("corrected", "f3")
    assert verdict(task, NEW, key="k", new=True) == ("new", None)


def test_an_unknown_key_is_judged_only_against_conclusions_without_one(make):
    task = make(["Look"])
    task.finding_add(OLD)
    assert verdict(task, NEW, key="ours") == ("corrected", "f1")
    assert verdict(task, OLD, key="theirs") == ("new", None)


@pytest.mark.parametrize("text", ["Correction: it rains.", "更正：下雨了", "实际上下雨了"])
def test_an_announced_correction_needs_nothing_to_correct(make, text):
    assert verdict(make(["Look"]), text, key="weather") == ("corrected", None)


def test_every_step_of_a_correction_is_kept(make):
    task = make(["Look"])
    for version in "123":
        task.finding_add(f"Version {version}", key="v", source=f"page {version}")
    history = task.finding_list(all=True)
    assert [(each["previous"], each["status"], each["source"]) for each in history] == [
        (None, "replaced", "page 1"),
        ("Version 1", "replaced", "page 2"),
        ("Version 2", "standing", "page 3"),
    ]
    for marks in ({"confirms": "f1"}, {"corrects": "f9"}, {"corrects": "f3", "new": True}):
        with pytest.raises(LongTermTaskError):
            task.finding_add("Version 4", **marks)
    assert task.finding_list(all=True) == history


def test_a_possible_correction_shows_both_and_retires_neither(make):
    task = make(["Look"])
    doubt = "The plan costs $29 a month for teams."
    task.finding_add(OLD)
    task.brief(publish=True)
    assert task.finding_add(doubt)["certain"] is False
    assert conclusions(task) == [OLD, doubt]
    assert f"(possibly) {doubt}\n  - May replace f1: {OLD}" in task.brief()["text"]
    task.finding_add(doubt, corrects="f1")
    assert conclusions(task) == [doubt]


def test_a_retried_goal_records_its_findings_once(make, clock):
    task = make(["Look", "Sum up"])
    lost = claim(task, lease="1m")
    clock.advance(3600)
    task.next()
    clock.advance(3600)
    token = claim(task)
    with pytest.raises(LongTermTaskError):
        task.done(claim=lost, findings=["From the lost attempt."])
    task.done(claim=token, findings=[OLD])
    assert task.done(claim=token, findings=[OLD])["already_done"]
    assert [each["text"] for each in task.finding_list(all=True)] == [OLD]


@pytest.mark.parametrize("route", ["finding_add", "done"])
def test_others_can_write_while_the_judge_works(make, monkeypatch, route):
    task = make(["Look"])
    task.finding_add(OLD)
    compare = judging.compare

    def compare_while_another_writes(*args, **options):
        pool.submit(task.finding_retract, "f1").result(timeout=30)
        return compare(*args, **options)

    monkeypatch.setattr(judging, "compare", compare_while_another_writes)
    with ThreadPoolExecutor(1) as pool:
        task.done(findings=[NEW]) if route == "done" else task.finding_add(NEW)
    assert [each["status"] for each in task.finding_list(all=True)] == ["retracted", "standing"]
