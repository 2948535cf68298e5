"""How a finding differs from one conclusion."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, pairwise

from rapidfuzz.distance import Indel, Postfix, Prefix

from long_term_task.ledger.knowledge.judging.claims import HOLDS, Claim, is_han
from long_term_task.ledger.knowledge.judging.quantities import BARE, Quantity
from long_term_task.ledger.knowledge.judging.vocabulary import MEASURE_WORDS, Token

_COPULAS = frozenset({"is", "are", "was", "were", "be", "是", "为", ":", "="})
_BEFORE_A_VALUE = _COPULAS | {"to", "of", "at", "now", "至", "到"}
_TELLING = {"word", "name", "state", "quantity"}
_OPPOSED = (("to", "from"), ("and", "or"), ("和", "或"), ("is", "was"), ("are", "were"))


def size(keys: set[str]) -> float:
    """A count of words, in which a Chinese character is half of one."""
    return sum(0.5 if len(key) == 1 and is_han(key) else 1 for key in keys)


class Difference:
    def __init__(self, old: Claim, new: Claim) -> None:
        self.old, self.new = old, new
        self.gone, self.added = old.content - new.content, new.content - old.content
        self.same_words = not self.gone and not self.added
        self.gone_names = self.gone & old.keys("name")
        self.added_names = self.added & new.keys("name")
        self.gone_quantities = _disagreeing(old.quantities, new.quantities)
        self.added_quantities = _disagreeing(new.quantities, old.quantities)
        self.quantity_kept = len(self.gone_quantities) < len(old.quantities)
        self.kinds_kept = {quantity.kind for quantity in {*old.quantities} & {*new.quantities}}
        self.figure_kept = bool(self.kinds_kept - BARE)
        # "The bug is there" leaves out the point of "The bug is fixed".
        by_number = self.quantity_kept and not old.predicate & old.keys("state")
        self.point_kept = by_number or bool(old.predicate & new.content)
        # A date that is only added says when, and replaces no figure.
        sorts = {quantity.is_when for quantity in self.gone_quantities}
        self.quantity_changed = any(each.is_when in sorts for each in self.added_quantities)
        # Case counts in a file's name, and where nothing else differs, as it does under a key.
        ours, theirs = ({*claim.code, claim.text[1:].rstrip(".。")} for claim in (old, new))
        lost = {text.lower() for text in ours - theirs}
        self.case_changed = any(text.lower() in lost for text in theirs - ours)
        # One denies the very word that the other affirms.
        self.flipped = bool((old.denied ^ new.denied) & old.content & new.content)
        self.list_grew = not self.gone and _in_list(new, self.added)
        self.changes = new.keys("change") - old.keys("change")
        came_about = {old.tense, new.tense} == {"future", "past"} and not new.cues & HOLDS
        self.reports_change = came_about or bool(self.changes)

    @property
    def negated(self) -> bool:
        if self.same_words and self.old.states == self.new.states:
            return self.old.denials != self.new.denials
        return (self.old.denials + self.new.denials) % 2 == 1

    @property
    def limit_changed(self) -> bool:
        """Whether "at least" became "at most", "and" became "or", or the like."""
        old, new = (c.keys("limit", "filler", "joiner", "verb") for c in (self.old, self.new))
        gone, added = old - new, new - old
        lost, gained = (
            {key.split(":")[0] for key in keys & claim.keys("limit")}
            for keys, claim in ((gone, self.old), (added, self.new))
        )
        if lost & gained or (not self.gone and gained - {"daily"}):
            return True
        return self.same_words and any(
            (a in gone and b in added) or (b in gone and a in added) for a, b in _OPPOSED
        )

    @property
    def list_changed(self) -> bool:
        for claim, odd in ((self.old, self.gone_quantities), (self.new, self.added_quantities)):
            if self.quantity_kept and _in_list(claim, {q.value for q in odd if q.kind in BARE}):
                return True
        if size(self.gone) <= 1 and self.added_names and _in_list(self.new, self.added_names):
            return True
        return self.list_grew or (not self.added and _in_list(self.old, self.gone))

    @cached_property
    def roles_swapped(self) -> bool:
        """Whether two things changed places, as in "A beats B" and "B beats A"."""
        old, new = self.old.with_values, self.new.with_values
        if "than" in self.old.content and "than" in self.new.content:
            (left, right), (new_left, new_right) = _sides(old), _sides(new)
            if (left - right) & (new_right - new_left) and (right - left) & (new_left - new_right):
                return True
        counted, recounted = _counts(old), _counts(new)
        if any(recounted.get(thing, count) != count for thing, count in counted.items()):
            return not self.quantity_changed
        # The passive voice reverses the order, so there an unchanged order means a swap.
        actors = [[t for t in tokens if t.role in ("word", "name")] for tokens in (old, new)]
        passive = [bool(claim.keys("filler") & {"by", "被"}) for claim in (self.old, self.new)]
        if self.same_words and passive[0] != passive[1]:
            return len(actors[0]) > 2 and actors[0][0].key == actors[1][0].key
        if [t.role for t in actors[0]] == ["name", "word", "name"] and self.same_words:
            reversed_ = [t.key for t in actors[0]] == [t.key for t in reversed(actors[1])]
            if reversed_ and "joiner" not in {t.role for t in old}:
                return True
        return _ends_swapped(old, new)

    @cached_property
    def substitution(self) -> tuple[int, int] | None:
        """The span of the conclusion's tokens that was replaced, if the rest is the same."""
        if not self.gone or not self.added:
            return None
        start, old, new = _differing_spans(self.old.tokens, self.new.tokens)
        widest = max(size({t.key for t in span if t.role != "filler"}) for span in (old, new))
        if widest > 3 or len(old) == len(self.old.tokens):
            return None
        return start, start + len(old)

    @cached_property
    def edits(self) -> list[set[str]]:
        """If the sentences share a pattern, the roles of the words at each place that differs."""
        old, new = self.old.with_values, self.new.with_values
        ours, theirs = ([token.key for token in tokens[:200]] for tokens in (old, new))
        if Indel.normalized_similarity(ours, theirs) < 0.55:
            return []
        edits, i, j = [], 0, 0
        for block in Indel.opcodes(ours, theirs).as_matching_blocks():
            # Words that are only put in, before no noun, are mostly a verb: 产量下修为.
            if i < block.a or _TELLING & {token.role for token in old[i : i + 1]}:
                edits.append(
                    _TELLING & {token.role for token in old[i : block.a] + new[j : block.b]}
                )
            i, j = block.a + block.size, block.b + block.size
        return [roles for roles in edits if roles]

    @cached_property
    def about_another_thing(self) -> bool:
        """Whether this is the same sentence pattern about something else."""
        if self.reports_change and not self._parallel:
            return False
        if self._about_another_period():
            return True
        old, subject_end = self.old.tokens, self.old.subject_end
        # "X is the CEO" has one holder, so another subject there is a correction.
        sole = [token.key for token in old[subject_end : subject_end + 2]] == ["is", "the"]
        renamed = self.gone_names & self.old.subject and self.added_names & self.new.subject
        if renamed and self.edits:
            return self.quantity_changed or not sole or len(self.edits) > 1
        if self._parallel:
            return True
        opposite = self.negated and self.old.states != self.new.states
        if not self.substitution or opposite or self.new.cues & HOLDS:
            return False
        start, end = self.substitution
        if start >= subject_end:
            # Two denials can both hold, and so can two figures for two things.
            denied = any(token.negative for token in old[:start]) and not self.negated
            return denied or (self.quantity_changed and end < len(old))
        if self.gone_names and not self.added_names and not is_han(min(self.added)):
            return False  # "the company" may stand for the name
        return self.quantity_changed or (end <= subject_end and not sole)

    @property
    def _parallel(self) -> bool:
        """Whether one place in the pattern names another thing, and a later one gives its value."""
        # "Beta" and "preview" are parts of names as often as not.
        if len(self.edits) < 2 or self.changes - {"pending"} or self.new.cues - self.old.cues:
            return False
        if self.edits[0] == {"quantity"}:
            return self.edits[-1] == {"name"}
        return self.quantity_changed or bool(self.gone_names and self.added_names)

    def _about_another_period(self) -> bool:
        """Figures for two dates are a series, in which the later corrects nothing."""
        changed = (self.gone_quantities, self.added_quantities)
        if "latest" in self.old.cues or not all(any(q.is_when for q in side) for side in changed):
            return False
        gone, added = ({q.kind for q in side if not q.is_when} for side in changed)
        figures = (gone & added | self.kinds_kept - BARE) - {"time", "date", "weekday", "quarter"}
        return bool(self.edits and figures)

    @property
    def latest_changed(self) -> bool:
        """Whether "the latest X is" goes on with another figure, whatever its date."""
        old, new = self.old.with_values, self.new.with_values
        same_subject = any(token.role == "verb" for token in old[: _differing_spans(old, new)[0]])
        figures = sum(not quantity.is_when for quantity in self.gone_quantities)
        return "latest" in self.old.cues and same_subject and self.quantity_changed and figures == 1

    @property
    def one_value_changed(self) -> bool:
        """Whether a single quantity changed, in a place where it can't be naming the subject."""
        if len(self.gone_quantities) != 1 or len(self.added_quantities) != 1:
            return False
        (gone,), (added,) = self.gone_quantities, self.added_quantities
        tokens = self.old.tokens
        places = [place for place, token in enumerate(tokens) if token.role == "quantity"]
        place = places[self.old.quantities.index(gone)]
        # "A store opened on 3 May" leaves room for another on 9 May.
        if gone.kind != added.kind or tokens[0].key in ("a", "an"):
            return False
        before = tokens[place - 1] if place else Token("filler", "")
        # So does "It was tested with 8 GB" for another test. A "?" marks an ambiguous number.
        one_trial = self.old.tense == "past" and before.key in ("with", "on") and not gone.is_when
        if one_trial or "?" in gone.value + added.value:
            return False
        in_predicate = place >= self.old.subject_end
        if gone.is_when:
            one_event = self.old.tense != "past" or tokens[0].key == "the"
            if gone.kind == "weekday":
                one_event = self.old.tense == "future"
            return len(places) == 1 and in_predicate and one_event
        if gone.kind not in BARE:
            return in_predicate
        if before.key in _BEFORE_A_VALUE:
            return True
        if gone.kind == "version" or place + 1 == len(tokens) or before.role == "name":
            return False
        after = tokens[place + 1]
        if is_han(after.key):
            return after.key[0] in MEASURE_WORDS
        return after.role in ("word", "name", "state") and before.key != "the"


