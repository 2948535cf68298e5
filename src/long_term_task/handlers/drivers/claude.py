"""Claude Code, as `claude -p`."""

from __future__ import annotations

import json
import re
import shlex
from contextlib import suppress
from datetime import datetime
from typing import Any, ClassVar

from long_term_task.handlers.drivers import claude_rules, fields, options
from long_term_task.handlers.drivers.base import Driver, Reply, Request, Trouble, needs_person
from long_term_task.handlers.statements import json_or_none, last_object
from long_term_task.ledger.execution.endings import Failed, OverBudget, SetBack

_TOKENS = ("input_tokens", "output_tokens", "cache_creation_input_tokens")
_MODEL_TOKENS = ("inputTokens", "outputTokens", "cacheCreationInputTokens")
_CACHED, _MODEL_CACHED = "cache_read_input_tokens", "cacheReadInputTokens"
# A monthly limit that the account's owner has set. It comes as a plain 400.
_OWN_LIMIT = re.compile(r"reached your specified (?:\w+ )?API usage limits")
_REGAINED = re.compile(r"regain access on (\S+) at (\S+) UTC")
_REFUSED = (401, 403)
_CLOSING_TEXTS = 16
_EVENTS = ("system", "assistant", "user", "rate_limit_event", "result", "stream_event")
_OWN_SESSION = ("--resume", "-r", "--continue", "-c", "--session-id", "--from-pr")
_KEPT_OPTIONS = ("--model", "--fallback-model", "--effort", "--add-dir")
_TOOLS = {"reading": "Read,Grep,Glob", "none": ""}
_NOTHING_ELSE = ("--strict-mcp-config", "--permission-mode", "default")
_ANSWER_TOOL = "StructuredOutput"
_LOG_IN = "Run `claude` and `/login`, or correct its API key."
_LOGIN_TRIES = 3  # A refreshed token may cure the first refusal. The client would try for minutes.
_OPEN_MESSAGES = 64


