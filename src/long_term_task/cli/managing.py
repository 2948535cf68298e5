"""Commands that pause, resume and delete tasks."""

from __future__ import annotations

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.operations import inspecting, managing
from long_term_task.text import one_line


@app.command()
@click.argument("task")
@click.option("--now", is_flag=True, help="Stop the running goal too. That spends no retry.")
@click.pass_obj
def pause(call: Invocation, task: str, now: bool) -> None:
    """Let the running goal finish, start no other, and hold the schedule."""
    ws, task_id = call.task(task)
    managing.pause(ws, task_id, now=now)
    _show(call, task_id)


@app.command()
@click.argument("task")
@click.pass_obj
def resume(call: Invocation, task: str) -> None:
    """Lift a pause."""
    ws, task_id = call.task(task)
    managing.resume(ws, task_id)
    _show(call, task_id, "Resumed. ")


@app.command()
@click.argument("task")
@click.option(
    "--hard",
    is_flag=True,
    help="Erase it and its history for good. TASK is its name or 4 or more characters of its id.",
)
@click.pass_obj
def delete(call: Invocation, task: str, hard: bool) -> None:
    """Hide a task and remove its schedule."""
    ws, task_id = call.task(task, deleted=hard)
    (managing.erase if hard else managing.delete)(ws, task)  # As typed: a short one may not erase.
    call.answer(
        {"task_id": task_id, "status": "deleted", "hard": hard},
        f"Erased {task_id}." if hard else f"Deleted {task_id}; `ltt restore {task_id}` undoes it.",
    )


@app.command()
@click.argument("task")
@click.pass_obj
def restore(call: Invocation, task: str) -> None:
    """Bring a deleted task back."""
    ws, task_id = call.task(task, deleted=True)
    managing.restore(ws, task_id)
    _show(call, task_id, "Restored. ")


@app.command()
@click.option("--older-than", default="7d", metavar="DURATION", help="Default: 7d.")
@click.option("--dry-run", is_flag=True, help="Only list them.")
@click.pass_obj
def prune(call: Invocation, older_than: str, dry_run: bool) -> None:
    """Delete completed one-off tasks that hold no conclusions."""
    pruned = managing.prune(call.workspace, older_than, dry_run=dry_run)
    verb = "Would delete" if dry_run else "Deleted"
    lines = [f"{verb} {task['id']}  {one_line(task['name'])}" for task in pruned]
    call.answer(
        {"dry_run": dry_run, "count": len(pruned), "tasks": pruned},
        "\n".join(lines) or "Nothing to prune.",
    )


def _show(call: Invocation, task_id: str, opening: str = "") -> None:
    task = inspecting.overview(call.workspace, task_id)
    call.answer({"task_id": task.id, "status": task.status}, opening + task.next_step)
