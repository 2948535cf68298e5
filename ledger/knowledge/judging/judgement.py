"""What a judge says of one finding."""

from dataclasses import dataclass
from typing import Literal

Mark = Literal["new", "corrected", "unchanged"]


@dataclass(frozen=True)
class Judgement:
    """`of` indexes the standing conclusions. An uncertain correction must retire nothing."""

    mark: Mark
    of: int | None
    certain: bool