def _disagreeing(ours: Sequence[Quantity], theirs: Sequence[Quantity]) -> list[Quantity]:
    left = list((Counter(theirs) - Counter(ours)).elements())
    odd = (Counter(ours) - Counter(theirs)).elements()
    return [quantity for quantity in odd if not any(map(quantity.agrees_with, left[:100]))]


def _in_list(claim: Claim, keys: set[str]) -> bool:
    """Whether one of the words stands beside an "and" or a comma."""
    tokens = claim.with_values
    return any(
        token.role == "joiner" and any(t.key in keys for t in tokens[place - 1 : place + 3])
        for place, token in enumerate(tokens)
        if token.key != "," or claim.keys("joiner") != {","}
    )


def _counts(tokens: list[Token]) -> dict[str, str]:
    """Each word that follows a quantity, with that quantity."""
    after = (pair for pair in pairwise(tokens) if pair[0].role == "quantity")
    return {thing.key: count.key for count, thing in after if thing.role in ("word", "state")}


def _ends_swapped(old: list[Token], new: list[Token]) -> bool:
    """Whether X-M-Y became Y-M-X, where M is more than an "and" or an "is"."""
    _, old, new = _differing_spans(old, new)
    if len(old) != len(new) or len(old) > 60:
        return False
    ours, theirs = ([(t.key, t.negative) for t in tokens] for tokens in (old, new))
    for first, second in combinations(range(1, len(old)), 2):
        if theirs == ours[second:] + ours[first:second] + ours[:first]:
            roles = {token.role for token in old[first:second]}
            listed = "joiner" in roles and not roles & {"verb", "quantity", "state", "negation"}
            return not listed and not {token.key for token in old[first:second]} <= _COPULAS
    return False


def _sides(tokens: list[Token]) -> tuple[set[str], set[str]]:
    keys = [token.key for token in tokens if token.role in ("word", "name")]
    place = keys.index("than")
    return set(keys[:place]), set(keys[place + 1 :])


def _differing_spans(old: list[Token], new: list[Token]) -> tuple[int, list[Token], list[Token]]:
    """Where the two start to differ, and what each holds between their common start and end."""
    ours, theirs = ([(t.key, t.negative) for t in tokens] for tokens in (old, new))
    start = Prefix.similarity(ours, theirs)
    tail = Postfix.similarity(ours[start:], theirs[start:])
    return start, old[start : len(old) - tail], new[start : len(new) - tail]
