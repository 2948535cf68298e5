"""Import an older work directory: `tasks/task-<id>/`, each with `config.json` and `state.json`."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from long_term_task.ledger import limits, textfile
from long_term_task.ledger.db.models import BoardEntry, Event, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.lifecycle import cycles, tasks
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from long_term_task.ledger.times import parse_past
from long_term_task.ledger.transfer import ImportResult, require_task_id
from long_term_task.text import shorten

Json = dict[str, Any]
_LARGEST_BYTES = 256 << 20
_KINDS: dict[type, str] = {dict: "a JSON object", list: "a list", str: "text"}
_STATE_IS_NOT_UPDATED = (
    "ltt keeps progress in its ledger and never updates the state.json of the older task folders. "
    "A program that polls one must use `ltt status TASK --json` or `task.state` instead."
)


class _OtherLayoutError(InvalidInputError):
    """The folder has a layout that ltt doesn't support, so the user can't fix it."""


def task_folders(work_dir: Path) -> list[Path]:
    return sorted(config.parent for config in work_dir.glob("tasks/task-*/config.json"))


def load(tx: Transaction, work_dir: Path, timezone: str, *, strict: bool) -> ImportResult:
    """Unless `strict`, a folder that can't be read is skipped with a warning."""
    result, parents = ImportResult("work directory"), {}
    for folder in task_folders(work_dir):
        try:
            with tx.begin_nested():
                config = _read(folder / "config.json")
                task_id = str(
                    config.get("id") or folder.name.removeprefix("task-").partition(".")[0]
                )
                if tx.get(Task, task_id) or tx.setting(f"imported.task.{task_id}"):
                    result.already_here += 1
                    continue
                _require_known_layout(folder, config)
                task = _create(tx, task_id, config, timezone, result)
                _restore(tx, task, folder)
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            if strict:
                raise InvalidInputError(f"{folder}: {error} Nothing was imported.") from None
            can_be_fixed = not isinstance(error, _OtherLayoutError)
            then = f" Then run `ltt import {work_dir}`." if can_be_fixed else ""
            result.warnings.append(f"{folder} was left out: {error}{then}")
            continue
        tx.set_setting(f"imported.task.{task_id}", str(folder))
        result.tasks.append(task_id)
        parents[task] = _metadata(config).get("parent_id")
    for task, parent_id in parents.items():
        if parent := tx.get(Task, str(parent_id)):
            _attach_subtask(tx, parent, task)
    if result.tasks:
        result.warnings.append(_STATE_IS_NOT_UPDATED)
    return result


def _require_known_layout(folder: Path, config: Json) -> None:
    """Refuse the other layout, which would be imported without its progress and schedule."""
    has_other_config = "task_id" in config and isinstance(config.get("schedule"), dict)
    has_other_state = (folder / "execution-state.json").exists()
    if (has_other_config or has_other_state) and not (folder / "state.json").exists():
        raise _OtherLayoutError(
            "ltt can't read this layout of a task (progress in execution-state.json; `task_id` "
            "and a mapping for `schedule` in config.json). Create the task again with "
            "`ltt create`, and move the folder out of tasks/."
        )


def _field(fields: Json, key: str, kind: type, file: str) -> Any:
    """A value that is missing, null or empty reads as an empty one of its kind."""
    if not isinstance(value := fields.get(key) or kind(), kind):
        raise InvalidInputError(f"`{key}` in {file} is {_shown(value)}. Write {_KINDS[kind]}.")
    return value


def _shown(value: object) -> str:
    return shorten(limits.storable(json.dumps(value, ensure_ascii=False)), 60)


def _time(fields: Json, key: str, file: str) -> float | None:
    try:
        return parse_past(fields.get(key))
    except InvalidInputError:
        raise InvalidInputError(
            f"`{key}` in {file} is {_shown(fields[key])}. Write epoch seconds or an ISO 8601 time."
        ) from None


def _read(path: Path) -> Json:
    if not path.exists():
        return {}
    data = textfile.parse_json(textfile.read(path, _LARGEST_BYTES, path.name), path.name, "Fix it.")
    if not isinstance(data, dict):
        raise InvalidInputError(f"{path.name} must hold a JSON object. Fix it.")
    return textfile.fields_of(data)


