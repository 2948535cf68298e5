"""Judges whether a finding is new, corrects a standing conclusion or restates one.

The rules compile large patterns, so they are imported only when there is something to judge.
"""

import warnings
from collections.abc import Callable, Sequence

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.knowledge.judging.judgement import Judgement
from long_term_task.ledger.knowledge.judging.openings import opens_as_correction

__all__ = ["JUDGES", "Judgement", "compare", "opens_as_correction", "same_request"]

JUDGES = ("rules", "nli")


def compare(
    standing: Sequence[str],
    findings: Sequence[str],
    judge: str = "rules",
    *,
    model: str | None = None,
    warn: Callable[[str], None] | None = None,
) -> list[Judgement]:
    """Judge each finding against the standing conclusions, but not against the other findings.

    If the nli judge's `model` can't be used, `warn` is told why and the rules judge instead.
    """
    if judge not in JUDGES:
        raise InvalidInputError(f"There is no judge named {judge!r}. Use rules or nli.")
    for name, texts in (("standing", standing), ("findings", findings)):
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise InvalidInputError(f"{name} must be a list of strings, one for each statement.")
    from long_term_task.ledger.knowledge.judging import comparing

    if judge == "nli" and standing and findings:
        return comparing.by_model(standing, findings, model, warn or warnings.warn)
    return comparing.by_judge(standing, findings)


def same_request(a: str, b: str) -> bool:
    """Whether two texts differ only in case, spacing, inflection and courtesies."""
    from long_term_task.ledger.knowledge.judging import requests

    return a == b or requests.same_request(a, b)
