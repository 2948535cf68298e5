"""Finds the standing conclusions that a finding may be about."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from long_term_task.ledger.knowledge.judging.claims import HAN, Claim, normalize, read
from long_term_task.ledger.knowledge.judging.vocabulary import stem

SHORTLIST = 16
# Index entries visited for one finding, rarest words first. Common words don't discriminate.
_VISITS = 6_000
_WORD = re.compile(rf"[^\W{HAN}]+")
_HAN_PAIR = re.compile(rf"(?=([{HAN}]{{2}}))")


class Link(NamedTuple):
    """`score` runs from 0, nothing shared, to 1. A link `leads` if no other comes near it."""

    of: int
    claim: Claim
    score: float
    leads: bool = False


class Conclusions:
    """The standing conclusions. Only those on some finding's shortlist are read in full."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = [normalize(text) for text in texts]
        self._places = {text.rstrip(".。!"): place for place, text in enumerate(self._texts)}
        self._claims: dict[int, Claim] = {}

    def repeated_by(self, finding: str) -> int | None:
        return self._places.get(normalize(finding).rstrip(".。!"))

    def links(self, finding: Claim) -> list[Link]:
        """The conclusions that share something with the finding, closest first."""
        claims = {place: self._claim(place) for place in self._shortlist(finding.text)}
        uses = Counter(term for claim in claims.values() for term in claim.terms)

        def weights(claim: Claim) -> dict[str, float]:
            # What many conclusions mention, such as the topic's name, gets a low weight.
            return {
                term: weight * max(0.3, max(uses[term], 1) ** -0.6)
                for term, weight in claim.terms.items()
            }

        ours = weights(finding)
        links = []
        for place, claim in claims.items():
            if shared := math.fsum(ours[term] for term in ours.keys() & claim.terms.keys()):
                whole = math.sqrt(sum(ours.values()) * sum(weights(claim).values()))
                links.append(Link(place, claim, shared / whole))
        links.sort(key=lambda link: (-link.score, -link.of))
        if links and len(claims) > 3 and all(2 * link.score < links[0].score for link in links[1:]):
            links[0] = links[0]._replace(leads=True)
        return links

    def _claim(self, place: int) -> Claim:
        if place not in self._claims:
            self._claims[place] = read(self._texts[place])
        return self._claims[place]

    def _shortlist(self, text: str) -> Sequence[int]:
        if len(self._texts) <= SHORTLIST:
            return range(len(self._texts))
        index, sizes = self._index
        postings = sorted((index[key] for key in sorted(_keys(text)) if key in index), key=len)
        scores: dict[int, float] = defaultdict(float)
        visits = 0
        for places in postings:
            visits += len(places)
            if visits > _VISITS and scores:
                break
            rarity = math.log(1 + len(self._texts) / len(places))
            for place in places:
                scores[place] += rarity
        return heapq.nlargest(SHORTLIST, scores, key=lambda place: scores[place] / sizes[place])

    @cached_property
    def _index(self) -> tuple[dict[str, list[int]], list[float]]:
        index = defaultdict(list)
        sizes = []
        for place, text in enumerate(self._texts):
            keys = _keys(text)
            sizes.append(math.sqrt(len(keys)))
            for key in keys:
                index[key].append(place)
        return index, sizes


def _keys(text: str) -> set[str]:
    return {*map(stem, _WORD.findall(text.lower())), *_HAN_PAIR.findall(text)}
