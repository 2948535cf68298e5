"""A Python function as a goal's `call`. Another process has to find it by its name."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from types import ModuleType

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.spec import TaskSpec

_SEARCHED = "LTT_CALL_PATH"


def name_of(function: object) -> str:
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", "")
    found: object = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not module or found != function:
        raise InvalidInputError(
            f"`call` is {name or type(function).__name__}, which another process can't import. A "
            "lambda, closure or bound method won't do: define a function at the top of a module."
        )
    if os.environ.get("_LTT_IMPORTING"):
        raise InvalidInputError(
            "A goal's module makes a task as it is imported. Put that code under "
            '`if __name__ == "__main__":`.'
        )
    if not os.path.isfile(getattr(module, "__file__", None) or ""):
        raise InvalidInputError(f"{name} is in no file. Save it in a module, and import that.")
    return f"{_importable_name(module)}:{name}"


def add_import_folders(task: TaskSpec) -> None:
    """Store where this process found the goals' modules, unless any process would find them."""
    loaded = {_importable_name(main := sys.modules["__main__"]): main} | sys.modules
    names = (goal.call.partition(":")[0] for goal, _, _ in spec.walk(task.goals) if goal.call)
    found = (_import_folder(name, loaded[name]) for name in names if name in loaded)
    libraries = (sys.prefix, sys.base_prefix)
    folders = [
        str(each)
        for each in dict.fromkeys(found)
        if each and str(each) != task.cwd and not any(map(each.is_relative_to, libraries))
    ]
    if folders:
        task.env = {_SEARCHED: os.pathsep.join(folders), **task.env}


def _importable_name(module: ModuleType) -> str:
    if module.__name__ != "__main__":
        return module.__name__
    return module.__spec__.name if module.__spec__ else Path(getattr(module, "__file__", "")).stem


def _import_folder(name: str, module: ModuleType) -> Path | None:
    if not (file := getattr(module, "__file__", None)):
        return None
    return Path(file).absolute().parents[name.count(".") + str(file).endswith("__init__.py")]
