"""Commands that look at tasks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Literal, get_args

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.cli.working import board_lines
from long_term_task.ledger.types import AttemptView, EventView, Health, TaskStatus, TaskView
from long_term_task.operations import inspecting
from long_term_task.text import (
    format_duration,
    format_usage,
    one_line,
    readable,
    shorten,
    without_traceback,
)

_MARKS = {"done": "✓", "in_progress": "▶", "todo": "·", "failed": "✗", "dropped": "–"}


@app.command("list")
@click.option("--status", type=click.Choice(get_args(TaskStatus)), help="Only tasks in this state.")
@click.pass_obj
def list_(call: Invocation, status: str | None) -> None:
    """List the tasks, newest first.

    Subtasks are counted under their parent; --json lists each.
    """
    tasks = inspecting.summaries(call.workspace, status) if call.as_json else None
    call.answer(tasks, lambda: _list_lines(call, status))


def _list_lines(call: Invocation, status: str | None) -> Iterator[str]:
    if not (tasks := inspecting.folded(call.workspace, status)):
        yield f"No {status + ' ' if status else ''}tasks. `ltt create` and `ltt apply` make one."
        return
    row = "{id:8}  {status:9}  {steps:>7}  {progress:>8}  {since:>6}  {name}"
    yield row.format(
        **{k: k.upper() for k in ("id", "status", "steps", "progress", "since", "name")}
    )
    for task in tasks:
        since = format_duration(task.seconds // 60 * 60) if task.seconds >= 60 else "now"
        parts = (
            row.format(**task.summary, since=since),
            task.subtasks and f"{task.subtasks} subtasks",
            shorten(" ".join(task.why.split()), 70),
        )
        yield one_line(" · ".join(filter(None, parts)))


@app.command()
@click.argument("task")
@click.pass_obj
def status(call: Invocation, task: str) -> None:
    """Show a task's state and its tree of goals."""
    data = inspecting.status(*call.task(task))
    call.answer(data, lambda: _status_lines(call, data))


def _status_lines(call: Invocation, data: TaskView) -> Iterator[str]:
    yield f"{one_line(data['name'])} ({data['id']}): {data['status']}, cycle {data['cycle']}"
    left = data["estimated_remaining_seconds"]
    eta = f", about {format_duration(left)} left" if left and data["status"] != "waiting" else ""
    yield f"{data['current_step']}/{data['total_steps']} goals ({data['progress_percent']}%){eta}"
    if ticks := inspecting.ticks_in_words(data):
        yield ticks
    if data["next_run"]:
        slots = "{ran} ran, {merged} merged, {skipped} skipped".format(**data["slots"])
        yield f"Schedule: {data['config']['schedule']}, next at {data['next_run']} (slots: {slots})"
    if used := format_usage(data["usage"]):
        yield f"Used: {used} in this cycle; {format_usage(data['usage_total'])} in all"
    elif used := format_usage(data["usage_total"]):
        yield f"Used: {used} in all"
    if data["deployment"]:
        yield f"Deployment: {data['deployment']}"
    yield ""
    goals = inspecting.for_people(data["goals"])
    last_child = {goal["parent_id"]: goal["id"] for goal in goals}
    indents: dict[str | None, str] = {}
    for goal in goals:
        indent = branch = ""
        if goal["parent_id"]:
            is_last = last_child[goal["parent_id"]] == goal["id"]
            branch = indents[goal["parent_id"]] + ("└─ " if is_last else "├─ ")
            indent = indents[goal["parent_id"]] + ("   " if is_last else "│  ")
        indents[goal["id"]] = indent
        mark = "↷" if goal["skipped"] else _MARKS[goal["status"]]
        note = f"  session {session_id}" if (session_id := goal.get("session_id")) else ""
        if "later" in goal:
            mark, note = "→", "  in the next cycle"
        elif "batch" in goal:
            note = "  {done} done, {failed} failed, of {items} items".format(**goal["batch"])
        elif goal["status"] == "failed" and data["failures"]:
            note += f"  {shorten(without_traceback(readable(goal['last_error'] or '')), 160)}"
        if gate := inspecting.gate_of(goal):
            note = f"  ({gate}){note}"
        yield f"{branch}{mark} {one_line(goal['title'])}  [{goal['id']}]{one_line(note)}"
        if "diff" in goal:
            yield f"{indent}    {inspecting.files_in_words(goal['diff'])}"
    if data["subtasks"]:
        yield "\nSubtasks:"
        yield from (
            one_line("{id}  {status:9}  {name}".format(**each)) for each in data["subtasks"]
        )
    if entries := board_lines(data["whiteboard"]):
        yield "\nWhiteboard:"
        yield from (shorten(entry, 200) for entry in entries)
    if error := readable(data["state"]["last_error"] or ""):
        yield f"\nLast failure: {error}"
    yield f"\n{inspecting.overview(call.workspace, data['id']).next_step}"


