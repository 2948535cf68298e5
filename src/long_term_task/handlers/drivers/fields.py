"""Reading a client's JSON, in which any field may be missing or change its type in a release."""

from __future__ import annotations

import json
from typing import Any


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e15 else None


def total(counts: Any, *names: str) -> int | None:
    known = [each for name in names if (each := number(mapping(counts).get(name))) is not None]
    return int(sum(known)) if known else None


def session_id(value: Any) -> str | None:
    """It becomes an argument and a part of a file's name, so it must be a plain word."""
    is_plain = isinstance(value, str) and value[:1].isalnum() and value.replace("-", "").isalnum()
    return value if is_plain and len(value) <= 100 else None
