"""What an agent is asked to answer, and reading what it did answer."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from long_term_task.handlers import statements, verdict
from long_term_task.handlers.call import OUTPUT_KEYS
from long_term_task.handlers.drivers.base import Reply
from long_term_task.handlers.statements import last_object, object_or_none
from long_term_task.ledger import limits
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.endings import Deferred, Failed
from long_term_task.ledger.knowledge import drafts
from long_term_task.ledger.knowledge.drafts import Draft
from long_term_task.text import shorten, text_or_json

_NOTES_CHARS = 16_000
# Match blocks of every language, or one's closing fence would look like another's opening one.
_FENCED = re.compile(r"(?ms)^[ \t]*```[ \t]*+([^`\s]*+)[^`\n]*\n(.*?)^[ \t]*```")
_LOOKS_LIKE_OUTPUT = re.compile(r'\s*\{\s*"(result|findings|goals|success|ask|continue)"')


def strict_object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _text_or_null(description: str) -> dict[str, Any]:
    return {"type": ["string", "null"], "description": description}


_TEXTS = {"type": "array", "items": {"type": "string"}}
_ASK = "A question for the owner, only if a wrong guess would be costly."
_QUESTION = {"question": {"type": "string"}, "options": _TEXTS}
_MARKS = {
    "new": {"type": ["boolean", "null"], "description": "True if no conclusion is about this."},
    "corrects": _text_or_null("The id of the conclusion that it replaces."),
    "confirms": _text_or_null("The id of the conclusion that says the same."),
}
_ID = {"id": {"type": "string"}}
# The keys of each list's entries. Only the first is required.
_LISTS = {
    "findings": {
        "text": {"type": "string", "description": "One fact."},
        **_MARKS,
        "key": _text_or_null("A name for what it is about, the same in every cycle."),
        "value": {
            # Claude Code warns of a list of types, unless it is one type and null.
            "anyOf": [{"type": each} for each in ("string", "number", "null")],
            "description": "With `key`: its value.",
        },
        "source": _text_or_null("Where it comes from."),
        "quote": _text_or_null("The source's own words that say so, copied exactly."),
    },
    "retract": {**_ID, "reason": _text_or_null("Why the conclusion no longer holds.")},
    "settle": {**_ID, **_MARKS},
}


def _lists(*, is_strict: bool) -> dict[str, Any]:
    schemas = {}
    for name, keys in _LISTS.items():
        entry = strict_object(keys) | ({} if is_strict else {"required": [*keys][:1]})
        schemas[name] = {"type": "array", "items": {"anyOf": [entry, {"type": "string"}]}}
    return schemas


_COMMON = {
    "success": {"type": "boolean", "description": "True only if the goal is really done."},
    "error": _text_or_null("Why it is not done."),
    "continue": _text_or_null("Only if it needs another session: notes for that session."),
    "retry_after": _text_or_null("Only if the goal must wait: a duration such as 2h."),
    "skip_rest": {"type": ["boolean", "null"], "description": "Only if told to skip other goals."},
}
_PLAN = {
    "later": {**_TEXTS, "description": "Only if told of it: titles of goals for the next cycle."},
    "drop": {**_TEXTS, "description": "Only if told of it: ids of planned goals to remove."},
}
_SCHEMA = {
    "type": "object",
    "properties": {
        **_COMMON,
        "result": {"description": "The result that the prompt asks for: any JSON value."},
        **_lists(is_strict=False),
        "goals": {
            "type": "array",
            "description": "Titles of further goals, or with `continue` its parts.",
        },
        **_PLAN,
        "ask": {"description": f"{_ASK} Text, or an object with `question` and `options`."},
    },
    "required": ["success"],
}
# A strict schema can't say "any value", so one that is not text comes encoded.
_STRICT_SCHEMA = strict_object(
    {
        **_COMMON,
        "result": _text_or_null("The result that the prompt asks for, if that is text."),
        "result_json": _text_or_null("Or else, any other JSON value, written as JSON."),
        **_lists(is_strict=True),
        "goals": _TEXTS,
        **_PLAN,
        "ask": {"anyOf": [{"type": "null"}, strict_object(_QUESTION)], "description": _ASK},
    }
)
SCHEMAS = (_SCHEMA, _STRICT_SCHEMA)


@dataclass(frozen=True)
class Unconfirmed:
    """An answer that counts only if the goal's check passes."""

    output: Output
    reason: str
    denied: dict[str, str] = field(default_factory=dict, compare=False)
    lacks_budget: bool = field(default=False, compare=False)
    """The agent could not be asked again, as a budget or a cap is spent."""


