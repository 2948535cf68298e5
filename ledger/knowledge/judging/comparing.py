"""Takes each finding through linking, a judge and the rules for announced corrections."""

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


def by_rules(standing: Sequence[str], findings: Sequence[str]) -> list[Judgement]:
    return _compare(standing, findings, rules.judge)


def by_model(
    standing: Sequence[str], findings: Sequence[str], name: str | None, warn: Callable[[str], None]
) -> list[Judgement]:
    try:
        loaded = model.load(name or model.DEFAULT_MODEL)
        return _compare(standing, findings, partial(nli.judge, model=loaded))
    except model.ModelError as error:
        warn(f"{error} The findings were judged by rules instead.")
        return by_rules(standing, findings)


def _compare(standing: Sequence[str], findings: Sequence[str], judge: Judge) -> list[Judgement]:
    conclusions = Conclusions(standing)

    def mark(finding: str) -> Judgement:
        announced = opens_as_correction(finding)
        if (repeated := conclusions.repeated_by(finding)) is not None:
            # A correction that already stands, word for word, is not news a second time.
            fresh = announced and not opens_as_correction(standing[repeated])
            return Judgement("corrected" if fresh else "unchanged", repeated, certain=True)
        claim = read(finding)
        links = conclusions.links(claim)
        if announced:
            return _announced(claim, links)
        judgement = judge(claim, links)
        if opens_with_actually(finding) and judgement.mark != "unchanged":
            return _announced(claim, links)
        return judgement

    return [mark(finding) for finding in findings]


def _announced(finding: Claim, links: list[Link]) -> Judgement:
    """The writer says that this is a correction, so the only doubt is of what."""
    if not links or links[0].score < rules.RELATED / 2:
        return Judgement("corrected", None, certain=True)
    best = links[0]
    clear = len(links) == 1 or links[1].score < 0.8 * best.score
    another = Difference(best.claim, finding).about_another_thing
    by_rules = rules.judge(finding, links)
    if by_rules.mark == "corrected" and by_rules.certain:
        return by_rules
    return Judgement("corrected", best.of, best.score >= rules.RELATED and clear and not another)
