"""Claude Code's permission rules: the narrowest one for a call, and how a run is given them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from long_term_task.handlers.drivers import fields, options

EDITING_TOOLS = ("Edit", "MultiEdit", "NotebookEdit", "Write")
# The owner must be able to read all of it in a chat or the inbox.
_LONGEST_RULE_CHARS = 200
_PATTERN = re.compile(r"[][*?!\\()]")


def for_command(command: str) -> str | None:
    """None for a command with a `*`, which in a rule would match other commands too."""
    escaped = re.sub(r"[\\()]", r"\\\g<0>", command.strip())
    return f"Bash({escaped})" if escaped and "*" not in escaped else None


def for_denials(denials: Iterable[Mapping[str, Any]], cwd: str) -> dict[str, str]:
    """Each call under its rule. One is left out if its rule can't be shown as it is."""
    found = {}
    for each in denials:
        tool, given = fields.text(each.get("tool_name")), fields.mapping(each.get("tool_input"))
        rule, call = _for_call(tool, given, cwd)
        if rule and f"{rule}{call}".isprintable() and len(rule) <= _LONGEST_RULE_CHARS:
            found[rule] = call[:_LONGEST_RULE_CHARS]
    return found


def _for_call(tool: str, given: Mapping[str, Any], cwd: str) -> tuple[str | None, str]:
    if tool == "Bash":
        return for_command(command := fields.text(given.get("command")).strip()), command
    if tool == "WebFetch":
        url = fields.text(given.get("url"))
        host = re.fullmatch(r"https?://[\w.:-]+(/.*)?", url) and urlsplit(url).hostname
        return f"WebFetch(domain:{host})" if host else None, f"{tool} {url}"
    if tool in (*EDITING_TOOLS, "Read"):
        named = fields.text(given.get("file_path") or given.get("notebook_path"))
        path = os.path.normpath(os.path.join(cwd, named))
        if tool != "Read" and path.startswith(os.path.join(cwd, "")):
            return "Edit(./**)", f"{tool} {path}"  # Or each file would be another question.
        rule = f"{'Read' if tool == 'Read' else 'Edit'}(/{path})"
        return rule if named and not _PATTERN.search(path) else None, f"{tool} {path}"
    return tool if re.fullmatch(r"WebSearch|mcp__[\w-]+__[\w-]+", tool) else None, tool


def as_arguments(rules: list[str], own_arguments: list[str]) -> list[str]:
    if not options.has(own_arguments, "--settings"):
        return ["--settings", json.dumps({"permissions": {"allow": rules}})] if rules else []
    # The user's settings would replace ours. This option starts another rule after any `)`.
    return [f"--allowedTools={rule}" for rule in rules if ")" not in rule[:-1]]
