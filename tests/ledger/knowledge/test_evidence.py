"""What counts as quoted, and what may take a quoted conclusion's place."""

from dataclasses import replace

import pytest

from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.knowledge import evidence, findings
from long_term_task.ledger.knowledge.drafts import Draft, Proof
from long_term_task.operations import briefing
from tests.handlers.test_citations import marks, price
from tests.ledger.execution.test_history import answer as report
from tests.ledger.execution.turns import on_goal, prompt_of


@pytest.fixture
def quoted(make):
    """A task whose f1 is quoted. No server is needed, as ltt has the page already."""
    look = {"id": "look", "fetch": "http://127.0.0.1/"}
    task = make([look, *({"id": each, "needs": []} for each in "ab")])
    read(task, ["The Pro plan costs $20 a month.", "It has 1.5 GB for each user."])
    assert task.finding_add(**price(20))["evidence"] == "quoted"
    return task


def read(task, texts):
    reading = {"value": texts, "form": "selection", "memory": {}}
    on_goal(task, "look", lambda tx, t, g: evidence.keep(tx, t, "http://127.0.0.1/", reading, g))


def test_a_selection_that_is_not_modified_loses_no_quote(quoted):
    read(quoted, [])
    assert marks(quoted) == {"Pro is $20": "quoted"}
    read(quoted, ["Ask us for a price."])
    assert marks(quoted) == {"Pro is $20": "gone"}


def test_a_stray_word_or_half_a_number_backs_nothing(quoted):
    assert quoted.finding_add("Sold", source="http://127.0.0.1/", quote="the")["evidence"] == "none"
    half = quoted.finding_add("5 GB", key="disk", value=5, source="look", quote="has 1. 5 GB")
    assert half["evidence"] == "not_found"


def test_no_agent_can_put_what_was_not_found_in_a_quoted_conclusions_place(quoted):
    quoted.finding_add(**price(35))
    report(quoted, "a", settle=[{"id": "f1", "confirms": "f2"}], retract=["f1"])
    assistant = replace(quoted._workspace, user="agent")
    with pytest.raises(RefusedError, match="was not found"):
        briefing.settle(assistant, quoted.id, {"id": "f2", "corrects": "f1"})
    report(quoted, "b", settle=[{"id": "f2", "new": True}])
    assert marks(quoted) == {"Pro is $20": "quoted", "Pro is $35": "not_found"}
    assert quoted.finding_add(**price(20))["id"] == "f1"


def test_a_true_quote_does_not_vouch_for_earlier_words(quoted):
    disk = {"key": "disk", "value": 1.5, "source": "look"}
    quoted.finding_add("1.5 GB, and Acme has bought it", quote="1.5 GB, says Acme", **disk)
    quoted.finding_add("1.5 GB", quote="It has 1.5 GB", **disk)
    assert marks(quoted) == {"Pro is $20": "quoted", "1.5 GB": "quoted"}


def test_only_an_agents_finding_reads_as_the_agents_word(quoted):
    report(quoted, "a", findings=["Rain is due"])
    quoted.finding_add("I have paid")
    for text in (quoted.brief()["text"], quoted.context()):
        assert "Rain is due (the agent's word)" in text
        assert "I have paid (not checked against a source)" in text


def test_an_invention_is_flagged_above_its_goals_result_and_is_rechecked(make, cli):
    task = make([{"id": each, "deliver": True} for each in "ab"], agent="claude")
    invented = Draft("Uptime is 99.99%", source="x", quote="99.99%", proof=Proof("not_found"))
    on_goal(task, "a", lambda tx, row, _: findings.record(tx, row, [invented], "a"))
    report(task, "a", "It promises 99.99%.")
    assert "# Conclusions to recheck" in prompt_of(task, "b")
    report(task, "b", "Nothing else.")
    for text in (task.brief()["text"], task.report(), task.report("html"), cli("inbox").out):
        before, after = text.lower().split("it promises", 1)
        assert "may repeat" in before
        assert "may repeat" not in after
