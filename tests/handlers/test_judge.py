"""`judge: agent`, with a program that stands in for the agent."""

import json
import sys

import pytest

from long_term_task import compare_findings
from long_term_task.ledger.knowledge.judging import agent
from tests.ledger.helpers import goals
from tests.ledger.settings import configure

STANDING = ["The latest release is 2.4.", "It needs Python 3.9."]


@pytest.fixture
def judge(project, monkeypatch):
    """judge(*verdicts) sets the answer. It returns a function that gives the prompts so far."""
    program = project / "judge"
    program.write_text("#!/bin/sh\ncat >> prompts; printf '\\0' >> prompts; cat answer\n")
    program.chmod(0o755)
    (project / "prompts").touch()
    monkeypatch.setenv("LTT_JUDGE_AGENT", str(program))

    def judge(*verdicts):
        listed = [{"finding": n, "reason": "…", "verdict": v, "of": of} for n, v, of in verdicts]
        (project / "answer").write_text(json.dumps({"verdicts": listed}))
        return lambda: (project / "prompts").read_text().split("\0")[:-1]

    return judge


def tracker(make, plan=None, **settings):
    task = make(plan or goals("a"), judge="agent", **settings)
    for text in STANDING:
        task.finding_add(text, new=True)
    return task


def test_a_goals_batch_is_one_call_without_repeats_or_values(judge, make, run, project):
    prompts = judge(("n1", "corrects", "c1"), ("n2", "unsure", "c2"))
    found = [
        "最新版本是 2.6。",
        STANDING[1],
        "3.10 may be needed.",
        {"text": "Stars", "key": "s", "value": 7},
    ]
    (project / "found").write_text(json.dumps({"findings": found}))
    task = tracker(make, [{"id": "a", "run": 'cp found "$LTT_OUTPUT"'}])
    assert run(task) == "completed"
    (prompt,) = prompts()
    shown = json.loads(prompt[prompt.index('{\n "conclusions') :])
    assert list(shown["findings"].values()) == [found[0], found[2]]
    assert [(each["text"], each["certain"]) for each in task.finding_list()] == [
        (STANDING[1], True),
        (found[0], True),
        (found[2], False),
        ("Stars", True),
    ]
    assert task.describe()["usage"]["runs"] == 1


@pytest.mark.parametrize(
    "verdicts",
    [
        [],
        [("n1", "corrects", "c9")],
        [("n1", "delete", "c2")],
        [("n1", "corrects", "c2")] * 2,
        None,
    ],
)
def test_a_bad_answer_leaves_the_finding_to_the_rules(judge, make, cli, project, verdicts):
    judge(*verdicts or ())
    if verdicts is None:
        (project / "answer").unlink()
    tracker(make)
    added = cli("--json", "finding", "add", "job", "The latest release is 2.6.")
    assert (added.json["mark"], added.json["of"]) == ("corrected", "f1")
    assert "The rules judged 1" in added.err


def test_it_counts_toward_the_budget_and_does_not_pass_it(judge, make, cli):
    prompts = judge(("n1", "new", None))
    task = tracker(make, budget={"runs": 1})
    cli("finding", "add", "job", "Tea is green.")
    assert "budget is spent" in cli("finding", "add", "job", "The sky is blue.").err
    assert (len(prompts()), len(task.finding_list()), task.status) == (1, 4, "idle")


def test_it_counts_toward_a_cap_over_all_tasks_and_does_not_pass_it(judge, make, cli, manager):
    prompts = judge(("n1", "new", None))
    configure(manager, budget={"day": {"runs": 1}})
    tracker(make)
    other = tracker(make, name="other")
    cli("finding", "add", "job", "Tea is green.")
    assert "budget is spent" in cli("finding", "add", "other", "The sky is blue.").err
    assert (len(prompts()), len(other.finding_list()), other.status) == (1, 3, "idle")
    configure(manager, budget={"day": {"runs": 2}})
    cli("finding", "add", "other", "Snow is white.")
    assert len(prompts()) == 2


def test_an_imported_task_starts_no_judge(judge, make, cli, tmp_path):
    prompts = judge(("n1", "new", None))
    tracker(make)
    elsewhere = ("--work-dir", tmp_path / "other")
    (tmp_path / "export").write_text(cli("export").out)
    cli(*elsewhere, "import", tmp_path / "export")
    assert "imported" in cli(*elsewhere, "finding", "add", "job", "Tea is green.").err
    assert prompts() == []


def test_compare_findings_takes_it_too(judge, monkeypatch):
    judge(("n1", "confirms", "c2"))
    (found,) = compare_findings(STANDING, ["需要 3.9。"], "agent")
    assert (found.mark, found.of) == ("unchanged", 1)
    monkeypatch.setenv("LTT_JUDGE_AGENT", sys.executable + "-missing")
    with pytest.warns(UserWarning, match="could not start"):
        assert compare_findings(STANDING, ["Tea is green."], "agent")[0].mark == "new"


def test_the_candidates_are_bounded_and_found_across_languages():
    standing = ["Kafka 的默认保留期是 7 天。", *(f"Service {n} is healthy." for n in range(5000))]
    asked = agent.question(standing, ["Kafka now keeps messages for two weeks."])
    assert len(asked.offered) == 150 and {0, 5000} <= set(asked.offered.values())
