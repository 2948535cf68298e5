import sys

import pytest

from long_term_task.ledger.knowledge.judging import Judgement, compare

STANDING = ["The fee is $5."]
FINDINGS = ["The fee is $6."]


def test_without_the_extra_the_rules_judge_and_the_warning_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.warns(UserWarning, match=r"pip install .*\[nli\].*judged by rules"):
        judgements = compare(STANDING, FINDINGS, "nli", model="not-loaded-yet")
    assert judgements == [Judgement("corrected", 0, True)]


@pytest.mark.model
@pytest.mark.extended
def test_a_folder_with_no_model_falls_back_to_the_rules(tmp_path):
    warnings = []
    judgements = compare(STANDING, FINDINGS, "nli", model=str(tmp_path), warn=warnings.append)
    assert judgements == [Judgement("corrected", 0, True)]
    (warning,) = warnings
    assert str(tmp_path) in warning and "LTT_NLI_MODEL" in warning


@pytest.mark.model
def test_the_model_reads_past_wording_that_stops_the_rules():
    standing = ["The kettle is manufactured in Vietnam.", "酒店的房间很大。", "Node 4 has 8 GB."]
    findings = ["The kettle is assembled in Vietnam.", "酒店的房间很宽敞。"]
    assert [judgement.mark for judgement in compare(standing, findings)] == ["corrected"] * 2
    findings += ["酒店的房间很小。", "Node 5 has 16 GB."]
    judgements = compare(standing, findings, "nli", warn=pytest.fail)
    assert [(judgement.mark, judgement.of) for judgement in judgements] == [
        ("unchanged", 0),
        ("unchanged", 1),
        ("corrected", 1),
        ("new", None),
    ]


@pytest.mark.model
@pytest.mark.extended
def test_a_contradiction_links_a_finding_that_shares_few_words():
    standing = ["There are no Arm Linux runners for public repositories."]
    findings = ["Public repos can now use `ubuntu-24.04-arm` at no charge."]
    assert compare(standing, findings)[0].mark == "new"
    assert compare(standing, findings, "nli", warn=pytest.fail) == [
        Judgement("corrected", 0, False)
    ]
