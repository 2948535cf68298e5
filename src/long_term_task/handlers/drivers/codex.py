"""Codex, as `codex exec`."""

from __future__ import annotations

import json
import re
import time
from pathlib import Path
from typing import Any

from long_term_task.handlers.drivers import fields, options
from long_term_task.handlers.drivers.base import Driver, Reply, Request, Trouble, needs_person
from long_term_task.handlers.drivers.codex_log import SessionLog
from long_term_task.ledger.execution.endings import Failed, SetBack

_EVENT = re.compile(r"(thread|turn|item)\.\w+|error")
_SUBCOMMANDS = {"resume", "fork", "review"}
_MODEL_OPTIONS = ("-m", "--model", "--local-provider", "-C", "--cd")
_NO_TOOLS = ("-c", "features.shell_tool=false", "-c", 'web_search="disabled"')
_OFFLINE_SECONDS, _OFFLINE_NOTICES = 15, 3
# A failed turn has only a message. Each of these matches the client's words at its start.
_LIMITED = re.compile(r"You.ve hit your usage limit")
_OVERFLOWED = re.compile(r"Codex ran out of room")
_NO_LOGIN = re.compile(
    r"unexpected status 40[13]|Missing environment variable"
    r"|Your access token could not be refreshed"
)
_NO_CREDIT = re.compile(r"Quota exceeded|unexpected status 402|Your workspace is out of credits")
_CAPPED = re.compile(r"You hit your spend cap")
_UNAVAILABLE = re.compile(
    r"exceeded retry limit|unexpected status (408|429|5\d\d)|We.re currently experiencing high"
    r"|Selected model is at capacity|stream disconnected|Connection failed|request timed out"
    r"|rate limit exceeded"
)
# The stream doesn't show a command that the sandbox refused.
_SANDBOX = (
    "If Codex's sandbox denied its shell or apply_patch, add `--sandbox workspace-write` to "
    "`agent`."
)


