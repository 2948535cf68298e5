"""Which stored task a file, or a mapping from Python, may update.

A task belongs to the file that made it. One that has no file, as from a mapping, `ltt create` or an
earlier release, belongs to the folder in which it works.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from long_term_task.ledger import limits, workdir
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import AlreadyRunningError, RefusedError
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph, reconcile
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.spec import TaskSpec

# Where spec-kit, Kiro and OpenSpec keep their plans, in a project that is no repository.
_SPEC_FOLDERS = ("specs", ".kiro", "openspec")
_SPEC_LEVELS = 3


def find(
    tx: Transaction, wanted: TaskSpec, file: str | None, *, replace: bool, heading: str | None
) -> tuple[str, Task | None]:
    """The name to use, and the task to update, if there is one.

    A checklist that chose no `name` has a `heading`, its first. Its name gives way to a distinct
    one, and its task may be stored under that heading.
    """
    with spec.located("name"):
        name = wanted.name = limits.require_title(wanted.name, "The task's name")
    if heading is not None and file:
        return _find_checklist(tx, wanted, file, heading, replace)
    task = tasks.named(tx, name)
    if task and not (replace or _is_its_own(task, wanted, file) or _is_abandoned(task)):
        owner = f"belongs to {task.file}" if task.file else f"works in {task.spec.cwd}"
        raise RefusedError(
            f"A task named {name!r} ({task.id}) already {owner}. Give this one another `name`, or "
            "take that task over with `ltt apply FILE --replace` (in Python, replace=True). "
            "Nothing was changed."
        )
    return name, task


def take(tx: Transaction, task: Task, wanted: TaskSpec, file: str | None) -> None:
    """Call before the task is updated. What another project finished is not done in this one."""
    if not (_is_its_own(task, wanted, file) or _is_same_project(task, wanted)):
        if task.is_running:
            raise AlreadyRunningError(
                f"Task {task.id} is running in {task.spec.cwd}. Run `ltt pause {task.id}`, and "
                "replace it once its current goal has ended."
            )
        goals = graph.all_goals(tx, task)
        reconcile.remove(tx, goals, goals)
        task.overrides = task.shell = None
    task.file = file


def folder_for_checklist(file: str, task: Task | None, home: str | None) -> str:
    """A stored task keeps its folder. A new one works in the root of the plan's project."""
    folder = Path(file).parent
    if task and (stored := task.spec.cwd) and _real(str(folder)).is_relative_to(_real(stored)):
        return stored
    # A home folder that is a repository holds settings, and is no project.
    above = list(takewhile(lambda each: each != _real(home), (folder, *folder.parents)))
    roots = [each for each in above if workdir.is_repository(str(each))]
    tools = [each.parent for each in above[:_SPEC_LEVELS] if each.name in _SPEC_FOLDERS]
    return str(next(iter(roots + [each for each in reversed(tools) if each in above]), folder))


def _find_checklist(
    tx: Transaction, wanted: TaskSpec, file: str, heading: str, replace: bool
) -> tuple[str, Task | None]:
    holders = {name: tasks.named(tx, name) for name in _names(wanted.name, file)}
    by_heading = [tasks.named(tx, name) for name in _names(heading, file)] if heading else []
    held = [task for task in (*holders.values(), *by_heading) if task]
    if own := next((task for task in held if task.file == file), None):
        return own.name, own
    if replace:
        return next(iter(holders.items()))
    if wanted.name != heading:  # It is named after its place, which a move changes.
        held += tx.scalars(tasks.listed().where(Task.file.ilike("%.md")))
    for task in held:
        is_free = _is_its_own(task, wanted, file) or _is_abandoned(task)
        if is_free and _is_same_project(task, wanted) and _is_same_plan(tx, task, wanted):
            return task.name, task
    if free := next((name for name, task in holders.items() if task is None), None):
        return free, None
    raise RefusedError("Other tasks have this checklist's name. Give it another first heading.")


def _names(heading: str, file: str) -> Iterator[str]:
    """The heading, and then the heading with more and more of the file's path."""
    yield heading
    parts = Path(file).parts
    for count in range(1, len(parts) + 1):
        place = os.path.join(*parts[-count:])[-limits.TITLE_CHARS // 2 :]
        yield f"{heading[: limits.TITLE_CHARS - len(place) - 3]} ({place})"


def _is_its_own(task: Task, wanted: TaskSpec, file: str | None) -> bool:
    if task.file:
        return task.file == file
    stored = task.spec
    if not stored.cwd or _real(stored.cwd) in (_real(wanted.cwd), file and Path(file).parent):
        return True
    # A script may be started from any folder, and its functions say which project it is.
    functions = stored.env.get("LTT_CALL_PATH")
    return bool(functions) and functions == wanted.env.get("LTT_CALL_PATH")


def _is_abandoned(task: Task) -> bool:
    return not os.path.exists(task.file or task.spec.cwd or "")


def _is_same_project(task: Task, wanted: TaskSpec) -> bool:
    """It works in the same folder, or that folder has moved, or the file has moved up or down."""
    old, new = _real(task.spec.cwd), _real(wanted.cwd)
    is_nested = old.is_relative_to(new) or new.is_relative_to(old)
    return old == new or not os.path.isdir(old) or (is_nested and _is_abandoned(task))


def _is_same_plan(tx: Transaction, task: Task, wanted: TaskSpec) -> bool:
    """Many plans are headed TODO, so one is known by most of its items."""
    titles = {entry.title for entry, _, _ in spec.walk(wanted.goals)}
    items = [g for g in graph.all_goals(tx, task) if g.origin == "file" and g.kind != "group"]
    return 2 * sum(goal.title in titles for goal in items) > len(items)


def _real(folder: str | None) -> Path:
    return Path(os.path.realpath(folder or os.sep))