class Claude(Driver):
    session_variables = (
        "AI_AGENT",
        "CLAUDECODE",
        "CLAUDE_CODE_CHILD_NOTES_DIR",
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_EXECPATH",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "CLAUDE_CODE_SESSION_ATTENDED",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_SSE_PORT",
        "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
        "CLAUDE_EFFORT",
        "CLAUDE_ENV_FILE",
        "CLAUDE_PID",
        "CLAUDE_PLUGIN_DATA",
        "CLAUDE_PLUGIN_ROOT",
        "CLAUDE_PROJECT_DIR",
    )
    # A command in the background would outlast the answer, and then begin another turn.
    settings: ClassVar[dict[str, str]] = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
    how_to_install = "Install it with `npm install -g @anthropic-ai/claude-code`, or correct PATH."

    def __init__(self, arguments: list[str], request: Request) -> None:
        if request.tools != "all":
            kept = options.only(arguments, *_KEPT_OPTIONS, flags=("--bare",))
            arguments = [*kept, "--tools", _TOOLS[request.tools], *_NOTHING_ELSE]
        if request.is_follow_up:
            arguments = options.without(arguments, "--json-schema")
        super().__init__(arguments, request)
        self._format = options.value(arguments, "--output-format")
        self.has_events = self._format != "text"
        self._is_saved = not options.has(arguments, "--no-session-persistence")
        if request.resume and self._is_saved and not options.has(arguments, *_OWN_SESSION):
            self.session_id = self.resumed_id = request.resume["id"]
            self.session_usd = fields.number(dict(request.resume).get("usd")) or 0
            self.denial = fields.text(dict(request.resume).get("denial"))
            self.denied = fields.mapping(dict(request.resume).get("denied"))
        self._usd_before = self.session_usd
        own_cap = fields.number(json_or_none(options.value(arguments, "--max-budget-usd") or ""))
        left = request.usd_left
        self._cap = left if left is not None and (own_cap is None or left <= own_cap) else None
        self._result: dict[str, Any] | None = None
        self._api_error = self._answer = ""
        self._reset_at: float | None = None
        self._message_tokens: dict[str, tuple[int, int]] = {}
        self._settled_tokens = self._settled_cached = 0
        self._structured: Any = None
        self._closing: list[str] = []
        """What it has said since its last tool call. The client may prompt it to say more."""

    def argv(self) -> list[str]:
        checks = filter(None, map(claude_rules.for_command, self.request.checks))
        rules = list(dict.fromkeys([*checks, *self.request.granted]))
        allowed = claude_rules.as_arguments(rules, self.arguments)
        argv = ["claude", *allowed, "--add-dir", str(self.request.folder), "-p"]
        if self._format is None:
            argv += ["--output-format", "stream-json"]
        if self._format in (None, "stream-json") and "--verbose" not in self.arguments:
            argv.append("--verbose")
        if self.has_events and not options.has(self.arguments, "--json-schema"):
            argv += ["--json-schema", json.dumps(self.request.schema)]
        if self.resumed_id:
            argv += ["--resume", self.resumed_id]
        cap = [] if self._cap is None else ["--max-budget-usd", f"{max(self._cap, 1e-6):.6f}"]
        return [*argv, *self.arguments, *cap]  # Of two caps, the last counts.

    def read_event(self, event: dict[str, Any]) -> bool:
        kind = event.get("type")
        if kind not in _EVENTS and not (kind and "session_id" in event):
            return False
        if self._is_saved:
            self.session_id = fields.session_id(event.get("session_id")) or self.session_id
        if kind == "assistant":
            self._read_assistant(event)
        elif kind == "user":
            self._read_tool_results(event)
        elif kind == "system":
            self._read_notice(event)
        elif kind == "rate_limit_event":
            limit = fields.mapping(event.get("rate_limit_info"))
            is_reached = limit.get("status") == "rejected"
            self._reset_at = fields.number(limit.get("resetsAt")) if is_reached else None
        elif kind == "result":
            self._read_result(event)
        return True

    def ending(self, stdout: str) -> Reply | Trouble:
        if self._result is None and self.has_events:
            self._read_whole(stdout)
        if (result := self._result) is None:
            return Reply(stdout)
        subtype = fields.text(result.get("subtype"))
        denied = self.denial = _denied(result) or self.denial
        if denials := fields.mappings(result.get("permission_denials")):
            self.denied = claude_rules.for_denials(denials, self.request.cwd)
        closing = "\n\n".join(dict.fromkeys(self._closing))
        if subtype == "error_max_budget_usd" and self._answer:  # The cap was met by its last step.
            return Reply(self._answer, denied, closing, overrules_status=True)
        if result.get("is_error") or subtype.startswith("error"):
            return self._trouble(result)
        if self._structured:
            return Reply(fields.text(self._structured), denied, closing)
        return Reply(closing, denied)

    def _read_whole(self, stdout: str) -> None:
        """`--output-format json` prints the result, or with `--verbose` a list that ends in it."""
        events = fields.mappings(json_or_none(stdout, strict=False))
        last = events[-1] if events else last_object(stdout) or {}
        is_answer = last.keys() & {"success", "findings", "goals", "passed"}
        if last.keys() & {"is_error", "subtype", "structured_output", "session_id"} or (
            isinstance(last.get("result"), str) and not is_answer
        ):
            for event in [*events[:-1], last | {"type": "result"}]:
                self.read_event(event)

    def _read_assistant(self, event: dict[str, Any]) -> None:
        message = fields.mapping(event.get("message"))
        if event.get("error") or message.get("model") == "<synthetic>":
            self._api_error = fields.text(event.get("error"))  # The result has its text.
            return
        self.outage, self._api_error = None, ""
        self._count(message)
        for block in fields.mappings(message.get("content")):
            if block.get("type") == "text":
                self.request.show("says", fields.text(block.get("text")))
                self.is_answering = not event.get("parent_tool_use_id")
                if self.is_answering:
                    self._note_closing(block.get("text"))
            elif block.get("type") == "tool_use":
                self.is_answering = block.get("name") == _ANSWER_TOOL
                self._answer = fields.text(block.get("input")) if self.is_answering else ""
                if self.is_answering:
                    self.request.show("says", self._answer)
                else:
                    if self._result is None:  # A later turn takes back nothing of an answer.
                        self._closing.clear()
                    self.request.show("calls", f"{block.get('name')} {_brief(block.get('input'))}")
            else:
                self.is_answering = not event.get("parent_tool_use_id")

    def _note_closing(self, said: Any) -> None:
        if text := fields.text(said).strip():
            self._closing = [*self._closing[-_CLOSING_TEXTS:], text]

    def _count(self, message: dict[str, Any]) -> None:
        """Each block of a message repeats the message's usage, and subagents' are interleaved."""
        if (tokens := fields.total(message.get("usage"), *_TOKENS)) is None:
            return
        key = fields.text(message.get("id"))
        cached = fields.total(message.get("usage"), _CACHED) or 0
        tokens_before, cached_before = self._message_tokens.pop(key, (0, 0))
        self.tokens = (self.tokens or 0) + tokens - tokens_before
        self.cached_tokens = (self.cached_tokens or 0) + cached - cached_before
        self._message_tokens[key] = tokens, cached
        if len(self._message_tokens) > _OPEN_MESSAGES:
            del self._message_tokens[next(iter(self._message_tokens))]

    def _read_tool_results(self, event: dict[str, Any]) -> None:
        for block in fields.mappings(fields.mapping(event.get("message")).get("content")):
            if block.get("type") == "tool_result" and not self.is_answering:
                content = block.get("content")
                parts = [fields.text(part.get("text")) for part in fields.mappings(content)]
                self.request.show("gets", "\n".join(parts) if parts else fields.text(content))

    def _read_notice(self, event: dict[str, Any]) -> None:
        if event.get("subtype") == "api_retry":
            status = event.get("error_status")
            cause = f"Claude Code's request failed ({status or 'no connection'})."
            self.request.show("client", f"{cause} It is trying again.")
            if status not in _REFUSED:
                self.outage = SetBack("unavailable", cause)
            elif (fields.number(event.get("attempt")) or 0) >= _LOGIN_TRIES:
                self.halt = needs_person(f"Claude Code's login was refused ({status})", _LOG_IN)
        elif event.get("subtype") == "permission_denied":
            self.request.show("client", f"{event.get('tool_name')} was denied.")

    def _read_result(self, result: dict[str, Any]) -> None:
        self._result, self.is_answering, self.outage = result, True, None
        self._settle_usage(result)
        if structured := result.get("structured_output"):
            self._structured = _merged(self._structured, structured)
        elif not result.get("is_error"):
            self._note_closing(result.get("result"))
        if not self._message_tokens and not result.get("is_error"):  # No step was streamed.
            answer = result.get("structured_output") or result.get("result")
            self.request.show("says", fields.text(answer))

    def _settle_usage(self, result: dict[str, Any]) -> None:
        total = fields.number(result.get("total_cost_usd"))
        if not isinstance(models := result.get("model_usage_since_last_result"), dict):
            self.usd = total
            if (tokens := fields.total(result.get("usage"), *_TOKENS)) is not None:
                self.tokens = max(tokens, self.tokens or 0)
            cached = fields.total(result.get("usage"), _CACHED) or 0
            self.cached_tokens = max(cached, self.cached_tokens or 0)
            return
        self.usd = self.usd or 0
        for used in fields.mappings(list(models.values())):
            self.usd += fields.number(used.get("costUSD")) or 0
            self._settled_tokens += fields.total(used, *_MODEL_TOKENS) or 0
            self._settled_cached += fields.total(used, _MODEL_CACHED) or 0
        self.cached_tokens = max(self._settled_cached, self.cached_tokens or 0)
        self.tokens = max(self._settled_tokens, self.tokens or 0)
        # The total is the whole session's, so it also has the cost of a run that was cut short.
        self.session_usd = max(total or 0, self._usd_before)
        if self.resumed_id:
            self.usd = max(self.usd, self.session_usd - self._usd_before)

    def _trouble(self, result: dict[str, Any]) -> Trouble:
        """In an error's result, the text is the client's own and not the model's."""
        errors = result.get("errors")
        text = fields.text(result.get("result"))
        text = text or (" ".join(map(fields.text, errors)) if isinstance(errors, list) else "")
        subtype, error = result.get("subtype"), result.get("api_error")
        status = fields.number(result.get("api_error_status"))
        said = f"Claude Code: {text}"
        if subtype == "error_max_budget_usd" and self._cap is not None:
            return OverBudget()
        if error == "usage_limit_reached" or (status == 429 and self._reset_at):
            return SetBack("usage_limit", said, self._reset_at)
        if status == 400 and _OWN_LIMIT.search(text):
            return SetBack("usage_limit", said, _regained_at(text))
        if result.get("terminal_reason") == "prompt_too_long":
            return SetBack("context_overflow", said)
        if error == "no_credential" or status in _REFUSED:
            return needs_person(said, _LOG_IN)
        if status == 402 or self._api_error == "billing_error" or text.startswith("Credit balance"):
            return needs_person(said, "Add credit to its account.")
        is_down = error == "connection_failed" or self._api_error == "server_error"
        if is_down or status in (408, 429) or (status or 0) >= 500:
            return SetBack("unavailable", said)
        cause = "error" if subtype == "success" else subtype  # An API error has this subtype.
        return Failed(f"The agent failed ({cause}).\n{text}\n{_denied(result)}".strip())


