"""The judge that asks an entailment model about the conclusions that the rules link."""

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
_LEAST_SCORE = 0.1
_LIKELY = 0.5
_SURE = 0.9
import os
A,B,C,E=map(float,os.environ.get('W','.15 -.05 .7 2').split())


def judge(finding: Claim, links: list[Link], model: Model) -> Judgement:
    """The model confirms restatements, and makes the links that it finds contradicted stronger."""
    by_rules = rules.judge(finding, links)
    if by_rules.certain and by_rules.mark != "new":
        return by_rules
    weighed = []
    for link in links[:int(E)]:
        difference = Difference(link.claim, finding)
        if link.score < max(_LEAST_SCORE, C * links[0].score):
            break
        # The model misreads one sentence about two subjects as entailment or contradiction.
        if difference.about_another_thing and (difference.substitution or difference.quantity_changed):
            weighed.append(link)
            continue
        texts = (link.claim.text, finding.text)
        forward, backward = model([texts, texts[::-1]])
        denials = (forward.contradiction > _LIKELY) + (backward.contradiction > _LIKELY)
        if not denials and _restates(difference, forward, backward):
            return Judgement("unchanged", link.of, min(forward.entailment, backward.entailment) > _SURE)
        if min(forward.contradiction, backward.contradiction) > _SURE:
            if _is_update(link, difference):
                return Judgement("corrected", link.of, certain=True)
            if by_rules == Judgement("unchanged", link.of, False) and not difference.figure_kept:
                return Judgement("corrected", link.of, certain=False)
        weighed.append(link._replace(score=link.score + (A * denials or B)))
    if by_rules.mark == "unchanged":
        return by_rules
    return rules.judge(finding, sorted(weighed, key=lambda link: -link.score))


def _restates(difference: Difference, forward: Odds, backward: Odds) -> bool:
    """`forward` takes the conclusion as the premise."""
    if rules.contradicts(difference):
        return False
    if "news" in difference.new.cues - difference.old.cues:
        return min(forward.entailment, backward.entailment) > _LIKELY
    # A finding may say more than the conclusion did.
    least = _SURE if rules.conflicts(difference) else _LIKELY
    return forward.entailment > _LIKELY or backward.entailment > least


def _is_update(link: Link, difference: Difference) -> bool:
    """Whether the rules too see a change, and in a sentence that keeps its whole subject."""
    if link.score < rules.CLOSE or difference.gone & link.claim.subject or difference.added_names:
        return False
    if difference.quantity_changed:
        return difference.one_value_changed and (not difference.added or difference.reports_change)
    return difference.negated and not difference.added & difference.new.subject
