"""What each brief says."""

import subprocess
import sys

import pytest

from long_term_task import LongTermTaskError
from tests.support import events_named


def keyed(**texts):
    return [{"key": key, "text": text} for key, text in texts.items()]


def items(brief):
    return [(each["mark"], each["text"], each["previous"]) for each in brief["items"]]


def test_briefs_are_numbered_and_can_be_merged_or_made_full(make):
    task = make(["Look"])
    task.done(findings=keyed(a="A1", b="B1", c="C1"))
    for text in ("A2", "A3"):
        task.finding_add(text, key="a")
        published = task.brief(publish=True)
    assert task.brief() == published and published["number"] == 3
    assert items(published) == [("corrected", "A3", "A2")]
    assert items(task.brief(since=1)) == [("corrected", "A3", "A1")]
    assert (task.task_dir / "briefs" / "brief-0003.md").read_text() == published["text"]
    task.finding_add("B1", key="b")
    task.finding_add("D1", key="d")
    draft = task.brief()
    assert (draft["published_at"], draft["not_rechecked"], draft["new_share"]) == (None, 2, 0.5)
    assert [each["number"] for each in events_named(task, "brief_published")] == [1, 2, 3]
    with pytest.raises(LongTermTaskError, match="from 0 to 3"):
        task.brief(since=9)


def test_when_nothing_changed_the_brief_is_one_line(make):
    task = make(["Look"])
    task.done(findings=keyed(a="A1", b="B1"))
    task.finding_add("A1", key="a")
    text = task.brief(publish=True)["text"]
    assert text == "# Brief 2: job\n\nNothing has changed: 1 confirmed, 1 not rechecked.\n"
    assert events_named(task, "brief_published")[-1]["changes"] == 0


def test_editing_a_completed_plan_keeps_its_brief(make):
    task = make(["Look"])
    task.done(findings=["It rains."])
    before = task.brief()
    task.goal_edit("Look", title="Look again")
    assert task.brief() == before


def test_a_change_that_was_undone_is_news_only_to_who_never_heard_it(make):
    task = make(["Look"])
    task.done(findings=keyed(a="Up"))
    for text in ("Down", "Up"):
        task.finding_add(text, key="a")
    assert items(task.brief()) == [("unchanged", "Up", None)]
    assert items(task.brief(since=0)) == [("new", "Up", None)]


def test_a_retraction_is_told_once_and_only_to_who_knew(make):
    task = make(["Look"])
    task.done(findings=keyed(a="Told"))
    task.finding_add("Never told", key="b")
    for finding_id in ("f1", "f2"):
        task.finding_retract(finding_id, reason="a bad source")
    text = task.brief(publish=True)["text"]
    assert "Withdrawn: Told\n  - Why: a bad source" in text and "Never" not in text
    assert task.finding_list() == task.brief(publish=True)["retracted"] == []


@pytest.mark.parametrize("lang", ["en", pytest.param("zh", marks=pytest.mark.slow)])
def test_a_thousand_conclusions_fit_one_screen(make, lang):
    task = make(["Look"], lang=lang)
    known = keyed(**{f"k{n}": f"Fact {n}." for n in range(1000)})
    task.done(findings=known)
    task.goal_reopen("Look")
    task.done(findings=[*known[:20], *keyed(k999="Changed.")])
    brief = task.brief()
    assert (brief["unchanged"], brief["not_rechecked"]) == (20, 979)
    assert len(brief["text"].splitlines()) <= 32 and "Changed." in brief["text"]
    assert task.brief(full=True)["text"].count("Fact ") == 1000


def test_cycle_30_recognises_the_findings_of_cycle_1(make, clock):
    task = make(["Look"], schedule="daily")
    task.done(findings=["The plan costs $25 a month.", "The index holds 1.2M pages."])
    for day in range(2, 30):
        clock.advance(86400)
        task.done(findings=keyed(day=f"Day {day}"))
    clock.advance(86400)
    task.done(findings=["The plan costs $29 a month.", "The index holds 1,200,000 pages."])
    brief = task.brief()
    assert (brief["cycle"], brief["number"], brief["not_rechecked"]) == (30, 30, 1)
    assert items(brief) == [
        ("corrected", "The plan costs $29 a month.", "The plan costs $25 a month."),
        ("unchanged", "The index holds 1.2M pages.", None),
    ]


def test_three_processes_share_one_topic(database):
    def process(steps):
        script = (
            "from long_term_task import TaskLedger, TaskManager\n"
            "ledger = TaskLedger()\n"
            "ledger.plan_from_topic('Hosting', ['Price', 'Regions', 'Support'])\n"
            "def do(result):\n"
            "    ledger.update_status(ledger.next_actions('Hosting')[0].id, 'done', result)\n"
            f"{steps}\n"
            "task = TaskManager().get_task('Hosting')\n"
            "print(task.brief(publish=not task.is_completed)['text'], end='')"
        )
        return subprocess.check_output([sys.executable, "-c", script], text=True)

    assert process("do('The plan costs $25 a month.')") == (
        "# Brief 1: Hosting\n\n## Baseline\n\n- 🆕 The plan costs $25 a month.\n"
    )
    assert process("do('There are 3 regions.')") == (
        "# Brief 2: Hosting\n\n1 new, 0 corrected, 0 unchanged: 100% new information.\n\n"
        "## What changed\n\n- 🆕 There are 3 regions.\n\n"
        "## Not rechecked\n\n- The plan costs $25 a month.\n"
    )
    assert process(
        "ledger.add_task('Hosting', 'Recheck'); do('Support is by email.')\n"
        "TaskManager().get_task('Hosting').finding_add('There are three regions.')\n"
        "do('Correction: the plan costs $29 a month.')"
    ) == (
        "# Brief 3: Hosting\n\n1 new, 1 corrected, 1 unchanged: 67% new information.\n\n"
        "## What changed\n\n- 🆕 Support is by email.\n"
        "- ✏️ Correction: the plan costs $29 a month.\n  - Was: The plan costs $25 a month.\n\n"
        "## Unchanged\n\n- ➡️ There are 3 regions.\n"
    )