@app.command()
@click.argument("task")
@click.option("--format", "form", type=click.Choice(["json", "text"]), help="json is --json.")
@click.pass_obj
def check(call: Invocation, task: str, form: str | None) -> int:
    """Say whether a task needs attention; exit 2 if it does."""
    call.as_json |= form == "json"
    data = inspecting.check(*call.task(task))
    call.answer(data, lambda: _check_lines(call, data))
    return 2 if data["needs_attention"] else 0


def _check_lines(call: Invocation, data: Health) -> Iterator[str]:
    steps = "{current_step}/{total_steps} goals".format(**data["progress"])
    yield f"{one_line(data['task_name'])} ({data['task_id']}): {data['status']}, {steps}"
    problems = zip(data["issues"], data["recommendations"], strict=True)
    calm = inspecting.calm_waits(call.workspace, data["task_id"])
    for mark, pairs in (("!", problems), ("?", calm)):
        yield from (f"{mark} {text}\n  {remedy}".rstrip() for text, remedy in pairs)
    if not data["issues"] and all(
        w["who"] == "ltt" or w["reason"] == "complete" for w in data["waits"]
    ):
        yield "All is well."


@app.command()
@click.argument("task")
@click.option(
    "--format", "form", type=click.Choice(["md", "html"]), default="md", help="Default: md."
)
@click.pass_obj
def report(call: Invocation, task: str, form: Literal["md", "html"]) -> None:
    """Print a task's progress report."""
    ws, task_id = call.task(task)
    text = inspecting.report(ws, task_id, form)
    call.answer({"task_id": task_id, "format": form, "report": text}, text)


@app.command()
@click.argument("task")
@click.option(
    "--after", type=click.IntRange(0, 2**62), default=0, metavar="ID", help="Only later events."
)
@click.option("--follow", is_flag=True, help="Keep printing; with --json, one object a line.")
@click.pass_obj
def events(call: Invocation, task: str, after: int, follow: bool) -> None:
    """Print a task's events, oldest first."""
    found = call.task(task)
    if not follow:
        listed = inspecting.events_after(*found, after)
        call.answer(listed, (lambda: map(_event_line, listed)) if listed else "No events.")
        return
    with call.starter.stop.watched():
        while True:
            for event in inspecting.events_after(*found, after):
                call.answer(event, _event_line(event))
                after = event["id"]
            if not call.starter.stop.sleep(0.25):
                return


def _event_line(event: EventView) -> str:
    details = " ".join(
        f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in event["data"].items()
        if key not in ("task_id", "task_name") and value is not None
    )
    return f"{event['id']:>4}  {event['timestamp']}  {event['event']}  {details}"


@app.command()
@click.argument("task")
@click.argument("goal", required=False)
@click.pass_obj
def logs(call: Invocation, task: str, goal: str | None) -> None:
    """Print what a task's commands wrote in their latest cycle."""
    attempts = inspecting.logs(*call.task(task), goal)
    call.answer(attempts, lambda: list(map(_log_text, attempts)) or ["ltt has run nothing yet."])


def _log_text(attempt: AttemptView) -> str:
    heading = "── {title} [{goal_id}], cycle {cycle}, attempt {attempt}: {outcome}"
    cause = (attempt["error"] or "").partition("\n")[0]
    parts = (one_line(heading.format(**attempt)), attempt["output"].rstrip(), cause)
    return "\n".join(filter(None, parts))
