"""Fitting values into a line of text, for the ledger and the front ends alike."""

import json
import re
from collections.abc import Mapping
from typing import Any

_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1))
# A terminal's sequences (CSI, OSC and short ones), then all controls but tab, newline and return.
_CODES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
    r"|[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f]"
)
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")


def one_line(text: str) -> str:
    return " ".join(text.splitlines())


def text_or_json(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def shorten(text: str, limit: int) -> str:
    """Keep both ends: an error has its summary at the start and its cause at the end.

    The cut is between lines, unless that would lose too much.
    """
    if len(text) <= limit:
        return text
    if limit < 8:
        return "…"
    ends = (text.rfind("\n", 0, limit // 4 + 1), text.find("\n", 0, limit // 2), limit // 4)
    head = text[: next(end for end in ends if end > 0)]
    tail = text[len(head) + 2 - limit :]
    if (start := tail.find("\n")) >= 0 and len(tail[start:].strip()) >= len(tail) // 4:
        return f"{head}\n…{tail[start:]}"
    return f"{head} … {tail[1:]}"


def without_codes(text: str) -> str:
    return _CODES.sub("", text)


def readable(output: str) -> str:
    """What a program printed, without its colours, and with only a progress bar's last state."""
    lines = without_codes(_TO_FIRST_COLUMN.sub("\r", output)).split("\n")
    last_states = (line.rstrip().rpartition("\r")[2] for line in lines)
    return "\n".join("\n".join(last_states).splitlines()).strip("\n")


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
    cached = used.get("cached_tokens")
    parts = (
        used["usd"] is not None and f"${used['usd']:,.{4 if 0 < used['usd'] < 0.1 else 2}f}",
        used["tokens"] is not None and f"{used['tokens']:,} tokens",
        cached and (f"缓存 {cached:,} tokens" if lang == "zh" else f"{cached:,} cached"),
        used["runs"] and (f"智能体运行 {used['runs']} 次" if lang == "zh" else runs),
    )
    return ("，" if lang == "zh" else ", ").join(part for part in parts if part)


def label_of(item: Any) -> str:
    """A short name for an item of a batch or a feed."""
    if isinstance(item, dict):
        item = next((item[key] for key in ("title", "name", "id") if item.get(key)), item)
    text = " ".join(text_or_json(item).split())
    return text if len(text) <= 80 else f"{text[:79]}…"


def without_traceback(error: str) -> str:
    """Of a failed pytest run, a line for each failure. Of a Python traceback, the exception."""
    if failures := _failed_tests(without_codes(error)):
        return "\n".join(failures)
    is_traceback = "Traceback (most recent call last):" in error
    return re.split(r"\n  .*\n(?! )", error)[-1].strip() if is_traceback else error


def _failed_tests(output: str) -> list[str]:
    """pytest's summary cuts a cause short or omits it, so that comes from the test's own report."""
    reports, *summary = re.split(r"(?m)^=+ short test summary info =+$", output, maxsplit=1)
    failed = re.findall(r"(?m)^((?:FAILED|ERROR) .+?)(?: - (.*))?$", "".join(summary))
    headless, *named = re.split(r"(?m)^_+ (?:ERROR (?:collecting|at \w+ of) )?(\w.*) _+$", reports)
    lines = []
    for test, brief in failed:
        own = (
            report
            for name, report in zip(named[::2], named[1::2], strict=True)
            if test.replace("::", ".").endswith((f".{name}", f" {name}"))
        )
        # Only the end of the output is kept, so a long report has lost its heading.
        cause = _raised_in(next(own, headless if len(failed) == 1 else "")) or brief
        lines.append(f"{test} - {cause}" if cause else test)
    return lines


def _raised_in(report: str) -> str:
    """The exception is the least indented of the last lines that are marked `E`."""
    marked = re.findall(r"(?m)(?:^E(?: .*)?\n)+", report)
    lines = [line[1:] for line in "".join(marked[-1:]).splitlines() if line[1:].strip()]
    return min(lines, key=lambda line: len(line) - len(line.lstrip()), default="").strip()
