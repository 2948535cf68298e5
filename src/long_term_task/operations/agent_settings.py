"""ltt's entries in an agent's settings files. With no command, an edit takes the entries out."""

from __future__ import annotations

import copy
import json
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, MutableMapping
from typing import Any

import tomlkit

Settings = MutableMapping[str, Any]
_NAMES_ONLY = "omit_skill_descriptions"
_OUR_HOOK = re.compile(r"((.*/)?ltt|.* -m long_term_task) hook( --work-dir)?")


def edited(name: str, text: str, edit: Callable[[Settings], None]) -> str:
    """`text` after the edit: the same if nothing changes, and empty if nothing is left."""
    is_toml = name.endswith(".toml")
    data = tomllib.loads(text) if is_toml else json.loads(text.strip() or "{}")
    if not isinstance(data, dict):
        raise ValueError("it must hold an object")
    before = copy.deepcopy(data)
    edit(data)
    if data == before:
        return text
    if is_toml:
        edit(document := tomlkit.parse(text))
        written = tomlkit.dumps(document).rstrip()
        if tomllib.loads(written) != data:  # A table after a dotted key swallows the keys below it.
            raise ValueError(
                "write its servers and features as [mcp_servers.NAME] and [features] tables"
            )
        return written and f"{written}\n"
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    return json.dumps(data, indent=indent, ensure_ascii=False) + "\n" if data else ""


def set_hooks(settings: Settings, command: list[str] | None, timeouts: dict[str, int]) -> None:
    hooks = _section(settings, "hooks")
    for event, timeout in timeouts.items():
        groups = hooks.get(event, [])
        if not _is_list_of_objects(groups) or not all(
            _is_list_of_objects(group.get("hooks", [])) for group in groups
        ):
            raise ValueError(f"`hooks.{event}` must be a list of objects with `hooks` lists")
        ours = [each for group in groups for each in group.get("hooks", []) if _is_our_hook(each)]
        if command and ours:
            for each in ours:  # In place, which keeps the user's timeout and matcher.
                each["command"] = shlex.join(command)
        elif command:
            handler = {"type": "command", "command": shlex.join(command), "timeout": timeout}
            hooks[event] = [*groups, {"hooks": [handler]}]
        elif ours:
            hooks[event] = [left for group in groups if (left := _without(group, ours)) is not None]
            if not hooks[event]:
                del hooks[event]
            if not hooks:
                del settings["hooks"]
    if command:
        settings["hooks"] = hooks


def set_server(settings: Settings, command: list[str] | None, section: str) -> None:
    servers = _section(settings, section)
    entry = _section(servers, "ltt")
    arguments = entry.get("args")
    is_ours = isinstance(arguments, list) and "mcp" in arguments
    if command is None:
        if is_ours:
            del servers["ltt"]
            if not servers:
                del settings[section]
        return
    if entry and not is_ours:
        raise ValueError("another MCP server has the name ltt")
    allowed = ["--allow-commands"] if "--allow-commands" in (arguments or ()) else []
    launch = {"command": command[0], "args": [*command[1:], *allowed]}
    if entry:
        entry.update(launch)
    elif section in settings:
        servers["ltt"] = launch
    else:
        settings[section] = {"ltt": launch}


def set_codex_server(
    settings: Settings, command: list[str] | None, is_required: bool, approved: Collection[str]
) -> None:
    """The user's own values for these keys stay."""
    set_server(settings, command, "mcp_servers")
    if command is None:
        return
    entry = settings["mcp_servers"]["ltt"]
    if is_required:  # Or a turn starts before the server's tools are listed.
        entry.setdefault("required", True)
        entry.setdefault("startup_timeout_sec", 60)
    if approved and "tools" not in entry:
        entry["tools"] = {name: {"approval_mode": "approve"} for name in approved}
    for name in approved:
        tools = _section(entry, "tools")
        if "approval_mode" not in _section(tools, name):
            tools[name] = {**_section(tools, name), "approval_mode": "approve"}


def show_skill_descriptions(settings: Settings) -> bool:
    """Codex lists skills by name alone unless told. False if the user has set this either way."""
    if _NAMES_ONLY in _section(settings, "features"):
        return False
    if "features" in settings:
        settings["features"][_NAMES_ONLY] = False
    else:
        settings["features"] = {_NAMES_ONLY: False}
    return True


def reset_skill_descriptions(settings: Settings) -> None:
    if (features := _section(settings, "features")).get(_NAMES_ONLY) is False:
        del features[_NAMES_ONLY]
        if not features:
            del settings["features"]


def allowed_rules(settings: Settings) -> list[str]:
    rules = _section(settings, "permissions").get("allow", [])
    if not (isinstance(rules, list) and all(isinstance(rule, str) for rule in rules)):
        raise ValueError("`permissions.allow` must be a list of rules")
    return rules


def set_allowed_rules(settings: Settings, rules: list[str]) -> None:
    if rules == allowed_rules(settings):
        return
    permissions = settings.setdefault("permissions", {})
    permissions["allow"] = rules
    if not rules:
        del permissions["allow"]
    if not permissions:
        del settings["permissions"]


def _section(settings: Settings, key: str) -> Settings:
    if not isinstance(section := settings.get(key, {}), MutableMapping):
        raise ValueError(f"`{key}` must hold names with their settings")
    return section


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _without(group: Settings, handlers: list[Settings]) -> Settings | None:
    if not any(each in handlers for each in group.get("hooks", [])):
        return group
    left = [each for each in group["hooks"] if each not in handlers]
    return {**group, "hooks": left} if left else None


def _is_our_hook(handler: Settings) -> bool:
    """Also one from an ltt that lived elsewhere, but not a longer line that the user wrote."""
    try:
        words = shlex.split(str(handler.get("command")))
    except ValueError:
        return False
    if words[-2:-1] == ["--work-dir"]:
        words.pop()
    is_alone = len(words) <= 3 or words[1:3] == ["-P", "-m"]
    return is_alone and bool(_OUR_HOOK.fullmatch(" ".join(words)))
