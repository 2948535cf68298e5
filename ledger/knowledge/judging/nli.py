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
_LEAST = 0.1
_LIKELY = 0.5
_SURE = 0.9


def judge(finding: Claim, links: list[Link], model: Model) -> Judgement:
    """The model confirms restatements, and strengthens the links that it finds contradicted."""
    by_rules = rules.judge(finding, links)
    if by_rules.certain and by_rules.mark != "new":
        return by_rules
    weighed, confirmed = [], by_rules.of if by_rules.mark == "unchanged" else None
    for link in (each for each in links[:2] if each.score >= max(_LEAST, 0.7 * links[0].score)):
        difference = Difference(link.claim, finding)
        # The model misreads one sentence about two subjects as entailment or contradiction.
        one_pattern = difference.substitution or difference.quantity_changed
        if difference.about_another_thing and one_pattern:
            weighed.append(link)
            continue
        texts = (link.claim.text, finding.text)
        forward, backward = model([texts, texts[::-1]])
        least, most = sorted((forward.contradiction, backward.contradiction))
        if most <= _LIKELY and _restates(difference, forward.entailment, backward.entailment):
            mutual = min(forward.entailment, backward.entailment) > _SURE
            return Judgement("unchanged", link.of, mutual)
        overruled = link.of == confirmed and not difference.quantity_kept
        if least > _SURE and (overruled or _is_update(link, difference)):
            return Judgement("corrected", link.of, certain=not overruled)
        steps = (forward.contradiction > _LIKELY) + (least > _LIKELY) - (most <= _LIKELY)
        weighed.append(link._replace(score=link.score + rules.SIGN * steps))
    weighed.sort(key=lambda link: -link.score)
    return rules.judge(finding, weighed) if confirmed is None else by_rules


def _restates(difference: Difference, forward: float, backward: float) -> bool:
    """`forward` is how likely the conclusion entails the finding, which may also say more."""
    if rules.contradicts(difference):
        return False
    if "news" in difference.new.cues - difference.old.cues:
        return min(forward, backward) > _LIKELY
    return forward > _LIKELY or backward > (_SURE if rules.conflicts(difference) else _LIKELY)


def _is_update(link: Link, difference: Difference) -> bool:
    """Whether the rules too see a change, and in a sentence that keeps its whole subject."""
    if link.score < rules.CLOSE or difference.gone & link.claim.subject or difference.added_names:
        return False
    if difference.quantity_changed:
        return difference.one_value_changed and (not difference.added or difference.reports_change)
    return difference.negated and not difference.added & difference.new.subject
