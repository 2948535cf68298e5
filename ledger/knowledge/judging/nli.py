"""The judge that asks an entailment model about the conclusions that the rules link."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from long_term_task.ledger.knowledge.judging import rules
from long_term_task.ledger.knowledge.judging.claims import Claim
from long_term_task.ledger.knowledge.judging.differences import Difference
from long_term_task.ledger.knowledge.judging.judgement import Judgement
from long_term_task.ledger.knowledge.judging.linking import Link


class Odds(NamedTuple):
    entailment: float
    contradiction: float


# Takes (premise, hypothesis) pairs.
Model = Callable[[Sequence[tuple[str, str]]], list[Odds]]

# The model recognises paraphrases, so its threshold for a link is lower than the rules'.
_LEAST_SCORE = 0.12
_LIKELY = 0.5
_SURE = 0.9


def judge(finding: Claim, links: list[Link], model: Model) -> Judgement:
    by_rules = rules.judge(finding, links)
    if by_rules.certain and by_rules.mark != "new":
        return by_rules
    for link in links[:2]:
        if link.score < max(_LEAST_SCORE, 0.7 * links[0].score):
            break
        difference = Difference(link.claim, finding)
        forward, backward = model(
            [(link.claim.text, finding.text), (finding.text, link.claim.text)]
        )
        if verdict := _judge_pair(link, difference, forward, backward):
            return verdict
    return Judgement("new", None, certain=by_rules.mark == "new")


def _judge_pair(
    link: Link, difference: Difference, forward: Odds, backward: Odds
) -> Judgement | None:
    """`forward` takes the conclusion as the premise. None means that the two are unrelated."""
    # The model misreads the same sentence about two subjects as entailment or contradiction.
    if difference.about_another_thing and difference.substitution:
        return None
    by_rules = rules.judge_pair(difference.new, link)
    contradicted = max(forward.contradiction, backward.contradiction) > _LIKELY
    # A finding may say more than the conclusion did, unless the rules see a change in that.
    entailed = forward.entailment > _LIKELY or (
        backward.entailment > _LIKELY and not rules.conflicts(difference)
    )
    if entailed and not contradicted and not rules.contradicts(difference):
        mutual = min(forward.entailment, backward.entailment) > _SURE
        return Judgement("unchanged", link.of, mutual)
    if difference.about_another_thing:
        return None
    if by_rules.mark == "unchanged" and _only_digits_differ(difference):
        return by_rules
    if min(forward.contradiction, backward.contradiction) > _SURE and _is_update(link, difference):
        return Judgement("corrected", link.of, certain=True)
    related = link.score >= rules.RELATED
    if related and rules.contradicts(difference):
        return Judgement("corrected", link.of, certain=False)
    if contradicted and (related or (by_rules.mark == "corrected" and rules.conflicts(difference))):
        return Judgement("corrected", link.of, certain=False)
    return by_rules if link.score >= rules.CLOSE and by_rules.mark != "new" else None


def _is_update(link: Link, difference: Difference) -> bool:
    """Whether the rules too see a change, and in a sentence that keeps its whole subject."""
    if link.score < rules.CLOSE or difference.gone & link.claim.subject or difference.added_names:
        return False
    if difference.quantity_changed:
        return difference.one_value_changed and (not difference.added or difference.reports_change)
    return difference.negated and not difference.added & difference.new.subject


def _only_digits_differ(difference: Difference) -> bool:
    """Whether a quantity is the same in other digits, which the model reads as a change."""
    old, new = (re.findall(r"\d+", claim.text) for claim in (difference.old, difference.new))
    return difference.quantity_kept and old != new
