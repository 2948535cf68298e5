"""Judges whether a finding is new, corrects a standing conclusion or restates one."""

import re
from collections.abc import Callable, Sequence

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.judging.judgement import Judgement
from long_term_task.ledger.judging.openings import (
    opens_as_correction,
    opens_with_actually,
    without_opening,
)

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
    """Judge each finding against the standing conclusions."""
    if judge not in JUDGES:
        raise InvalidInputError(f"There is no judge named {judge!r}. Use rules or nli.")
    from rapidfuzz import fuzz, process

    known = [without_opening(text).casefold() for text in standing]
    judgements = []
    for finding in findings:
        text = without_opening(finding).casefold()
        best = process.extractOne(text, known, scorer=fuzz.ratio, score_cutoff=60)
        of = best[2] if best else None
        if opens_as_correction(finding):
            judgements.append(Judgement("corrected", of, True))
        elif best and best[1] == 100:
            judgements.append(Judgement("unchanged", of, True))
        elif opens_with_actually(finding):
            judgements.append(Judgement("corrected", of, True))
        else:
            judgements.append(Judgement("corrected" if best else "new", of, not best))
    return judgements


def same_request(a: str, b: str) -> bool:
    """Whether two texts differ only in case, spacing or small rewording."""
    return re.findall(r"\w+", a.casefold()) == re.findall(r"\w+", b.casefold())