def judge(
    reply: Reply, prompt: str, *, needs_yes: bool
) -> Output | Unconfirmed | Deferred | Failed:
    # A program may echo the prompt, whose examples are not its answer.
    text = reply.text.replace(prompt.strip(), "")
    answer = read_answer(text, reply.preamble)
    if isinstance(answer, Failed):
        return Failed(f"{answer.error}\n{reply.obstacle}".strip())
    if isinstance(answer, Deferred) or statements.success_in(data_in(text)):
        return answer
    if not reply.text.strip():
        doubt = "The agent's answer was empty."
    elif needs_yes:
        doubt = f"The agent did not report success. It said: {reply.text.strip()[-1000:]}"
    else:
        return answer
    return Unconfirmed(answer, f"{doubt}\n{reply.obstacle}".strip())


def read_answer(text: str, preamble: str = "") -> Output | Deferred | Failed:
    """The JSON block that ends the answer, if it has one. Otherwise all of it is the result."""
    data = data_in(text)
    if not data and _LOOKS_LIKE_OUTPUT.match(block := _last_block(text)):
        # Treating it as prose would lose its findings, or report a failure as a success.
        return Failed(f"The answer's last block is not valid JSON. Correct it:\n{block}")
    fields = _output_fields(data)
    # An agent that is to wait hasn't done the goal, and the schema makes it say so.
    for unused in [name for name in ("retry_after", "ask") if fields.get(name) in ("", {}, None)]:
        fields.pop(unused, None)
    is_waiting = fields.keys() & {"retry_after", "ask"}
    if (notes := _notes_in(data)) is None:
        return Failed("`continue` takes text: your notes for the next session. Give them.")
    if not (is_waiting or notes) and (reason := _failure(data, f"{preamble}\n{text}")) is not None:
        return Failed(f"The agent could not do it: {reason or 'it gave no reason'}")
    if isinstance(encoded := data.get("result_json"), str) and encoded.strip():
        try:
            fields["result"] = json.loads(encoded, strict=False)
        except (ValueError, RecursionError):
            return Failed(f"`result_json` is not valid JSON. Correct it:\n{encoded[:1000]}")
    for name in _LISTS:
        if isinstance(fields.get(name), list):
            fields[name] = [_without_nulls(each) for each in fields[name]]
    ending = verdict.parse_output(fields, text.strip())
    if not isinstance(ending, Output):
        return ending
    if notes:  # Even beside a yes, since work that is left is not done.
        return replace(verdict.deferred(ending), notes=notes)
    return replace(ending, is_prose=not data)


def findings_in(reply: Reply, prompt: str) -> list[Draft]:
    """Whatever else the answer says."""
    listed = data_in(reply.text.replace(prompt.strip(), "")).get("findings")
    return drafts.parse([*map(_without_nulls, listed)] if isinstance(listed, list) else [])


def _notes_in(data: dict[str, Any]) -> str | None:
    """Empty if it doesn't continue, and None if it does so without notes."""
    given = statements.Statement(data, 0, 0).fields.get("continue") or ""
    if given is True:
        return None
    return shorten(limits.storable(text_or_json(given).strip()), _NOTES_CHARS)


def data_in(text: str) -> dict[str, Any]:
    last = last_object(text) or object_or_none(_last_block(text))
    return last or statements.amid_prose(text) or {}


def _failure(data: dict[str, Any], message: str) -> str | None:
    if statements.success_in(data) is False and data.get("error"):
        return str(data["error"])
    return statements.failure_in(message)


def _last_block(text: str) -> str:
    blocks = [body for tag, body in _FENCED.findall(text) if tag.lower() in ("", "json")]
    return blocks[-1] if blocks else ""


def _output_fields(data: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key.lower() in OUTPUT_KEYS}


def _without_nulls(finding: Any) -> Any:
    if not isinstance(finding, dict):
        return finding
    return {key: value for key, value in finding.items() if value not in (None, "")}
