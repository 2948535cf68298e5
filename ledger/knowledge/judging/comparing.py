"""For each finding: find related conclusions, ask the judge, and apply explicit corrections."""

from collections.abc import Callable, Sequence
from functools import partial

from long_term_task.ledger.knowledge.judging import model, nli, rules
from long_term_task.ledger.knowledge.judging.claims import Claim, read
from long_term_task.ledger.knowledge.judging.differences import Difference
from long_term_task.ledger.knowledge.judging.judgement import Judgement
from long_term_task.ledger.knowledge.judging.linking import Conclusions, Link
from long_term_task.ledger.knowledge.judging.openings import (
    opens_as_correction,
    opens_with_actually,
)

Judge = Callable[[Claim, list[Link]], Judgement]


def by_model(
    standing: Sequence[str], findings: Sequence[str], name: str | None, warn: Callable[[str], None]
) -> list[Judgement]:
    try:
        loaded = model.load(name or model.DEFAULT_MODEL)
        return by_judge(standing, findings, partial(nli.judge, model=loaded))
    except model.ModelError as error:
        warn(f"{error} The findings were judged by rules instead.")
        return by_judge(standing, findings)


def by_judge(
    standing: Sequence[str], findings: Sequence[str], judge: Judge = rules.judge
) -> list[Judgement]:
    conclusions = Conclusions(standing)

    def mark(finding: str) -> Judgement:
        is_explicit = opens_as_correction(finding)
        if (repeated := conclusions.repeated_by(finding)) is not None:
            # Repeating a stored correction word for word is not another correction.
            fresh = is_explicit and not opens_as_correction(standing[repeated])
            return Judgement("corrected" if fresh else "unchanged", repeated, certain=True)
        claim = read(finding)
        links = conclusions.links(claim)
        if not is_explicit:
            judgement = judge(claim, links)
            if judgement.mark == "unchanged" or not opens_with_actually(finding):
                return judgement
        return _explicit_correction(claim, links)

    return [mark(finding) for finding in findings]


def _explicit_correction(finding: Claim, links: list[Link]) -> Judgement:
    """The finding calls itself a correction, so decide only which conclusion it corrects."""
    if not links or links[0].score < rules.RELATED / 2:
        return Judgement("corrected", None, certain=True)
    best = links[0]
    clear = len(links) == 1 or links[1].score < 0.8 * best.score
    another = Difference(best.claim, finding).about_another_thing
    by_rules = rules.judge(finding, links)
    if by_rules.mark == "corrected" and by_rules.certain:
        return by_rules
    return Judgement("corrected", best.of, best.score >= rules.RELATED and clear and not another)