class Codex(Driver):
    session_variables = (
        "CODEX_CI",
        "CODEX_INTERNAL_ORIGINATOR_OVERRIDE",
        "CODEX_PERMISSION_PROFILE",
        "CODEX_SANDBOX",
        "CODEX_SANDBOX_NETWORK_DISABLED",
        "CODEX_SESSION_ID",
        "CODEX_THREAD_ID",
        "CODEX_TOOL_CALL_ID",
    )
    how_to_install = "Install it with `npm install -g @openai/codex`, or correct PATH."

    def __init__(self, arguments: list[str], request: Request) -> None:
        if request.tools != "all":
            arguments = [*_read_only(arguments), *(_NO_TOOLS if request.tools == "none" else ())]
        if request.is_follow_up:
            arguments = options.without(arguments, "--output-schema")
        super().__init__(arguments, request)
        self.has_events = True
        self._is_saved = "--ephemeral" not in self.arguments
        self._has_subcommand = bool(_SUBCOMMANDS.intersection(self.arguments))
        self._has_own_schema = options.has(self.arguments, "--output-schema")
        home = request.env.get("CODEX_HOME") or Path(request.env.get("HOME", "/"), ".codex")
        self._log = SessionLog(Path(request.cwd, home))
        self._tokens_before = self._cached_before = 0
        if request.resume and self._is_saved and not self._has_subcommand:
            self.resumed_id = request.resume["id"]
            self._begin(self.resumed_id)
        self._has_streamed = False
        self._message = self._obstacle = ""
        self._error: str | None = None
        self._offline_at: list[float] = []

    def argv(self) -> list[str]:
        ours = [] if options.has(self.arguments, "--json", "--experimental-json") else ["--json"]
        if not self._has_own_schema:
            path = self.request.folder / "schema.json"
            path.write_text(json.dumps(self.request.strict_schema), "utf-8")
            ours += ["--output-schema", str(path)]
        # After the user's, since one that takes several values would swallow `resume`.
        words = [*ours, *self.arguments] if self._has_subcommand else [*self.arguments, *ours]
        resume = ["resume", self.resumed_id] if self.resumed_id else []
        return ["codex", "exec", "--skip-git-repo-check", *words, *resume, "-"]

    def read_event(self, event: dict[str, Any]) -> bool:
        if not _EVENT.fullmatch(kind := fields.text(event.get("type"))):
            return False
        self._has_streamed = True
        if kind == "thread.started" and self._is_saved:
            self._begin(fields.session_id(event.get("thread_id")))
        elif kind in ("item.started", "item.completed"):
            self._read_item(fields.mapping(event.get("item")), kind == "item.completed")
        elif kind == "error":
            self._read_error(fields.text(event.get("message")))
        elif kind == "turn.failed":
            error = event.get("error")
            self._error = fields.text(fields.mapping(error).get("message") or error)
        elif kind == "turn.completed":
            self.is_answering, self.outage = True, None
            self._offline_at.clear()
            self._count(event.get("usage"))
        return True

    def poll(self) -> None:
        self._log.read()
        self._count(self._log.usage)
        if self._offline_at and (
            len(self._offline_at) >= _OFFLINE_NOTICES
            or time.monotonic() - self._offline_at[0] > _OFFLINE_SECONDS
        ):
            self.halt = self.outage  # It would wait for ever.

    def ending(self, stdout: str) -> Reply | Trouble:
        if (error := self._error) is None:
            if not self._has_streamed:
                return Reply(stdout)
            mode = options.value(self.arguments, "-s", "--sandbox") or "read-only"
            obstacle = self._obstacle or (_SANDBOX if mode == "read-only" else "")
            return Reply(self._message, obstacle)
        said = f"Codex: {error}"
        if _NO_CREDIT.match(error):
            return needs_person(said, "Add credit to its account.")
        if _CAPPED.match(error):
            return needs_person(said, "Then run the task again.")
        if _LIMITED.match(error):
            return SetBack("usage_limit", said, self._log.reset_at)
        if _OVERFLOWED.match(error):
            return SetBack("context_overflow", said)
        if _NO_LOGIN.match(error):
            return needs_person(said, "Run `codex login`, or correct its API key.")
        if _UNAVAILABLE.match(error):
            return SetBack("unavailable", said)
        return Failed(f"The agent failed ({error}).")

    def _begin(self, thread_id: str | None) -> None:
        if thread_id == self.session_id:
            return
        resume = self.request.resume
        earlier = resume if resume and resume["id"] == thread_id else None
        self.session_id = thread_id
        self.session_tokens = self._tokens_before = fields.total(earlier, "tokens") or 0
        self._cached_before = fields.total(earlier, "cached_tokens") or 0
        self.session_cached_tokens = self._cached_before
        self._log.follow(thread_id, from_end=thread_id == self.resumed_id)

    def _count(self, usage: Any) -> None:
        """Codex counts from the start of the session, and its input includes the cache reads."""
        if (total := fields.total(usage, "input_tokens", "output_tokens")) is None:
            return
        cached = fields.total(usage, "cached_input_tokens") or 0
        self.session_tokens = max(total, self.session_tokens)
        self.session_cached_tokens = max(cached, self.session_cached_tokens)
        in_run = self.session_tokens - self._tokens_before
        self.cached_tokens = min(self.session_cached_tokens - self._cached_before, in_run)
        self.tokens = in_run - self.cached_tokens

    def _read_error(self, message: str) -> None:
        self.request.show("client", message)
        if message.startswith("Reconnecting"):
            self.outage = SetBack("unavailable", f"Codex: {message}")
            if message.startswith("Reconnecting... waiting for network"):
                self._offline_at = [*self._offline_at[:_OFFLINE_NOTICES], time.monotonic()]

    def _read_item(self, item: dict[str, Any], is_complete: bool) -> None:
        kind, show = item.get("type"), self.request.show
        if kind == "error":
            show("client", fields.text(item.get("message")))
            return
        self.is_answering, self.outage = kind == "agent_message", None
        self._offline_at.clear()
        if kind == "agent_message" and is_complete:
            self._message = fields.text(item.get("text"))
            show("says", self._message)
        elif kind == "command_execution" and not is_complete:
            show("calls", fields.text(item.get("command")))
        elif kind == "command_execution":
            show("gets", fields.text(item.get("aggregated_output")))
        elif kind == "file_change" and is_complete:
            paths = ", ".join(
                fields.text(c.get("path")) for c in fields.mappings(item.get("changes"))
            )
            show("calls", f"apply_patch {paths}")
        elif kind == "mcp_tool_call":
            self._read_mcp_call(item, is_complete)
        elif kind in ("web_search", "todo_list") and is_complete:
            show("calls", f"{kind} {fields.text(item.get('query') or item.get('items'))}")

    def _read_mcp_call(self, item: dict[str, Any], is_complete: bool) -> None:
        server = item.get("server")
        tool = f"{server}.{item.get('tool')}"
        if not is_complete:
            self.request.show("calls", f"{tool} {fields.text(item.get('arguments'))}")
            return
        error = fields.text(fields.mapping(item.get("error")).get("message"))
        self.request.show("gets", error or fields.text(item.get("result")))
        if error.startswith("MCP tool call cancelled"):
            setting = f'mcp_servers.{server}.default_tools_approval_mode="approve"'
            self._obstacle = (
                f"Codex was denied {tool}. To allow it, add `-c '{setting}'` to `agent`."
            )


def _read_only(arguments: list[str]) -> list[str]:
    kept = options.only(arguments, *_MODEL_OPTIONS, flags=("--oss",))
    for name, setting in options.pairs(arguments, "-c", "--config"):
        if setting.startswith("model"):
            kept += [name, setting]
    return [*kept, "--sandbox", "read-only"]
