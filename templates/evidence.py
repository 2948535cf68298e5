"""A finding's evidence in words. A quote shows that the source says it, not that it is true."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_WORDS = {
    "quoted": ("the source says so", "来源有此原文"),
    "not_found": ("⚠ not found in its source", "⚠ 来源中查无此据"),
    "gone": ("⚠ no longer in its source", "⚠ 来源中已无此原文"),
    "none": ("the agent's word", "仅为智能体的说法"),
    "unquoted": ("not checked against a source", "未与来源核对"),
}


def label(item: Mapping[str, Any], lang: str, *, has_sources: bool) -> str:
    """Empty for a finding with no quote in a task with no sources."""
    is_marked = has_sources or item.get("quote") or item["evidence"] != "none"
    is_anothers = item["evidence"] == "none" and not item.get("is_agents")
    return (
        _WORDS["unquoted" if is_anothers else item["evidence"]][lang == "zh"] if is_marked else ""
    )


def warning(delivered: Mapping[str, Any], lang: str) -> str:
    """To stand before a delivered result's text, on a line that may be cut."""
    said = ("(⚠ may repeat what was not found in its source) ", "（⚠ 可能含有查无此据的说法）")
    return said[lang == "zh"] if delivered.get("not_found") else ""


def note(item: Mapping[str, Any], lang: str, *, has_sources: bool) -> str:
    """The label and the source in brackets, to follow a finding on its line."""
    if not (said := label(item, lang, has_sources=has_sources)):
        return ""
    source = " ".join((item.get("source") or "").split())[:200]
    if lang == "zh":
        return f"（{said}：{source}）" if source else f"（{said}）"
    return f" ({said}: {source})" if source else f" ({said})"
