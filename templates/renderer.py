"""Rendering a template in a task's language."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from long_term_task.ledger.times import format_duration
from long_term_task.templates import markdown

_CHINESE = re.compile(r"[\u4e00-\u9fff]")


def language_of(chosen: str | None, texts: Iterable[str]) -> str:
    return chosen or ("zh" if any(map(_CHINESE.search, texts)) else "en")


def render(name: str, lang: str, /, **values: Any) -> str:
    """`name` is like `report.md`, for the file `report.<lang>.md.j2`."""
    stem, _, form = name.partition(".")
    template = _environment().get_template(f"{stem}.{lang}.{form}.j2")
    return template.render(values).strip() + "\n"


@cache
def _environment() -> jinja2.Environment:
    environment = ImmutableSandboxedEnvironment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: markdown.escape(value) if isinstance(value, str) else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": format_duration, "local": _local, "excerpt": _excerpt}
    return environment


def _local(moment: float, timezone: str | None) -> str:
    return datetime.fromtimestamp(moment, ZoneInfo(timezone or "UTC")).isoformat(" ", "minutes")


def _excerpt(value: Any, length: int = 300) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= length else text[: length - 1] + "…"
