"""The judge that asks an entailment model about the conclusions that the rules link."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from long_term_task.ledger.judging import rules
from long_term_task.ledger.judging.claims import Claim
from long_term_task.ledger.judging.differences import Difference
from long_term_task.ledger.judging.judgement import Judgement
from long_term_task.ledger.judging.linking import Link


class Odds(NamedTuple):
    entailment: float
    contradiction: float


# Takes (premise, hypothesis) pairs.
Model = Callable[[Sequence[tuple[str, str]]], list[Odds]]

# The model reads past wording, so it is shown conclusions that the rules would not link.
_WORTH_ASKING = 0.12
_LIKELY = 0.5
_SURE = 0.9


def judge(finding: Claim, links: list[Link], model: Model) -> Judgement:
    by_rules = rules.judge(finding, links)
    if by_rules.certain and by_rules.mark != "new":
        return by_rules
    for link in links[:2]:
        if link.score < max(_WORTH_ASKING, 0.7 * links[0].score):
            break
        difference = Difference(link.claim, finding)
        forward, backward = model(
            [(link.claim.text, finding.text), (finding.text, link.claim.text)]
        )
        if verdict := _weigh(link, difference, forward, backward):
            return verdict
    return Judgement("new", None, certain=by_rules.mark == "new")


def _weigh(link: Link, difference: Difference, forward: Odds, backward: Odds) -> Judgement | None:
    """`forward` takes the conclusion as the premise. None means that the two are unrelated."""
    entailed = max(forward.entailment, backward.entailment)
    contradicted = max(forward.contradiction, backward.contradiction)
    related = link.score >= rules.RELATED
    if entailed > _LIKELY and not rules.contradicts(difference) and contradicted < _LIKELY:
        if forward.entailment > _LIKELY or not rules.conflicts(difference):
            mutual = min(forward.entailment, backward.entailment) > _SURE
            return Judgement("unchanged", link.of, mutual)
    # The model takes any two things in one sentence pattern for a contradiction.
    if difference.about_another_thing:
        return None
    if related and rules.contradicts(difference):
        return Judgement("corrected", link.of, certain=False)
    if contradicted > _LIKELY and (related or rules.conflicts(difference)):
        return Judgement("corrected", link.of, certain=False)
    if link.score >= rules.CLOSE:
        return rules.weigh(difference.new, link)
    return None
