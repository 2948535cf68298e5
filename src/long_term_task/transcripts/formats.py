"""Convert one log record of Claude Code, Codex or OpenClaw into conversation events."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

Record = dict[str, Any]
Kind = (
    Literal["request", "reply", "tool", "aborted", "summary", "reset", "heartbeat"]
    | Literal["failed", "shell", "plan", "todo", "todo_id", "status"]
)


@dataclass(frozen=True)
class Event:
    kind: Kind
    text: str = ""
    key: str = ""  # the id of a todo, or of a call
    steps: tuple[tuple[str, str], ...] = ()  # a whole plan: each step with its status


_TEXT_CHARS = 40_000
_AUTOMATED_MESSAGE = re.compile(
    r"<(?:command-|local-command-|bash-|task-notification|system-reminder|environment_context"
    r"|user_instructions|hook_prompt|subagent_notification|skill>)"
    r"|Stop hook feedback:|# AGENTS\.md instructions|Caveat: The messages below"
    r"|Resuming previously interrupted task:"
)
_INJECTED = re.compile(
    r"<(system-reminder|ide_opened_file|ide_selection|environment_context)>.*?(?:</\1>|\Z)"
    r"|<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?(?:<<<END_OPENCLAW_INTERNAL_CONTEXT>>>|\Z)"
    r"|^[^\n]{0,120}(?:⟦openclaw:ctx⟧|\(untrusted[^)\n]*\):)\s*```json.*?```"
    r"|\A# Context from my IDE setup:.*?## My request for Codex:",
    re.DOTALL | re.MULTILINE,
)
_SHELL_TAG = re.compile(r"</?(?:bash-(?:input|stdout|stderr)|user_shell_command)>")
_STAMP = re.compile(r"\[\w{3} \d{4}-\d\d-\d\d \d\d:\d\d[^\]\n]{0,30}\] *")
_SUMMARY_PREAMBLE = re.compile(r"\A(?:This session is being continued|Another language model).*\n")
_TEXT_BLOCKS = ("text", "Text", "input_text", "output_text")


def is_known(record: Record) -> bool:
    marks = ("payload", "sessionId", "parentId", "leafUuid", "messageId")
    return "type" in record and any(key in record for key in marks)


def events_of(record: Record) -> list[Event]:
    try:
        return list(_events(record))
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        # The agents don't document these formats. The error's text could quote a secret.
        logging.getLogger(__name__).debug("Skipped a log record: %s.", type(error).__name__)
        return []


def _events(record: Record) -> Iterator[Event]:
    kind = record.get("type")
    if record.get("isMeta"):
        return
    if kind == "event_msg":
        yield from _codex_event(record["payload"])
    elif kind == "response_item":
        yield from _events(record["payload"])
    elif kind in ("function_call", "custom_tool_call", "local_shell_call"):
        yield _call(record)
    elif kind == "compacted":
        yield from _summary(record["payload"]["message"])
    elif kind == "compaction":
        yield from _summary(record["summary"])
    elif kind == "reset":
        yield Event("reset")
    elif record.get("isCompactSummary"):
        yield from _summary(record["message"]["content"])
    elif kind == "attachment":
        if record["attachment"]["type"] == "queued_command":
            yield from _request(record["attachment"]["prompt"])
    elif isinstance(result := record.get("toolUseResult"), dict) and "task" in result:
        call = record["message"]["content"][0]["tool_use_id"]
        yield Event("todo_id", str(result["task"]["id"]), str(call))
    elif kind in ("user", "assistant", "message", None):
        message = record["message"] if isinstance(record.get("message"), dict) else record
        yield from _message(message.get("role", kind), message)


def _codex_event(payload: Record) -> Iterator[Event]:
    item = payload["item"] if payload["type"] == "item_completed" else payload
    content = item.get("content", item.get("message"))
    if item["type"] in ("UserMessage", "user_message"):
        yield from _request(content)
    elif item["type"] in ("AgentMessage", "agent_message"):
        yield from _reply(content)
    elif item["type"] == "turn_aborted":
        yield Event("aborted")


def _message(role: object, message: Record) -> Iterator[Event]:
    content = message["content"]
    if role == "user":
        yield from _request(content)
    elif role == "assistant" and message.get("model") != "<synthetic>":
        yield from _reply(content)
        for block in content if isinstance(content, list) else ():
            if block.get("type") in ("tool_use", "toolCall"):
                yield _call(block)
        if (ending := message.get("stopReason")) in ("aborted", "error", "length"):
            yield Event("aborted" if ending == "aborted" else "failed")


def _call(call: Record) -> Event:
    name = call.get("name")
    if name not in ("TodoWrite", "update_plan", "progress_card", "TaskCreate", "TaskUpdate"):
        return Event("tool", key=str(call.get("call_id", call.get("id"))))
    given: Any = call.get("input", call.get("arguments"))
    given = json.loads(given) if isinstance(given, str) else given
    if name == "TaskCreate":
        return Event("todo", _text(given["subject"]), str(call.get("id")))
    if name == "TaskUpdate":
        return Event("status", _text(given.get("status")), str(given["taskId"]))
    steps = given["todos" if name == "TodoWrite" else "plan"]
    pairs = ((_text(step.get("step", step.get("content"))), str(step["status"])) for step in steps)
    return Event("plan", steps=tuple(pairs))


def _request(content: object) -> Iterator[Event]:
    text = _INJECTED.sub("", _text(content)).strip()
    if stamp := _STAMP.match(text):
        text = text[stamp.end() :]
    if text.startswith(("[Request interrupted by user", "<turn_aborted>")):
        yield Event("aborted")
    elif text.startswith(("[OpenClaw heartbeat poll]", "Read HEARTBEAT.md")):
        yield Event("heartbeat")
    elif _SHELL_TAG.match(text):  # A command that the user ran, or its output.
        yield Event("shell", _SHELL_TAG.sub("\n", text).strip())
    elif text and not _AUTOMATED_MESSAGE.match(text):
        yield Event("request", text)


def _reply(content: object) -> Iterator[Event]:
    text = re.sub(r"\[\[reply_to[^\]]{0,80}\]\]", "", _text(content)).strip()
    if text not in ("", "NO_REPLY", "HEARTBEAT_OK", "No response requested."):
        yield Event("reply", text)


def _summary(content: object) -> Iterator[Event]:
    if text := _SUMMARY_PREAMBLE.sub("", _text(content)).strip():
        yield Event("summary", text)


def _text(content: object) -> str:
    if isinstance(content, list):
        content = "\n".join(b["text"] for b in content if b.get("type") in _TEXT_BLOCKS)
    return bounded(content) if isinstance(content, str) else ""


def bounded(text: str) -> str:
    """Keep the start of a huge text, and end at a space so that no secret is cut in two."""
    if len(text) <= _TEXT_CHARS:
        return text
    return re.sub(r"\A[!-~]+", "", text[:_TEXT_CHARS][::-1])[::-1] + " …"
