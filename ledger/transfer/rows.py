"""What an export's lines must hold. SQLite stores anything, and ltt would then fail to read it.

The types come from the tables' own annotations. Rows are only checked, and are stored as they came.
"""

import json
import operator
from collections.abc import Callable
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints

import sqlalchemy as sa
from pydantic import (
    AfterValidator,
    Base64Bytes,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    TypeAdapter,
    ValidationError,
    create_model,
)
from typing_extensions import TypedDict

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Base
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from long_term_task.ledger.types import Mark

Json = dict[str, Any]


class _Header(TypedDict):
    last_goal_key: StrictInt


class _BriefContent(TypedDict):
    baseline: StrictBool
    changes: list[tuple[StrictInt, Mark, StrictInt | None]]
    unchanged: list[StrictInt]
    retracted: list[StrictInt]
    not_rechecked: StrictInt
    earlier: list[StrictInt]


class _Process(TypedDict):
    host: str
    pid: StrictInt
    started: float | None


class _BriefPublished(TypedDict):
    number: StrictInt


class _PlanChanged(TypedDict):
    added: NotRequired[list[str]]
    leaving: NotRequired[list[str]]


def _text(text: str) -> str:
    if limits.storable(text) != text:
        raise ValueError("it has a NUL character")
    return text


def _json_text(text: str) -> Any:
    """Not pydantic's `Json`, which refuses nesting that users' results may have."""
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _settings_of(model: type) -> Any:
    validate: Callable[[Json], Any] = TypeAdapter(model).validate_python
    named = {"name": ""} if model is TaskSpec else {}

    def check(settings: Json) -> Any:
        return validate(
            named | {key: value for key, value in settings.items() if value is not None}
        )

    return Annotated[dict, AfterValidator(check)]


_IN_RANGE = Field(strict=True, gt=-(1 << 62), lt=1 << 62)
_TEXT = Annotated[str, AfterValidator(_text)]
_BY_TYPE: dict[Any, Any] = {
    str: _TEXT,
    bool: StrictBool,
    int: Annotated[int, _IN_RANGE],
    float: Annotated[float, _IN_RANGE],
    bytes: Base64Bytes,
    Json: dict,
}
_BY_COLUMN: dict[str, Any] = {
    "ltt_tasks.settings": _settings_of(TaskSpec),
    "ltt_goals.settings": _settings_of(GoalSpec),
    "ltt_briefs.content": _BriefContent,
    "ltt_runs.starter": _Process,
    "ltt_runs.executor": _Process,
}
# The events whose data ltt reads back.
_EVENT_DATA: dict[str, TypeAdapter[Any]] = {
    "brief_published": TypeAdapter(_BriefPublished),
    "plan_changed": TypeAdapter(_PlanChanged),
}


def fault(entry: Json, table: sa.Table | None) -> tuple[str, str] | None:
    """Where a line is wrong, and how. With no table, it is the header."""
    try:
        _line(table).validate_python(entry)
        if table is not None and table.name == "ltt_events":
            name, data = entry["row"]["name"], entry["row"]["data"]
            if name in _EVENT_DATA and "source" not in data:  # A tracker's data is the user's.
                _EVENT_DATA[name].validate_python(data)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        return ".".join(map(str, first["loc"])).removeprefix("row."), first["msg"]
    return None


@cache
def _line(table: sa.Table | None) -> TypeAdapter[Any]:
    if table is None:
        return TypeAdapter(_Header)
    mapper = next(each for each in Base.registry.mappers if each.local_table is table)
    hints = get_type_hints(mapper.class_)
    columns: Json = {
        column.name: _BY_COLUMN.get(f"{table.name}.{column.name}")
        or _checked(get_args(hints[attribute])[0], column.name)
        for attribute, column in mapper.columns.items()
    }
    row = create_model("row", __config__=ConfigDict(extra="forbid"), **columns)
    return TypeAdapter(create_model("line", row=row, omitted=(list[str], [])))


def _checked(hint: Any, column: str) -> Any:
    if get_origin(hint) in (Union, UnionType):
        return reduce(operator.or_, (_checked(each, column) for each in get_args(hint)))
    if hint is str and column.endswith("_json"):
        return Annotated[_TEXT, AfterValidator(_json_text)]
    return _BY_TYPE.get(hint, hint)