def _create(
    tx: Transaction, task_id: str, config: Json, timezone: str, result: ImportResult
) -> Task:
    metadata = _metadata(config)
    metadata.pop("parent_id", None)
    reporter = textfile.fields_of(_field(config, "reporter_config", dict, "config.json"))
    is_webhook = str(config.get("reporter_type")).strip().lower() == "webhook"
    url = _field(reporter, "url", str, "config.json") if is_webhook else None
    handler = _field(metadata, "goal_handler", str, "config.json")
    metadata.pop("goal_handler", None)
    if not isinstance(titles := config.get("goals"), list):
        raise InvalidInputError("config.json has no list of `goals`. Fix it.")
    settings = TaskSpec(
        str(config.get("name") or task_id),
        [goal_named(title) for title in titles],
        timezone=timezone,
        report_every=f"{_number(config, 'report_interval_minutes') or 30:g}m",
        handler=handler or None,
        notify=[{"webhook": url}] if url else [],
        metadata=metadata,
    )
    if config.get("milestones") is not None:
        settings.milestones = _milestones(config["milestones"])
    try:
        settings.schedule = schedule.normalize(str(config.get("schedule") or schedule.MANUAL))
    except InvalidInputError as error:
        metadata["schedule"] = config["schedule"]
        result.warnings.append(f"Task {task_id} is manual now: {error}")
    task = tasks.create(tx, settings, require_task_id(task_id), may_be_empty=True)
    task.created_at = _time(config, "created_at", "config.json") or tx.now
    return task


def _milestones(given: object) -> list[int]:
    if isinstance(given, list):
        with suppress(ValueError, TypeError, OverflowError):
            return [round(float(each)) for each in given if float(each) >= 1]
    raise InvalidInputError(
        f"`milestones` in config.json is {_shown(given)}. Write a list of percentages."
    )


def _number(fields: Json, key: str) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        if (number := float(fields.get(key) or 0)) < 1e6:
            return max(number, 0)
    raise InvalidInputError(f"`{key}` is {fields[key]!r}. Write a number below a million.")


def _metadata(config: Json) -> Json:
    """The user's own keys keep their spelling."""
    return {
        plain if (plain := textfile.plain_key(key)) in ("goal_handler", "parent_id") else key: value
        for key, value in _field(config, "metadata", dict, "config.json").items()
    }


def goal_named(title: object, goal_id: str | None = None) -> GoalSpec:
    """The older tools had no limits. A title that is too long is kept whole as the acceptance."""
    text = limits.storable(str(title or "")).strip() or "(untitled)"
    short = shorten(text, limits.TITLE_CHARS)
    return GoalSpec(short, goal_id, acceptance=None if short == text else text)


def _restore(tx: Transaction, task: Task, folder: Path) -> None:
    state, goals = _read(folder / "state.json"), graph.all_goals(tx, task)
    status = str(state.get("status") or "").strip().lower()
    finished = len(goals) if status == "completed" else int(_number(state, "current_step"))
    task.retry_count = int(_number(state, "retry_count"))
    task.last_error = limits.storable(str(state.get("last_error") or "")) or None
    task.last_end = _time(state, "last_end", "state.json")
    for goal in goals[:finished]:
        goal.status, goal.run_count, goal.result_json = "done", 1, "null"
    for goal in goals[finished : finished + 1]:
        goal.status = "failed" if status == "failed" else "todo"
        goal.last_error = task.last_error
    graph.link(tx, task, goals)
    task.paused_by = "user" if status == "paused" else None
    task.orphaned = status in ("running", "orphaned")

    history = [_event(task, entry) for entry in _field(state, "events", list, "state.json")]
    tx.add_all(history)
    cycle = cycles.current(tx, task)
    cycle.opened_at = task.created_at
    cycle.milestone = max((m for m in task.spec.milestones if m <= task.percent), default=0)
    if finished or history or task.orphaned:
        cycle.started_at = history[0].at if history else task.created_at
        cycle.progress_at = task.last_end or cycle.started_at
    if task.is_complete:
        cycle.completed_at = task.last_end = task.last_end or task.created_at
    agents = _field(_read(folder / "whiteboard.json"), "agents", dict, "whiteboard.json")
    for agent_id, data in agents.items():
        entry = json.dumps(data, ensure_ascii=False)
        tx.add(BoardEntry(task_id=task.id, agent_id=agent_id, data_json=entry, updated_at=tx.now))
    if folder.name.endswith(".deleted"):
        tasks.soft_delete(tx, task)


def _event(task: Task, given: object) -> Event:
    """Bypasses `events.emit`, so that receivers are not notified of imported history."""
    if not isinstance(given, dict):
        raise InvalidInputError(
            f"One of the `events` in state.json is {_shown(given)}. Write a JSON object."
        )
    entry = textfile.fields_of(given)
    own = _field(entry, "data", dict, "an event of state.json")
    data = {"task_name": task.name, "cycle": 1, **own, "task_id": task.id}
    name = limits.storable(str(entry.get("event") or entry.get("type") or "unknown"))
    at = _time(entry, "timestamp", "an event of state.json") or task.created_at
    return Event(task_id=task.id, name=name, data=data, at=at)


def _attach_subtask(tx: Transaction, parent: Task, child: Task) -> None:
    above: Task | None = parent
    while above and above is not child:
        above = tx.get(Task, above.parent_id) if above.parent_id else None
    if above is child:  # It would be its own ancestor.
        return
    goal = graph.current(tx, parent)
    child.parent_id, child.parent_cycle = parent.id, parent.cycle
    child.parent_goal_key = goal.key if goal else 0
    parent.has_subtasks = True
    graph.link(tx, parent, graph.all_goals(tx, parent))
