"""How a finding differs from one conclusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz.distance import Postfix, Prefix

from long_term_task.ledger.judging.claims import Claim, is_han
from long_term_task.ledger.judging.quantities import CALENDAR, Quantity
from long_term_task.ledger.judging.vocabulary import Token

_COPULAS = frozenset({"is", "are", "was", "were", "be", "是", "为"})
_BEFORE_A_VALUE = _COPULAS | {"to", "of", "at", "now", "至", "到"}
_OPPOSED = (("to", "from"), ("and", "or"), ("和", "或"), ("will", "was"), ("将", "已"))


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
        return (self.old.denials + self.new.denials) % 2 == 1

    @property
    def reports_change(self) -> bool:
        return bool(self.new.keys("change") - self.old.keys("change"))

    @property
    def limit_changed(self) -> bool:
        """Whether "at least" became "at most", "and" became "or", or the like."""
        old, new = (c.keys("limit", "filler", "joiner", "verb") for c in (self.old, self.new))
        gone, added = old - new, new - old
        scales = [{key.split(":")[0] for key in keys if ":" in key} for keys in (gone, added)]
        if scales[0] & scales[1]:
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
        old, new = _spelt_out(self.old), _spelt_out(self.new)
        if "than" in self.old.content and "than" in self.new.content:
            (left, right), (new_left, new_right) = _sides(old), _sides(new)
            if (left - right) & (new_right - new_left) and (right - left) & (new_left - new_right):
                return True
        start, old, new = _middles(old, new)
        if len(old) != len(new) or len(old) > 60:
            return False
        for first in range(1, len(old) - 1):
            for second in range(first + 1, len(old)):
                between = old[first:second]
                if new == old[second:] + between + old[:first]:
                    roles = {token.role for token in between}
                    listed = "joiner" in roles and not roles & {"verb", "quantity", "state"}
                    return not listed and not {token.key for token in between} <= _COPULAS
        return False

    @cached_property
    def substitution(self) -> tuple[int, int] | None:
        """The span of the conclusion's tokens that was replaced, if the rest is the same."""
        if not self.gone or not self.added:
            return None
        start, old, new = _middles(self.old.tokens, self.new.tokens)
        widest = max(size({t.key for t in span if t.role != "filler"}) for span in (old, new))
        if widest > 3 or len(old) == len(self.old.tokens):
            return None
        return start, start + len(old)

    @cached_property
    def about_another_thing(self) -> bool:
        """Whether this is the same sentence pattern about something else."""
        if self.reports_change:
            return False
        labels = [{k for k in keys if k.startswith("#")} for keys in (self.gone, self.added)]
        subject = {token.key for token in self.old.tokens[: self.old.subject_end]}
        new_subject = {token.key for token in self.new.tokens[: self.new.subject_end]}
        if labels[0] & subject and labels[1] & new_subject:
            return True
        if self._about_another_period():
            return True
        if self.substitution is None:
            return bool(self.gone_names & subject and self.added_names & new_subject)
        start, end = self.substitution
        if self.negated and self.old.keys("state") != self.new.keys("state"):
            return False
        if start >= self.old.subject_end:
            # Two denials can both hold, and so can two figures for two things.
            denied = any(t.negative for t in self.old.tokens[:start]) and not self.negated
            return denied or (self.quantity_changed and end < len(self.old.tokens))
        if self.gone_names and not self.added_names and not is_han(min(self.added)):
            return False  # "the company" may stand for the name
        rest = [token.key for token in self.old.tokens[end : end + 2]]
        if rest == ["is", "the"] and not self.quantity_changed:
            return False  # only one can be "the" something
        return end <= self.old.subject_end or self.quantity_changed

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
        if gone.kind != added.kind or tokens[0].key in ("a", "an"):
            return False
        if gone.kind in CALENDAR or _is_year(gone):
            return len(places) == 1 and place >= self.old.subject_end
        if gone.kind not in ("number", "version"):
            return place >= self.old.subject_end or len(places) == 1
        if place and tokens[place - 1].key in _BEFORE_A_VALUE:
            return True
        counts = place + 1 < len(tokens) and tokens[place + 1].role == "word"
        return counts and gone.kind == "number" and (not place or tokens[place - 1].role != "name")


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
    left = list(theirs)
    disagreeing = []
    for quantity in ours:
        match = next((other for other in left if quantity.agrees_with(other)), None)
        if match is None:
            disagreeing.append(quantity)
        else:
            left.remove(match)
    return disagreeing


def _in_list(claim: Claim, keys: set[str]) -> bool:
    """Whether one of the words stands beside an "and" or a comma."""
    return any(
        token.role == "joiner" and any(t.key in keys for t in claim.tokens[place - 1 : place + 3])
        for place, token in enumerate(claim.tokens)
        if token.key != "," or claim.keys("joiner") != {","}
    )


def _spelt_out(claim: Claim) -> tuple[Token, ...]:
    values = iter(claim.quantities)
    return tuple(
        Token("quantity", next(values).value) if token.role == "quantity" else token
        for token in claim.tokens
        if token.key not in ("the", "a", "an", "now", "still")
    )


def _sides(tokens: tuple[Token, ...]) -> tuple[set[str], set[str]]:
    keys = [token.key for token in tokens if token.role in ("word", "name")]
    place = keys.index("than")
    return set(keys[:place]), set(keys[place + 1 :])


def _middles(
    old: tuple[Token, ...], new: tuple[Token, ...]
) -> tuple[int, tuple[Token, ...], tuple[Token, ...]]:
    """Where the two start to differ, and what each holds between their common start and end."""
    ours, theirs = ([(t.key, t.negative) for t in tokens] for tokens in (old, new))
    start = Prefix.similarity(ours, theirs)
    tail = Postfix.similarity(ours[start:], theirs[start:])
    return start, old[start : len(old) - tail], new[start : len(new) - tail]
