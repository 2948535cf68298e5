"""Fitting values into a line of text, for the ledger and the front ends alike."""

from collections.abc import Mapping
from typing import Any

_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1))


def one_line(text: str) -> str:
    return " ".join(text.splitlines())


def shorten(text: str, limit: int) -> str:
    """Keep both ends: an error has its summary at the start and its cause at the end."""
    if len(text) <= limit:
        return text
    head = limit // 4
    return f"{text[:head]} … {text[head + 3 - limit :]}"


def format_duration(seconds: float) -> str:
    """The two largest units, such as `1h30m`."""
    if 0 < seconds < 9.95:
        return f"{max(round(seconds, 1), 0.1):g}s"
    rest, parts = max(round(seconds), 0), list[str]()
    for unit, size in _UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def format_usage(used: Mapping[str, Any], lang: str = "en") -> str:
    """Such as `$0.42, 1,200 tokens, 3 agent runs`, without what is unknown."""
    runs = f"{used['runs']} agent run{'s' * (used['runs'] != 1)}"
    parts = (
        used["usd"] is not None and f"${used['usd']:,.{2 if used['usd'] >= 0.1 else 4}f}",
        used["tokens"] is not None and f"{used['tokens']:,} tokens",
        used["runs"] and (f"智能体运行 {used['runs']} 次" if lang == "zh" else runs),
    )
    return ("，" if lang == "zh" else ", ").join(part for part in parts if part)
