"""Parse a task file, a mapping with the same keys, or a config file, into specs."""

from __future__ import annotations

import difflib
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from long_term_task.ledger import limits, textfile
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import functions, kinds, spec
from long_term_task.ledger.specs.checklist import Checklist
from long_term_task.ledger.specs.config import Caps, Chat, ConfigSpec, Ntfy, Telegram
from long_term_task.ledger.specs.spec import Budget, GoalSpec, Path, TaskSpec
from long_term_task.ledger.specs.targets import Target
from long_term_task.ledger.specs.yamlfile import Document
from long_term_task.ledger.textfile import plain_key

# Building the adapter parses source, and Python 3.11 can't do that in two threads at once.
_building = threading.Lock()
_ENUM_KEYS = ("per_slot", "unfinished", "order", "lang", "brief", "judge", "on_failure")
_Spec = TypeVar("_Spec", TaskSpec, ConfigSpec)
_NESTED: dict[tuple[type, str], type] = {
    (TaskSpec, "budget"): Budget,
    (ConfigSpec, "budget"): Caps,
    (ConfigSpec, "chat"): Chat,
    (Caps, "day"): Budget,
    (Caps, "month"): Budget,
    (Chat, "telegram"): Telegram,
    (Chat, "ntfy"): Ntfy,
}
_NAMES = {Caps: "`budget` over all tasks", Ntfy: "chat on ntfy", Telegram: "chat on Telegram"}
_AGENT_FORMS = "a name such as claude, or a list of words"
_FORMS = {
    "agent": _AGENT_FORMS,
    "fallback": _AGENT_FORMS,
    "verify": "true, or an agent's name such as claude",
    "for_each": "a goal's id, or a list",
    "only_new": "true, or a path",
}
_EXPECTED = {
    "string_type": "text. Put it in quotes",
    "list_type": "a list, such as [a, b]",
    "dict_type": "a mapping of NAME: value lines",
    "dataclass_type": "a mapping of key: value lines",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number, such as 2.5",
    "float_type": "a number, such as 2.5",
}


class TaskFile(NamedTuple):
    spec: TaskSpec
    checklist: Checklist | None = None


@contextmanager
def reading(path: str) -> Iterator[TaskFile]:
    """Yield the file's spec. Validation errors, also from the `with` body, get its line number."""
    document: Document | Checklist | None = None
    try:
        text = textfile.read(path, limits.TASK_FILE_BYTES, "The task file")
        document = Checklist(text, path) if is_checklist(path) else Document(text)
        task = parse_task(document.data)
        if isinstance(document, Checklist):
            task.goals = document.with_boxes(task.goals)
        yield TaskFile(task, document if isinstance(document, Checklist) else None)
    except InvalidInputError as error:
        _name_the_line(error, path, document)
        raise


@contextmanager
def reading_config(path: str) -> Iterator[ConfigSpec]:
    """As `reading`, for the settings of all tasks."""
    document = None
    try:
        document = Document(textfile.read(path, limits.TASK_FILE_BYTES, "The config file"))
        if not isinstance(document.data, Mapping):
            raise InvalidInputError(
                "A config file needs keys such as `notify:`, each with a plain colon and a space. "
                "To remove every setting, write {}."
            )
        yield _parse(document.data, ConfigSpec)
    except InvalidInputError as error:
        _name_the_line(error, path, document)
        raise


def _name_the_line(
    error: InvalidInputError, path: str, document: Document | Checklist | None
) -> None:
    message = f"line {document.line_of(error.path)}: {error}" if document else str(error)
    if path not in message:
        name = os.path.basename(path)
        message = f"{name}{', ' if message.startswith('line ') else ': '}{message}"
    error.args = (message,)


