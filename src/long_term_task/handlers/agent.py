"""Headless agents: how each is started, and how its answer is read."""

from __future__ import annotations

import json
import re
import shlex
from typing import Any

from long_term_task.handlers import verdict
from long_term_task.handlers.call import OUTPUT_KEYS
from long_term_task.handlers.verdict import Deferred, Failed, json_or_none
from long_term_task.ledger.execution.attempts import Output

# Match blocks of every language, or one's closing fence would look like another's opening one.
_FENCED = re.compile(r"(?ms)^[ \t]*```[ \t]*+([^`\s]*+)[^`\n]*\n(.*?)^[ \t]*```")
_LOOKS_LIKE_OUTPUT = re.compile(r'\s*\{\s*"(result|findings|goals|success)"')


class Agent:
    """`command` is a preset's name with any further arguments, or else a whole command."""

    def __init__(self, command: str | list[str]) -> None:
        self._words = shlex.split(command) if isinstance(command, str) else command
        self._preset = self._words[0].lower() if isinstance(command, str) else None

    def argv(self, cwd: str, timeout: float) -> list[str]:
        """No preset loosens the agent's own permission checks."""
        extra = self._words[1:]
        if self._preset == "claude":
            return ["claude", "-p", "--output-format", "json", *extra]
        if self._preset == "codex":
            return ["codex", "exec", "--skip-git-repo-check", *extra, "-"]
        if self._preset == "openclaw":
            where = ["--cwd", cwd, "--timeout", str(max(round(timeout), 1))]
            return ["openclaw", "agent", "exec", "--message-file", "-", *where, "--json", *extra]
        return self._words

    def final_text(self, stdout: str) -> str | Failed:
        if self._preset == "codex" and "--json" in self._words:
            return _from_codex_events(stdout)
        messages = json_or_none(stdout, strict=False) if self._preset == "claude" else None
        if messages and isinstance(messages, list):
            stdout = json.dumps(messages[-1])  # With --verbose it prints every message.
        if self._preset not in ("claude", "openclaw") or not (envelope := _last_object(stdout)):
            return stdout
        if self._preset == "openclaw":
            text = str(envelope.get("final") or "")
            failed = envelope.get("ok") is False
            cause = envelope.get("error") or envelope.get("status")
        else:
            structured = envelope.get("structured_output")
            text = json.dumps(structured) if structured else str(envelope.get("result") or "")
            cause = envelope.get("subtype")
            failed = bool(envelope.get("is_error")) or str(cause).startswith("error")
            cause = "error" if cause == "success" else cause  # An API error has this subtype.
        return Failed(f"The agent failed ({cause}).\n{text}".strip()) if failed else text


def read_answer(text: str) -> Output | Deferred | Failed:
    """The JSON block that ends the answer, if it has one. Otherwise all of it is the result."""
    blocks = [body for tag, body in _FENCED.findall(text) if tag.lower() in ("", "json")]
    data = _last_object(text) or (_object(blocks[-1]) if blocks else None) or {}
    if not data and blocks and _LOOKS_LIKE_OUTPUT.match(blocks[-1]):
        # Treating it as prose would lose its findings, or report a failure as a success.
        return Failed(f"The answer's last block is not valid JSON. Correct it:\n{blocks[-1]}")
    if data.get("success") is False:
        return Failed(f"The agent could not do it: {data.get('error') or 'it gave no reason'}")
    fields = {key: value for key, value in data.items() if key.lower() in OUTPUT_KEYS}
    return verdict.parse_output(fields, text.strip())


def _from_codex_events(stdout: str) -> str | Failed:
    text = ""
    for event in filter(None, map(_object, stdout.split("\n"))):
        if event.get("type") == "turn.failed":
            return Failed(f"The agent failed ({event.get('error')}).")
        if isinstance(item := event.get("item"), dict) and item.get("type") == "agent_message":
            text = str(item.get("text") or "")
    return text


def _last_object(text: str) -> dict[str, Any] | None:
    return _object(text) or _object(text[text.rfind("\n{") + 1 :])


def _object(text: str) -> dict[str, Any] | None:
    return data if isinstance(data := json_or_none(text, strict=False), dict) else None
