"""How a finding differs from one conclusion."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

from rapidfuzz.distance import Postfix, Prefix

from long_term_task.ledger.knowledge.judging.claims import Claim, is_han
from long_term_task.ledger.knowledge.judging.quantities import CALENDAR, Quantity
from long_term_task.ledger.knowledge.judging.vocabulary import MEASURE_WORDS, Token

_COPULAS = frozenset({"is", "are", "was", "were", "be", "是", "为", ":", "="})
_BEFORE_A_VALUE = _COPULAS | {"to", "of", "at", "now", "至", "到"}
_OPPOSED = (("to", "from"), ("and", "or"), ("和", "或"), ("is", "was"), ("are", "were"))


def size(keys: set[str]) -> float:
    """A count of words, in which a Chinese character is half of one."""
    return sum(0.5 if len(key) == 1 and is_han(key) else 1 for key in keys)


@dataclass(frozen=True)
class Difference:
    old: Claim
    new: Claim

    @cached_property
    def gone(self) -> set[str]:
        return _unmatched(self.old.content, self.new.content)

    @cached_property
    def added(self) -> set[str]:
        return _unmatched(self.new.content, self.old.content)

    @cached_property
    def same_words(self) -> bool:
        return not self.gone and not self.added

    @cached_property
    def gone_quantities(self) -> list[Quantity]:
        return _disagreeing(self.old.quantities, self.new.quantities)

    @cached_property
    def added_quantities(self) -> list[Quantity]:
        return _disagreeing(self.new.quantities, self.old.quantities)

    @property
    def quantity_changed(self) -> bool:
        return bool(self.gone_quantities and self.added_quantities)

    @property
    def quantity_kept(self) -> bool:
        return len(self.gone_quantities) < len(self.old.quantities)

    @property
    def gone_names(self) -> set[str]:
        return self.gone & self.old.keys("name")

    @property
    def added_names(self) -> set[str]:
        return self.added & self.new.keys("name")

    @property
    def negated(self) -> bool:
        if self.same_words and _states(self.old) == _states(self.new):
            return self.old.denials != self.new.denials
        return (self.old.denials + self.new.denials) % 2 == 1

    @property
    def reports_change(self) -> bool:
        came_about = {self.old.tense, self.new.tense} == {"future", "past"}
        return came_about or bool(self.new.keys("change") - self.old.keys("change"))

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
    def list_grew(self) -> bool:
        return not self.gone and _in_list(self.new, self.added)

    @property
    def list_changed(self) -> bool:
        if size(self.gone) <= 1 and self.added_names and _in_list(self.new, self.added_names):
            return True
        return self.list_grew or (not self.added and _in_list(self.old, self.gone))

    @cached_property
    def roles_swapped(self) -> bool:
        """Whether two things changed places, as in "A beats B" and "B beats A"."""
        old, new = _with_values(self.old), _with_values(self.new)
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
    def about_another_thing(self) -> bool:
        """Whether this is the same sentence pattern about something else."""
        if self.reports_change:
            return False
        if self._about_another_period():
            return True
        old, subject_end = self.old.tokens, self.old.subject_end
        # "X is the CEO" has one holder, so another subject there is a correction.
        sole = [token.key for token in old[subject_end : subject_end + 2]] == ["is", "the"]
        if self.gone_names & self.old.subject and self.added_names & self.new.subject:
            return self.quantity_changed or not sole
        if self.substitution is None:
            return False
        start, end = self.substitution
        if self.negated and self.old.keys("state") != self.new.keys("state"):
            return False
        if start >= subject_end:
            # Two denials can both hold, and so can two figures for two things.
            denied = any(token.negative for token in old[:start]) and not self.negated
            return denied or (self.quantity_changed and end < len(old))
        if self.gone_names and not self.added_names and not is_han(min(self.added)):
            return False  # "the company" may stand for the name
        return self.quantity_changed or (end <= subject_end and not sole)

    def _about_another_period(self) -> bool:
        """Figures for two dates are a series, in which the later corrects nothing."""
        gone, added = (
            {"when" if q.kind in CALENDAR or _is_year(q) else q.kind for q in quantities}
            for quantities in (self.gone_quantities, self.added_quantities)
        )
        return "when" in gone & added and bool(gone & added - {"when", "time"})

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
        in_predicate = place >= self.old.subject_end
        if gone.kind in CALENDAR or _is_year(gone):
            one_event = self.old.tense != "past" or tokens[0].key == "the"
            if gone.kind == "weekday":
                one_event = self.old.tense == "future"
            return len(places) == 1 and in_predicate and one_event
        if gone.kind not in ("number", "version"):
            return in_predicate
        before = tokens[place - 1] if place else Token("filler", "")
        if before.key in _BEFORE_A_VALUE:
            return True
        if gone.kind == "version" or place + 1 == len(tokens) or before.role == "name":
            return False
        after = tokens[place + 1]
        if is_han(after.key):
            return after.key[0] in MEASURE_WORDS
        return after.role in ("word", "name", "state") and before.key != "the"


def _is_year(quantity: Quantity) -> bool:
    return quantity.kind == "number" and len(quantity.value) == 4 and "19" < quantity.value < "21"


def _unmatched(ours: set[str], theirs: set[str]) -> set[str]:
    """Our words that they lack, where "replication" matches "replicate"."""
    roots = {key[: -len(end)] for key in theirs for end in _ENDINGS if key.endswith(end)}
    return {
        key
        for key in ours - theirs
        if not (len(key) > 4 and key in roots)
        and not any(key.removesuffix(end) in theirs for end in _ENDINGS if len(key) > 6)
    }


_ENDINGS = ("ion", "ation", "ment", "ly", "er", "al", "abl")


def _disagreeing(ours: Sequence[Quantity], theirs: Sequence[Quantity]) -> list[Quantity]:
    left = list((Counter(theirs) - Counter(ours)).elements())
    dates = [other for other in left if other.kind == "date"]
    # Only a date can agree without being equal.
    return [
        quantity
        for quantity in (Counter(ours) - Counter(theirs)).elements()
        if not any(map(quantity.agrees_with, left if quantity.kind == "date" else dates))
    ]


def _in_list(claim: Claim, keys: set[str]) -> bool:
    """Whether one of the words stands beside an "and" or a comma."""
    return any(
        token.role == "joiner" and any(t.key in keys for t in claim.tokens[place - 1 : place + 3])
        for place, token in enumerate(claim.tokens)
        if token.key != "," or claim.keys("joiner") != {","}
    )


def _with_values(claim: Claim) -> tuple[Token, ...]:
    values = iter(claim.quantities)
    return tuple(
        Token("quantity", next(values).value) if token.role == "quantity" else token
        for token in claim.tokens
        if token.key not in ("the", "a", "an", "now", "still")
    )


def _states(claim: Claim) -> set[Token]:
    return {token for token in claim.tokens if token.role == "state"}


def _counts(tokens: tuple[Token, ...]) -> dict[str, str]:
    """Each word that follows a quantity, with that quantity."""
    return {
        thing.key: count.key
        for count, thing in pairwise(tokens)
        if count.role == "quantity" and thing.role in ("word", "state")
    }


def _ends_swapped(old: tuple[Token, ...], new: tuple[Token, ...]) -> bool:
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


def _sides(tokens: tuple[Token, ...]) -> tuple[set[str], set[str]]:
    keys = [token.key for token in tokens if token.role in ("word", "name")]
    place = keys.index("than")
    return set(keys[:place]), set(keys[place + 1 :])


def _differing_spans(
    old: tuple[Token, ...], new: tuple[Token, ...]
) -> tuple[int, tuple[Token, ...], tuple[Token, ...]]:
    """Where the two start to differ, and what each holds between their common start and end."""
    ours, theirs = ([(t.key, t.negative) for t in tokens] for tokens in (old, new))
    start = Prefix.similarity(ours, theirs)
    tail = Postfix.similarity(ours[start:], theirs[start:])
    return start, old[start : len(old) - tail], new[start : len(new) - tail]