def is_checklist(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown"))


def parse_task(data: Any) -> TaskSpec:
    if not isinstance(data, Mapping):
        raise InvalidInputError(
            "A task file needs the keys `name:` and `goals:`, each with a plain colon and a space."
        )
    return _parse(data, TaskSpec)


def _parse(data: Mapping[Any, Any], model: type[_Spec]) -> _Spec:
    with _building:
        adapter: TypeAdapter[_Spec] = _adapter(cast(type, model))
    try:
        return adapter.validate_python(_normalize(data, model, ()))
    except ValidationError as error:
        faults = error.errors(include_url=False, include_context=False, include_input=False)
        raise _explain(faults[0]) from None


def parse_goals(data: Any) -> list[GoalSpec]:
    return parse_task({"name": "", "goals": data}).goals


@cache
def _adapter(model: type) -> TypeAdapter[Any]:
    return TypeAdapter(model)


_keys = cache(spec.keys_of)


def _normalize(data: Mapping[Any, Any], model: type, path: Path) -> dict[str, Any]:
    """Accept the short forms and loose spellings, and refuse unknown keys."""
    out: dict[str, Any] = {}
    for written, value in data.items():
        key, here = plain_key(written), (*path, written)
        if key not in _keys(model):
            raise InvalidInputError(_unknown_key(written, model, alone=len(data) == 1), here)
        if key in out:
            raise InvalidInputError(f"`{key}` is given twice. Keep one.", here)
        if value is None:
            if key in (*kinds.CHOSEN_BY_KEY, "check", "handler", "for_each"):
                raise InvalidInputError(f"`{key}` is empty. Fill it in or remove it.", here)
        elif key == "goals" and isinstance(value, list | tuple):
            with spec.located(*here):
                spec.require_depth(len(path) // 2 + bool(value))
                spec.require_size(len(value))
            out[key] = [_normalize_goal(each, (*path, key, at)) for at, each in enumerate(value)]
        elif (model, key) in _NESTED and isinstance(value, Mapping):
            out[key] = _normalize(value, _NESTED[model, key], here)
        elif key == "notify" and isinstance(value, list | Mapping):
            listed = value if isinstance(value, list) else [value]
            out[key] = [_normalize_target(each, (*path, key, at)) for at, each in enumerate(listed)]
        else:
            out[key] = _normalize_value(key, value)
    return out


def _normalize_goal(goal: Any, path: Path) -> Any:
    if isinstance(goal, Mapping):
        keys = _normalize(goal, GoalSpec, path)
        return keys | {"given": [key for key in spec.GOAL_DEFAULTS if key in keys]}
    if not isinstance(goal, str):
        raise InvalidInputError("A goal is a title, or a mapping with `title:`. Fill it in.", path)
    key, colon, _ = goal.partition("：")
    if colon and plain_key(key) in _keys(GoalSpec):
        raise InvalidInputError(
            f"Write ':' and a space after `{key}`, not a full-width '：'.", path
        )
    if (match := re.match(r"(\w+):[^\S ]", goal)) and plain_key(match[1]) in _keys(GoalSpec):
        raise InvalidInputError(f"Write a plain space after `{match[1]}:`.", path)
    return {"title": goal}


def _normalize_target(target: Any, path: Path) -> Any:
    if not isinstance(target, Mapping):
        raise InvalidInputError(
            "A `notify` entry is a mapping, such as `webhook: URL`, with a plain colon and space.",
            path,
        )
    return _normalize(target, Target, path)


def _normalize_value(key: str, value: Any) -> Any:
    if key in ("needs", "events"):
        listed = [value] if isinstance(value, str) else value
        if isinstance(listed, list) and all(isinstance(each, str) for each in listed):
            return [need for each in listed for need in re.split(r"[,，、\s]+", each) if need]
    if key == "protect" and isinstance(value, str):
        return [each for each in re.split(r"\s*[,，\n]\s*", value) if each]
    if key == "ignore" and isinstance(value, str):
        return [value]
    if key == "call" and callable(value):
        return functions.name_of(value)
    if key == "env" and isinstance(value, Mapping):
        return {name: "" if text is None else text for name, text in value.items()}
    if key in ("verify", "only_new") and isinstance(value, str):
        return {"true": True, "yes": True, "false": False, "no": False}.get(value.lower(), value)
    if key in _ENUM_KEYS and isinstance(value, str):
        return value.strip().lower()
    return value


def _unknown_key(written: object, model: type, *, alone: bool) -> str:
    keys = _keys(model)
    if close := difflib.get_close_matches(plain_key(written), keys, n=1, cutoff=0.7):
        remedy = f"Did you mean `{close[0]}`?"
    elif model is GoalSpec and alone:
        remedy = "If this line is a title with a colon in it, put it in quotes."
    else:
        name = _NAMES.get(model) or model.__name__.removesuffix("Spec").lower()
        remedy = f"A {name} takes: {', '.join(keys)}."
    return f"Unknown key `{written}`. {remedy}"


def _explain(fault: Mapping[str, Any]) -> InvalidInputError:
    path = tuple(fault["loc"])
    key = next((part for part in reversed(path) if isinstance(part, str)), "")
    if fault["type"] == "missing":
        return InvalidInputError(f"`{key}` is missing. Add it.", path)
    # pydantic adds the name of each type that it tried.
    if name := next((part for part in path if part in _FORMS), None):
        return InvalidInputError(f"`{name}` must be {_FORMS[name]}.", path[: path.index(name) + 1])
    expected = _EXPECTED.get(fault["type"]) or fault["msg"].removeprefix("Input should be ")
    if expected == fault["msg"]:
        return InvalidInputError(f"`{key}` is not valid: {expected}. Correct it.", path)
    return InvalidInputError(f"`{key}` must be {expected}.", path)
