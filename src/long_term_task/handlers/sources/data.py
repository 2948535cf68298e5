"""JSON, and what a JMESPath picks from it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import jmespath

from long_term_task.handlers.sources.request import FetchError
from long_term_task.ledger.execution.identities import parts_of
from long_term_task.ledger.specs import fetching


def parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FetchError(f"The body is not valid JSON ({error}).") from None


def pick(value: Any, select: str | None) -> Any:
    if not select:
        return value
    try:
        picked = jmespath.search(select, value)
    except jmespath.exceptions.JMESPathError as error:
        raise FetchError(f"`select` is not a JMESPath that fits this data: {error}") from None
    for name in _compared_fields(jmespath.compile(select).parsed):
        keys = {key for part in parts_of(value) if isinstance(part, dict) for key in part}
        if keys and name not in keys:
            raise FetchError(fetching.misread_literal(name))
    if _is_only_nulls(picked) or (picked == [] and not _has_empty_list(value, select)):
        raise FetchError(f"`select: {select}` matches nothing. The data may have changed its form.")
    return picked


def _compared_fields(node: Any) -> Iterator[str]:
    """The bare names on the right of a comparison, where a value is usually meant."""
    if isinstance(node, dict):
        if node["type"] == "comparator" and node["children"][1]["type"] == "field":
            yield node["children"][1]["value"]
        for child in node["children"]:
            yield from _compared_fields(child)


def _is_only_nulls(picked: Any) -> bool:
    """What `[].{id: tag}` gives once `tag` has gone."""
    if picked and isinstance(picked, list | dict):
        return all(map(_is_only_nulls, picked.values() if isinstance(picked, dict) else picked))
    return picked is None


def _has_empty_list(value: Any, select: str) -> bool:
    """Whether `[]` is the source's own, or a filter's, and not that of a key which has gone."""
    listed, *projection = re.split(r"\[\*?\]", select, maxsplit=1)
    return not projection or "[?" in select or not jmespath.search(listed or "@", value)
