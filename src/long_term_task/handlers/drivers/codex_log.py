"""Codex's log of a session, which alone has the tokens during a turn and a limit's reset time."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from long_term_task import log
from long_term_task.handlers.drivers import fields
from long_term_task.handlers.logs import Lines
from long_term_task.handlers.statements import json_or_none

_LONGEST_LINE_BYTES = 64 << 10


class SessionLog:
    """Its format is internal to Codex. If it can't be read, both figures stay unknown."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._thread_id: str | None = None
        self._path: Path | None = None
        self._offset = 0
        self._lines = Lines(_LONGEST_LINE_BYTES, self._read_line, lambda _: None)
        self.usage: dict[str, Any] = {}
        self.reset_at: float | None = None

    def follow(self, thread_id: str | None, *, from_end: bool) -> None:
        self._thread_id, self._path, self._offset = thread_id, None, 0
        with log.ignoring("find Codex's session log", OSError):
            if from_end and (path := self._find()):
                self._offset = path.stat().st_size

    def read(self) -> None:
        with log.ignoring("read Codex's session log", OSError):
            if path := self._find():
                with path.open("rb") as file:
                    file.seek(self._offset)
                    while chunk := file.read(_LONGEST_LINE_BYTES):
                        self._offset += len(chunk)
                        self._lines.write(chunk)

    def _find(self) -> Path | None:
        if self._thread_id and not self._path:
            pattern = f"sessions/*/*/*/rollout-*-{self._thread_id}.jsonl"
            self._path = next(self._home.glob(pattern), None)
        return self._path

    def _read_line(self, line: bytes) -> None:
        record = fields.mapping(json_or_none(line.decode(errors="replace")))
        payload = fields.mapping(record.get("payload"))
        if payload.get("type") != "token_count":
            return
        used = fields.mapping(payload.get("info")).get("total_token_usage")
        self.usage = fields.mapping(used) or self.usage
        limits = fields.mapping(payload.get("rate_limits"))
        windows = fields.mappings([limits.get("primary"), limits.get("secondary")])
        full = [each for each in windows if (fields.number(each.get("used_percent")) or 0) >= 100]
        resets = [fields.number(each.get("resets_at")) for each in full or windows[:1]]
        self.reset_at = max(filter(None, resets), default=self.reset_at)
