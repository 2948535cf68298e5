"""The judge that needs no model. In doubt it reports a possible correction."""

from long_term_task.ledger.knowledge.judging.claims import Claim
from long_term_task.ledger.knowledge.judging.differences import Difference, size
from long_term_task.ledger.knowledge.judging.judgement import Judgement
from long_term_task.ledger.knowledge.judging.linking import Link

# Link scores: below RELATED a conclusion is about something else; from CLOSE it is the one meant.
RELATED = 0.3
CLOSE = 0.5
_LOOSE = 0.4


def judge(finding: Claim, links: list[Link]) -> Judgement:
    related = [link for link in links[:3] if link.score >= max(RELATED, 0.8 * links[0].score)]
    verdicts = [judge_pair(finding, link) for link in related]
    verdicts = [verdict for verdict in verdicts if verdict.mark != "new"]
    if not verdicts:
        return Judgement("new", None, certain=not related)
    for verdict in verdicts:
        if verdict.mark == "unchanged" and verdict.certain:
            return verdict
    # A finding that would correct either of two conclusions replaces neither.
    alone = not any(other.certain for other in verdicts[1:])
    return Judgement(verdicts[0].mark, verdicts[0].of, verdicts[0].certain and alone)


def judge_pair(finding: Claim, link: Link) -> Judgement:
    """Judge a finding against one conclusion."""
    difference = Difference(link.claim, finding)
    if difference.about_another_thing or (link.score < _LOOSE and _shares_only_a_name(difference)):
        return Judgement("new", None, certain=False)
    if conflicts(difference):
        return Judgement("corrected", link.of, _is_plain_correction(difference))
    if _restates(difference):
        return Judgement("unchanged", link.of, difference.same_words)
    return Judgement("corrected", link.of, certain=False)


def _shares_only_a_name(difference: Difference) -> bool:
    if difference.substitution or difference.quantity_kept or difference.reports_change:
        return False
    return min(size(difference.gone), size(difference.added)) >= 2


def conflicts(difference: Difference) -> bool:
    return contradicts(difference) or difference.negated or difference.reports_change


def contradicts(difference: Difference) -> bool:
    """The conflicts that no difference of wording explains."""
    return (
        difference.quantity_changed
        or difference.list_changed
        or difference.roles_swapped
        or difference.limit_changed
        or (difference.negated and difference.same_words)
    )


def _is_plain_correction(difference: Difference) -> bool:
    """Whether exactly one thing changed, in a sentence that is otherwise the same."""
    if difference.limit_changed:
        return False
    same_bounds = difference.old.keys("limit") == difference.new.keys("limit")
    alike = difference.same_words and same_bounds
    if difference.gone_quantities or difference.added_quantities:
        return alike and not difference.negated and difference.one_value_changed
    if difference.negated:
        return alike
    # The longer list holds all that the shorter did, so replacing that loses nothing.
    return difference.list_grew and not difference.reports_change


def _restates(difference: Difference) -> bool:
    gone, added = size(difference.gone), size(difference.added)
    if difference.added_quantities or difference.old.keys("change") - difference.new.keys("change"):
        return False
    if difference.same_words:
        return True
    if difference.substitution or (difference.gone_names and difference.added_names):
        return False
    if added and difference.new.tense == "past" != difference.old.tense:
        return False  # something has happened, in words that the rules don't know
    if difference.quantity_kept:
        return added <= 3
    if not gone:
        return added <= 1.5
    return not added or (gone <= 1 and added <= 1)