def _merged(earlier: Any, later: Any) -> Any:
    """Each turn has its own answer. A later one adds to the lists, and keeps what it leaves out."""
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    merged = earlier | {key: value for key, value in later.items() if value is not None}
    for key in ("findings", "retract", "settle", "goals"):
        if isinstance(first := earlier.get(key), list) and isinstance(later.get(key), list):
            merged[key] = first + [each for each in later[key] if each not in first]
    if earlier.get("success") is False:
        merged["success"] = False
    return merged


def _regained_at(text: str) -> float | None:
    if found := _REGAINED.search(text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{found[1]}T{found[2]}Z").timestamp()
    return None


def _brief(given: Any) -> str:
    named = fields.mapping(given)
    return fields.text(named.get("command") or named.get("file_path") or given)


def _denied(result: dict[str, Any]) -> str:
    denials = fields.mappings(result.get("permission_denials"))
    calls = {fields.text(each.get("tool_name")): _brief(each.get("tool_input")) for each in denials}
    if not calls:
        return ""
    remedy = (
        ["--permission-mode", "acceptEdits"] if calls.keys() & claude_rules.EDITING_TOOLS else []
    )
    if others := [tool for tool in calls if tool not in claude_rules.EDITING_TOOLS]:
        remedy += ["--allowedTools", *others]
    named = ", ".join(f"{tool} ({call[:200]})" for tool, call in calls.items())
    return f"Claude Code was denied {named}. To allow that, add `{shlex.join(remedy)}` to `agent`."
