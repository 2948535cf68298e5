"""What makes two items the same one, for `only_new`."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from long_term_task.ledger.errors import InvalidInputError


def of_item(only_new: bool | str, item: Any) -> str:
    own = item.get("id") if only_new is True and isinstance(item, dict) else None
    return digest(compared(only_new, item) if own in (None, "") else own)


def compared(only_new: bool | str, value: Any) -> Any:
    """What the path picks, if there is one."""
    if not isinstance(only_new, str):
        return value
    import jmespath

    if (found := jmespath.search(only_new, value)) in (None, ""):
        raise InvalidInputError(
            f"`only_new: {only_new}` finds nothing in "
            f"{json.dumps(value, ensure_ascii=False)[:200]}. Correct the path."
        )
    return found


def digest(identity: Any) -> str:
    """The id 7 is the id "7", since an agent that copies one may write either."""
    text = identity if isinstance(identity, str) else json.dumps(identity, sort_keys=True)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def parts_of(value: Any) -> Iterator[Any]:
    """The value and all that is in it."""
    left = [value]
    while left:
        yield (part := left.pop())
        left += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
