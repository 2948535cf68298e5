"""The JSON Schemas of users' files: the models' own, widened by the short forms ltt accepts."""

from typing import Any

from pydantic import TypeAdapter

from long_term_task.ledger.specs.config import ConfigSpec
from long_term_task.ledger.specs.spec import TaskSpec
from long_term_task.ledger.specs.targets import ALL_EVENTS, EVENTS

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
# An editor's YAML parser makes numbers and flags of what ltt reads as text.
_SCALAR = {"type": ["string", "number", "boolean"]}


def task_file_schema() -> dict[str, Any]:
    schema = TypeAdapter(TaskSpec).json_schema()
    goal, target = (schema["$defs"][name]["properties"] for name in ("GoalSpec", "Target"))
    del goal["given"]
    schema["properties"]["check"]["anyOf"][0] = _SCALAR
    for owner in (schema["properties"], goal):
        owner["goals"]["items"] = {"anyOf": [{"type": "string"}, owner["goals"]["items"]]}
    goal["needs"]["anyOf"].append({"type": "string"})
    for name in ("id", "run", "check"):
        goal[name]["anyOf"][0] = _SCALAR
    target["events"]["items"] = {"enum": list(EVENTS)}
    schema["properties"]["env"]["additionalProperties"] = _SCALAR
    return {
        "$schema": _DIALECT,
        **schema,
        "title": "ltt task file",
        "required": ["name", "goals"],
    }


def config_file_schema() -> dict[str, Any]:
    schema = TypeAdapter(ConfigSpec).json_schema()
    schema["$defs"]["Target"]["properties"]["events"]["items"] = {"enum": list(ALL_EVENTS)}
    return {"$schema": _DIALECT, **schema, "title": "ltt config file"}
