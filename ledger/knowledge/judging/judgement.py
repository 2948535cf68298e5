"""A judge's result for one finding."""

from dataclasses import dataclass

from long_term_task.ledger.types import Mark


@dataclass(frozen=True)
class Judgement:
    """`of` indexes the standing conclusions. An uncertain correction replaces no conclusion."""

    mark: Mark
    of: int | None
    certain: bool
