"""Read a log's lines, last first, until the last few requests are found."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from long_term_task.ledger import textfile
from long_term_task.transcripts import formats, turns
from long_term_task.transcripts.files import MIB, Lines
from long_term_task.transcripts.formats import Event, Record

_REQUESTS = 8
_LAST_LINES = 40
# The work budget is a count, not a time, so a busy machine gives the same answer. A unit is about
# the cost of parsing two bytes.
_EFFORT = 20 * MIB
_LINE_EFFORT = 1_000
_RECORD_EFFORT = 1_500
_TOOL_OUTPUT = re.compile(rb'"(?:tool_result|toolResult|function_call_output)"')
_IDS = re.compile(rb'"id": ?"([^"]*)", ?"parentId": ?"([^"]*)"')
_TEXT_FIELDS = ("text", "content", "message", "msg", "body", "prompt", "response", "summary")


@dataclass
class Log:
    events: list[Event] = field(default_factory=list)
    last_lines: list[str] = field(default_factory=list)
    has_gap: bool = False


def read(lines: Lines) -> Log:
    log = Log()
    requests = 0
    known = False
    of_subagents: list[Event] = []
    for record in _active_branch(_records(lines, log)):
        known = known or formats.is_known(record)
        events = formats.events_of(record)
        if record.get("isSidechain"):
            of_subagents += [] if log.events else reversed(events)
            continue
        if Event("reset") in events and requests:
            break
        for event in reversed(events):
            # Codex writes each message twice.
            if event.kind != "reset" and log.events[-1:] != [event]:
                log.events.append(event)
                requests += event.kind == "request" and not turns.is_continuation(event.text)
        if requests >= _REQUESTS:
            break
    log.events = (log.events or of_subagents)[::-1]  # A subagent's own log has nothing else.
    log.last_lines = [] if known else log.last_lines[::-1]
    return log


def _records(lines: Lines, log: Log) -> Iterator[Record]:
    effort = 0
    while True:
        try:
            line = lines.send(True if effort > _EFFORT else None)
        except StopIteration:
            return
        effort += _LINE_EFFORT
        if line is None:
            log.has_gap, effort = True, 0
        elif len(line) > 2_000 and line.startswith(b"{") and _TOOL_OUTPUT.search(line, 0, 600):
            effort += len(line) // 16
            if ids := _IDS.search(line, 0, 200):
                yield {
                    "id": textfile.decode_output(ids[1]),
                    "parentId": textfile.decode_output(ids[2]),
                }
        else:
            effort += _RECORD_EFFORT + len(line) // 2
            text = textfile.decode_output(line).strip(" \t\r")
            record = _parsed(text)
            if len(log.last_lines) < _LAST_LINES and not log.has_gap:
                log.last_lines += _readable(text, record)
            if record:
                yield record


def _parsed(text: str) -> Record | None:
    try:
        return dict(json.loads(text, strict=False)) if text.startswith("{") else None
    except (ValueError, RecursionError):
        return None


def _readable(text: str, record: Record | None) -> list[str]:
    """A line of an unknown format: plain text as it is, and of JSON only the words."""
    if record is not None:
        # An event that has no words is bookkeeping, such as the start of a session.
        fields = {} if "type" in record else record
        text = " ".join(_words(record, 4)) or ", ".join(
            f"{key}: {value}" for key, value in fields.items() if isinstance(value, str)
        )
    elif text.startswith('{"'):
        return []  # half written
    return [formats.bounded(text)] if text else []


def _words(value: object, depth: int) -> Iterator[str]:
    if depth and isinstance(value, dict):
        for key, inner in value.items():
            if isinstance(inner, str) and key in _TEXT_FIELDS:
                yield inner
            yield from _words(inner, depth - 1)
    elif depth and isinstance(value, list):
        for inner in value:
            yield from _words(inner, depth - 1)


def _active_branch(records: Iterator[Record]) -> Iterator[Record]:
    """OpenClaw's records form a tree, and an abandoned branch is no part of the conversation."""
    wanted = None
    skipped: list[Record] = []
    for record in records:
        if "parentId" not in record:
            yield record
        elif wanted is not None and record.get("id") != wanted:
            if formats.events_of(record):
                skipped.append(record)
        else:
            skipped.clear()
            wanted = record.get("targetId" if record.get("type") == "leaf" else "parentId")
            yield record
    yield from skipped  # The parent's line was damaged or unread, so fall back on file order.
