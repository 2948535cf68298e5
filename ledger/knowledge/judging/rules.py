"""The judge that needs no model. In doubt it reports a possible correction."""

from long_term_task.ledger.knowledge.judging.claims import HOLDS, Claim
from long_term_task.ledger.knowledge.judging.differences import Difference, size
from long_term_task.ledger.knowledge.judging.judgement import Judgement
from long_term_task.ledger.knowledge.judging.linking import Link

# Link scores: from RELATED a conclusion may be the one meant, and from CLOSE it is.
RELATED = 0.3
CLOSE = 0.5
_FAINT = 0.15
# What each other sign that two sentences belong together adds to a score.
SIGN = 0.1


def judge(finding: Claim, links: list[Link]) -> Judgement:
    related = [link for link in links[:3] if link.score >= max(_FAINT, 0.8 * links[0].score)]
    verdicts = [_judge_pair(finding, link) for link in related]
    for verdict in verdicts:
        if verdict.mark == "unchanged" and verdict.certain:
            return verdict
    verdicts = [verdict for verdict in verdicts if verdict.mark != "new"]
    if not verdicts:
        return Judgement("new", None, certain=not related or related[0].score < RELATED)
    # A finding that would correct either of two conclusions replaces neither.
    alone = not any(other.certain for other in verdicts[1:])
    return Judgement(verdicts[0].mark, verdicts[0].of, verdicts[0].certain and alone)


def _judge_pair(finding: Claim, link: Link) -> Judgement:
    difference = Difference(link.claim, finding)
    if difference.about_another_thing or not _is_about(link, difference):
        return Judgement("new", None, certain=False)
    if _says_it_holds(difference):
        return Judgement("unchanged", link.of, difference.same_words)
    if conflicts(difference):
        return Judgement("corrected", link.of, _is_plain_correction(difference))
    if _restates(difference):
        return Judgement("unchanged", link.of, difference.same_words)
    return Judgement("corrected", link.of, certain=False)


def _is_about(link: Link, difference: Difference) -> bool:
    """The fewer words two sentences share, the more other signs must tie them together."""
    old, new = difference.old, difference.new
    gone_kinds = {quantity.kind for quantity in difference.gone_quantities}
    was_absent = old.keys("negation") - new.keys("negation") and old.keys("name") & new.content
    signs = (
        new.cues & HOLDS,
        new.cues - {"latest"} or (difference.reports_change and new.tense != "present"),
        difference.quantity_kept,
        any(quantity.kind in gone_kinds for quantity in difference.added_quantities),
        "latest" in old.cues or was_absent,
        difference.substitution and old.keys("verb") & new.keys("verb"),
    )
    shares_only_a_name = size(old.content & new.content) <= 1 and not any(signs)
    if shares_only_a_name and min(size(difference.gone), size(difference.added)) > 1:
        return False
    return link.score + SIGN * (sum(map(bool, signs)) + link.leads) >= RELATED + SIGN


def _says_it_holds(difference: Difference) -> bool:
    """Whether the finding says "still" or "unchanged", and nothing in it says otherwise."""
    old, new = difference.old, difference.new
    if not new.cues & HOLDS or "news" in new.cues or contradicts(difference) or difference.flipped:
        return False
    if difference.substitution or difference.changes - {"pending"}:
        return False
    if difference.quantity_kept:
        return difference.point_kept or difference.figure_kept
    denies = ("same" in new.cues and old.keys("change")) or (new.denials and not old.denials)
    return difference.point_kept and not (denies or difference.changes)


def conflicts(difference: Difference) -> bool:
    return contradicts(difference) or difference.negated or difference.reports_change


def contradicts(difference: Difference) -> bool:
    """The conflicts that no difference of wording explains."""
    return (
        difference.quantity_changed
        or difference.list_changed
        or difference.case_changed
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
        changed = difference.one_value_changed or difference.latest_changed
        return alike and changed and not difference.negated
    if difference.negated or difference.case_changed:
        return alike
    # The longer list holds all that the shorter did, so replacing that loses nothing.
    return difference.list_grew and not difference.reports_change


def _restates(difference: Difference) -> bool:
    gone, added = size(difference.gone), size(difference.added)
    if difference.added_quantities or difference.old.keys("change") - difference.new.keys("change"):
        return False
    if difference.same_words:
        return True
    renamed = difference.gone_names and difference.added_names
    if renamed or difference.substitution or difference.new.cues & HOLDS:
        return False
    if added and difference.new.tense == "past" != difference.old.tense:
        return False  # something has happened, in words that the rules don't know
    if difference.figure_kept or (difference.quantity_kept and difference.point_kept):
        return added <= 3
    if not gone:
        return added <= 2
    return gone <= 1 and added <= 1 if added else difference.point_kept
