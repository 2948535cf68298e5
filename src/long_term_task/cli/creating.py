"""Commands that define a task."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger.errors import AmbiguousError
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec, report_minutes_for
from long_term_task.operations import creating, inspecting
from long_term_task.text import one_line

_MINUTES = click.FloatRange(min=0.001, max=1e7)
_GOALS_SHOWN = 20
_GATES = {"check": "check", "verify": "verifier", "approval": "approval", "protect": "protection"}


@app.command()
@click.option("--name", required=True, help="The task's name.")
@click.option("--goals", metavar="A,B", help="Goals, split at commas and line breaks.")
@click.option("--goal", "whole_goals", metavar="TITLE", multiple=True, help="One goal; repeatable.")
@click.option("--schedule", default="manual", help="manual, hourly, daily, weekly or a cron line.")
@click.option("--timezone", help="The schedule's time zone. Default: this machine's.")
@click.option("--interval", type=_MINUTES, metavar="MINUTES", help="Time between progress events.")
@click.option("--estimate", type=_MINUTES, metavar="MINUTES", help="How long it should take.")
@click.option("--handler", metavar="PROGRAM", help="Does each goal: PROGRAM TASK_ID GOAL_TITLE.")
@click.option("--agent", help="Does each goal: claude, codex or openclaw.")
@click.option("--parent", metavar="TASK", help="Make it a subtask, for which that task waits.")
@click.option("--reporter", type=click.Choice(["file", "webhook"]), help="Where events go.")
@click.option("--webhook-url", metavar="URL", help="The address for --reporter webhook.")
@click.pass_obj
def create(
    call: Invocation,
    name: str,
    goals: str | None,
    whole_goals: tuple[str, ...],
    schedule: str,
    timezone: str | None,
    interval: float | None,
    estimate: float | None,
    handler: str | None,
    agent: str | None,
    parent: str | None,
    reporter: str | None,
    webhook_url: str | None,
) -> None:
    """Create a task from a list of goals."""
    if goals is None and not whole_goals:
        raise click.UsageError("Give the goals with --goals or --goal.")
    if reporter == "webhook" and not webhook_url:
        raise click.UsageError("--reporter webhook needs an address. Add --webhook-url URL.")
    if reporter == "file" and webhook_url:
        call.starter.warn("--reporter file ignores --webhook-url. Use --reporter webhook to send.")
    titles = [title for title in re.split(r"[,，\r\n]", goals or "") if title.strip()]
    spec = TaskSpec(
        name,
        [GoalSpec(title) for title in (*titles, *whole_goals)],
        schedule=schedule,
        timezone=timezone,
        report_every=f"{interval or report_minutes_for(estimate):.10g}m",
        estimate=f"{estimate:.10g}m" if estimate else None,
        handler=handler,
        agent=agent,
        notify=creating.reporter_targets(reporter, webhook_url),
    )
    task = _announce(call, creating.create(call.workspace, spec, parent))
    try:
        call.task(task.name)
    except AmbiguousError:
        call.starter.warn(f"Another task has this name, so give commands the id, {task.id}.")


@app.command()
@click.argument("file")
@click.option("--replace", is_flag=True, help="Take over the task of this name from another file.")
@click.pass_obj
def apply(call: Invocation, file: str, replace: bool) -> None:
    """Create or update a task from a task file or a Markdown checklist, keeping its progress.

    It says which goals it added, changed, dropped and reopened, and which settings changed.
    """
    applied = creating.apply(call.workspace, file, replace=replace)
    _announce(call, applied.task_id, applied.changes)


def changes_in_words(changes: creating.Changes) -> Iterator[str]:
    """Nothing for a new task. Every gate and setting is named, however many there are."""
    if changes["created"]:
        return
    listed = {
        "Added": [_named(each) for each in changes["added"]],
        "Changed": [f"{_named(each)}: {', '.join(each['keys'])}" for each in changes["changed"]],
        "Dropped": [_named(each) for each in changes["dropped"]],
        "Reopened": [_named(each) for each in changes["reopened"]],
    }
    for verb, goals in listed.items():
        yield from (f"{verb} {goal}" for goal in goals[:_GOALS_SHOWN])
        if (more := len(goals) - _GOALS_SHOWN) > 0:
            yield f"{verb} {more} more; --json lists them all"
    for gate in changes["gates_removed"]:
        yield f"Removed the {_GATES[gate['gate']]} of {_named(gate)}"
    for setting in changes["settings"]:
        values = (
            f": {_shown(setting['was'])} → {_shown(setting['now'])}" if "now" in setting else ""
        )
        yield f"Changed the task's {setting['key']}{values}"


def _named(goal: Mapping[str, Any]) -> str:
    title = one_line(goal["title"])
    return title if title == goal["id"] else f"{goal['id']} ({title})"


def _shown(value: object) -> str:
    if isinstance(value, dict):
        value = ", ".join(f"{key} {each}" for key, each in value.items())
    if isinstance(value, list):
        value = ", ".join(value)
    return one_line(str(value or "none"))


def _announce(
    call: Invocation, task_id: str, changes: creating.Changes | None = None
) -> inspecting.Overview:
    task = inspecting.overview(call.workspace, task_id)
    data = {
        "task_id": task.id,
        "name": task.name,
        "goals": inspecting.config(call.workspace, task_id)["goals"],
        "status": task.status,
        "warning": task.schedule_warning,
        **({"changes": changes} if changes else {}),
    }
    said = []
    if changes and not changes["created"]:
        said = [*changes_in_words(changes)] or ["Nothing changed."]
    heading = f"Task: {one_line(task.name)} ({inspecting.goals_done(call.workspace, task_id)})"
    lines = [heading, f"ID: {task.id}", *said, task.next_step, task.schedule_warning]
    call.answer(data, lambda: filter(None, lines))
    return task
