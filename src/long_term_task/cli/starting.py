"""The command that hands a task over."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from long_term_task.cli.app import app
from long_term_task.cli.creating import changes_in_words
from long_term_task.cli.invocation import Invocation
from long_term_task.deployments import handover
from long_term_task.ledger.types import GoalView
from long_term_task.operations import inspecting
from long_term_task.text import one_line, shorten

_GOALS_SHOWN = 200
_TITLE_CHARS = 100


@app.command()
@click.argument("file", metavar="FILE|TASK")
@click.option("--agent", help="Does the goals. A bare claude or codex may edit the working tree.")
@click.option("--check", metavar="COMMAND", help="Must succeed before an agent's goal is done.")
@click.pass_obj
def start(call: Invocation, file: str, agent: str | None, check: str | None) -> None:
    """Hand a plan or a task to the service, and return.

    It applies the file, starts the service if it is down, and lifts a pause. The goals run with
    your PATH and virtual environment. Later applies keep --agent and --check; an empty value
    withdraws one.
    """
    started = handover.start(ws := call.workspace, file, agent, check)
    task = inspecting.overview(ws, started["task_id"])
    goals = inspecting.for_people(inspecting.status(ws, task.id)["goals"])

    def lines() -> Iterator[str]:
        yield f"Task: {one_line(task.name)} ({inspecting.goals_done(ws, task.id)})"
        yield f"ID: {task.id}"
        yield from changes_in_words(started["changes"])
        yield from ("", *_plan(goals, started["check"]), "")
        if started["workers"]:
            yield from _terms(started)
        yield task.next_step
        if started["ui_url"]:
            ltt = f"ltt --work-dir {shlex.quote(call.work_dir)}" if call.work_dir else "ltt"
            yield f"Watch: `{ltt} inbox`, or {started['page_url']}"
            yield f"Stop: `{ltt} pause {task.id} --now`"

    call.answer({**started, "name": task.name, "status": task.status, "goals": goals}, lines)


def _plan(goals: Sequence[GoalView], usual_check: str | None) -> Iterator[str]:
    for goal in goals[:_GOALS_SHOWN]:
        marks = [
            *[goal["kind"]] * (goal["kind"] in ("approval", "run", "call", "fetch", "batch")),
            *[f"check: {one_line(goal['check'] or '')}"]
            * (goal["check"] not in (None, usual_check)),
            *["verified"] * goal["verify"],
        ]
        box = {"done": "x", "dropped": "-"}.get(goal["status"], " ")
        title = shorten(one_line(goal["title"]), _TITLE_CHARS)
        name = goal["id"] if goal["title"] == goal["id"] else f"{goal['id']}  {title}"
        noted = f"  ({'; '.join(marks)})" if marks else ""
        yield f"{'  ' * goal.get('depth', 0)}[{box}] {name}{noted}"
    if (more := len(goals) - _GOALS_SHOWN) > 0:
        yield f"and {more} more, which `ltt status` lists"


def _terms(started: Mapping[str, Any]) -> Iterator[str]:
    if started["cwd"]:
        yield f"Folder: {started['cwd']}"
    for worker in started["workers"]:
        count = f"{worker['goals']} goal{'s' * (worker['goals'] != 1)}"
        may = f", which {worker['permissions']}" if worker["permissions"] else ""
        yield f"For {count}: {one_line(worker['name'])}{may}"
    if started["check"]:
        yield f"Check, for each agent's goal that has none of its own: {one_line(started['check'])}"
    elif any(worker["permissions"] for worker in started["workers"]):
        yield "Check: none for the task. With --check, a goal needs more than the agent's word."
    limits = ", ".join(f"{amount:,.10g} {unit}" for unit, amount in started["budget"].items())
    yield f"Budget: {limits} a cycle" if limits else "Budget: none. Set `budget` in the file."
