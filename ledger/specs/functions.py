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
# From where each `call` that was given as a function is imported. A name is looked for in `cwd`.
_FOLDERS: dict[str, Path] = {}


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
    call = f"{(module_name := _importable_name(module))}:{name}"
    file = Path(module.__file__ or "").absolute()
    _FOLDERS[call] = file.parents[module_name.count(".") + (file.stem == "__init__")]
    return call


def add_import_folders(task: TaskSpec) -> None:
    """Store where this process found the goals' modules, unless any process would find them."""
    found = (_FOLDERS.get(goal.call or "") for goal, _, _ in spec.walk(task.goals))
    libraries = (sys.prefix, sys.base_prefix)
    folders = [
        str(each)
        for each in dict.fromkeys(found)
        if each and str(each) != task.cwd and not any(map(each.is_relative_to, libraries))
    ]
    if folders:
        task.env = {_SEARCHED: os.pathsep.join(folders), **task.env}


def inherit_env(own: dict[str, str], above: dict[str, str]) -> dict[str, str]:
    """A subtask has its parent's variables, and the import folders of both."""
    folders = os.pathsep.join(env[_SEARCHED] for env in (own, above) if _SEARCHED in env)
    return above | ({_SEARCHED: folders} if folders else {})


def _importable_name(module: ModuleType) -> str:
    if module.__name__ != "__main__":
        return module.__name__
    return module.__spec__.name if module.__spec__ else Path(getattr(module, "__file__", "")).stem
