"""Parse and validate an export's lines. SQLite accepts any value, which ltt might not read back.

The types come from the ORM models' annotations. Validation never changes a row.
"""

import json
import operator
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin, get_type_hints

import pydantic
import sqlalchemy as sa
from pydantic import AfterValidator, StrictBool, StrictInt, TypeAdapter, create_model
from typing_extensions import TypedDict

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Base
from long_term_task.ledger.db.store import SCHEMA_VERSION
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from long_term_task.ledger.transfer import MARKER, damaged
from long_term_task.ledger.types import Mark

Json = dict[str, Any]


class _Failure(TypedDict):
    goal_id: str
    title: str
    item: str | None
    error: str


class _Tally(TypedDict):
    done: StrictInt
    failed: StrictInt
    failures: list[_Failure]


class _Delivered(TypedDict):
    goal_id: str
    title: str
    item: str | None
    text: str
    left_out: StrictInt
    not_found: NotRequired[StrictBool]


class _Planned(TypedDict):
    id: str
    title: str
    change: Literal["added", "finished", "dropped"]


class _BriefContent(TypedDict):
    baseline: StrictBool
    changes: list[tuple[StrictInt, Mark, StrictInt | None]]
    doubts: NotRequired[list[StrictInt]]
    unchanged: list[StrictInt]
    retracted: list[StrictInt]
    not_rechecked: StrictInt
    earlier: list[StrictInt]
    tally: NotRequired[_Tally]
    gone: NotRequired[list[StrictInt]]
    unbacked: NotRequired[list[StrictInt]]
    delivered: NotRequired[list[_Delivered]]
    delivered_count: NotRequired[StrictInt]
    plan: NotRequired[list[_Planned]]


class _File(TypedDict):
    path: str
    change: Literal["added", "changed", "deleted"]
    added: StrictInt | None
    removed: StrictInt | None


class _Process(TypedDict):
    host: str
    pid: StrictInt
    started: float | None
    boot: NotRequired[str]
    machine: NotRequired[str]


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


def _settings_of(model: type, **required: str) -> Any:
    """`required` fills in the model's fields that are stored in a column of their own."""
    adapter = TypeAdapter[Any](model)

    def check(settings: Json) -> Any:
        given = {key: value for key, value in settings.items() if value is not None}
        return adapter.validate_python(required | given)

    return Annotated[dict, AfterValidator(check)]


_HEADER = TypeAdapter(create_model("header", last_goal_key=StrictInt))
_IN_RANGE = pydantic.Field(strict=True, gt=-(1 << 62), lt=1 << 62)
_TEXT = Annotated[str, AfterValidator(_text)]
_IDS: Any = (list[str], [])
_BY_TYPE: dict[Any, Any] = {
    str: _TEXT,
    bool: StrictBool,
    int: Annotated[int, _IN_RANGE],
    float: Annotated[float, _IN_RANGE],
    bytes: pydantic.Base64Bytes,
    Json: dict,
}
_BY_COLUMN: dict[str, Any] = {
    "ltt_tasks.settings": _settings_of(TaskSpec, name=""),
    "ltt_goals.settings": _settings_of(GoalSpec),
    "ltt_briefs.content": _BriefContent,
    "ltt_findings.passage": tuple[str, str, str] | None,
    "ltt_diffs.files": list[_File],
    "ltt_diffs.put_back": list[_File],
    "ltt_runs.starter": _Process,
    "ltt_runs.executor": _Process,
}
# The events whose data ltt reads back.
_EVENT_DATA: dict[str, TypeAdapter[Any]] = {
    "brief_published": TypeAdapter(create_model("brief", number=StrictInt)),
    "owner_told": TypeAdapter(create_model("told", text=str, goal_id=(str | None, ...))),
    "question_asked": TypeAdapter(create_model("asked", question_id=str, rules=_IDS)),
    "plan_changed": TypeAdapter(create_model("plan", added=_IDS, leaving=_IDS)),
}


def read(lines: Iterable[str], tables: Mapping[str, sa.Table]) -> Iterator[Json]:
    """Yield the header and then each row. Raises at the end if the row count doesn't match."""
    entries = _objects(lines)
    number, header = next(entries)
    if str(header.get(MARKER, "")) > SCHEMA_VERSION:
        raise InvalidInputError("A newer release of ltt made this export. Upgrade ltt.")
    _validate(_HEADER, header, number)
    yield header
    count, has_ended = 0, False
    for number, entry in entries:
        has_ended = entry == {"rows": count}
        if entry.keys() == {"rows"}:
            continue
        if (table := tables.get(str(entry.get("table")))) is None:
            raise damaged(f"line {number} is not a row of the ledger")
        _validate(_line(table), entry, number)
        event = entry["row"] if table.name == "ltt_events" else {}
        # A tracker's event has `source`, and its data is the user's.
        if event.get("name") in _EVENT_DATA and "source" not in event["data"]:
            _validate(_EVENT_DATA[event["name"]], event["data"], number)
        yield entry
        count += 1
    if not has_ended:
        raise damaged("it is cut short, or lines are missing")


def _objects(lines: Iterable[str]) -> Iterator[tuple[int, Json]]:
    for number, line in enumerate(lines, start=1):
        if text := line.strip().strip(",[]"):  # `export --json` makes the lines a list.
            try:
                yield number, dict(json.loads(text))
            except (ValueError, TypeError, RecursionError):
                raise damaged(f"line {number} is not a JSON object") from None


def _validate(adapter: TypeAdapter[Any], data: Json, line: int) -> None:
    try:
        adapter.validate_python(data)
    except pydantic.ValidationError as error:
        fault = error.errors(include_input=False)[0]
        field = ".".join(map(str, fault["loc"])).removeprefix("row.")
        raise damaged(f"`{field}` on line {line} is not valid ({fault['msg']})") from None


@cache
def _line(table: sa.Table) -> TypeAdapter[Any]:
    mapper = next(each for each in Base.registry.mappers if each.local_table is table)
    hints = get_type_hints(mapper.class_)
    columns: Json = {
        column.name: _BY_COLUMN.get(f"{table.name}.{column.name}")
        or _strict(get_args(hints[attribute])[0], column.name)
        for attribute, column in mapper.columns.items()
    }
    columns |= {c.name: (columns[c.name], None) for c in table.columns if c.info.get("is_added")}
    row = create_model("row", __config__={"extra": "forbid"}, **columns)
    return TypeAdapter(create_model("line", row=row, omitted=(list[str], [])))


def _strict(hint: Any, column: str) -> Any:
    if get_origin(hint) in (Union, UnionType):
        return reduce(operator.or_, (_strict(each, column) for each in get_args(hint)))
    if hint is str and column.endswith("_json"):
        return Annotated[_TEXT, AfterValidator(_json_text)]
    return _BY_TYPE.get(hint, hint)
