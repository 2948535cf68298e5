"""Commands for whoever does a goal themselves."""

from __future__ import annotations

import json
from collections.abc import Iterator

import click

from long_term_task.api.task import Task
from long_term_task.cli.app import app
from long_term_task.cli.briefing import finding_lines
from long_term_task.cli.invocation import Invocation, one_line
from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.views.describe import Json

_claim = click.option("--claim", metavar="TOKEN", help="The token from `ltt next --claim`.")
_cycle = click.option("--cycle", type=int, metavar="N", help="Refuse if the cycle is another.")


@app.command("next")
@click.argument("task")
@click.option("--claim", is_flag=True, help="Take one goal under a lease.")
@click.option("--agent", metavar="NAME", help="Who is taking it.")
@click.option("--lease", default="30m", metavar="DURATION", help="Default: 30m.")
@click.option("--renew", metavar="TOKEN", help="Extend a claim by --lease.")
@click.pass_obj
def next_(
    call: Invocation, task: str, claim: bool, agent: str | None, lease: str, renew: str | None
) -> None:
    """List the goals that are ready, or claim one."""
    found = call.task(task)
    goals = found.next(claim=claim, agent=agent, lease=lease, renew=renew)
    call.answer(goals, lambda: _ready_lines(found, goals))


def _ready_lines(task: Task, goals: list[Json]) -> Iterator[str]:
    for goal in goals:
        yield f"{goal['id']}  {one_line(goal['title'])}  ({goal['kind']}, cycle {goal['cycle']})"
        if goal["acceptance"]:
            yield f"  Done when: {goal['acceptance']}"
        if goal["last_error"]:
            yield f"  Last failure: {goal['last_error']}"
        if "claim" in goal:
            yield f"  Yours until {goal['lease_until']}."
            yield f"  Report it with: ltt done {task.id} --claim {goal['claim']}"
    if not goals:
        yield f"No goal is ready for you. {task._next_step()}"


@app.command()
@click.argument("task")
@click.argument("goal", required=False)
@click.option("--result", help="What came of it, for later goals.")
@click.option(
    "--finding", "findings", metavar="TEXT", multiple=True, help="For the brief; repeatable."
)
@_claim
@_cycle
@click.pass_obj
def done(
    call: Invocation,
    task: str,
    goal: str | None,
    result: str | None,
    findings: tuple[str, ...],
    claim: str | None,
    cycle: int | None,
) -> None:
    """Report a goal done; by default, your next one.

    The goal's check must pass. If you name the goal, the report is safe to repeat: the goal
    keeps its first result, and only new findings are stored.
    """
    found = call.task(task)
    reported = found.done(goal, result, findings, claim=claim, cycle=cycle)
    _show(call, found, reported, "Already done" if reported["already_done"] else "Done")


@app.command()
@click.argument("task")
@click.argument("goal", required=False)
@click.option("--error", required=True, help="What went wrong.")
@_claim
@_cycle
@click.pass_obj
def fail(
    call: Invocation, task: str, goal: str | None, error: str, claim: str | None, cycle: int | None
) -> None:
    """Report a failed attempt at a goal, or say no to an approval."""
    found = call.task(task)
    _show(call, found, found.fail(goal, error=error, claim=claim, cycle=cycle), "Failed")


@app.command()
@click.argument("task")
@click.argument("goal")
@_cycle
@click.pass_obj
def approve(call: Invocation, task: str, goal: str, cycle: int | None) -> None:
    """Say yes to an approval, as a person."""
    found = call.task(task)
    _show(call, found, found.approve(goal, cycle=cycle), "Approved")


@app.command()
@click.argument("task")
@click.option("--agent", metavar="NAME", help="Whose entry to replace.")
@click.option("--data", metavar="JSON", help="The new entry; - reads it from stdin.")
@click.pass_obj
def board(call: Invocation, task: str, agent: str | None, data: str | None) -> None:
    """Read a task's whiteboard, or write an agent's entry on it."""
    if (agent is None) != (data is None):
        raise click.UsageError("To write an entry, give both --agent and --data.")
    if data == "-":
        data = call.stdin.read(limits.RESULT_BYTES).removeprefix("\ufeff")
        if call.stdin.read(1):
            limits.require_within(
                len(data), limits.ENTRY_BYTES, "The entry", "bytes", "Shorten it."
            )
    try:
        entry = json.loads(data or "null")
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(
            f"""--data is not JSON ({error}). Write something like '{{"step": 2}}'."""
        ) from None
    entries = call.task(task).board(agent, entry)
    call.answer(entries, lambda: board_lines(entries) or ["The whiteboard is empty."])


def board_lines(entries: Json) -> list[str]:
    return [
        f"{one_line(agent)}: {json.dumps(data, ensure_ascii=False)}"
        for agent, data in entries["agents"].items()
    ]


def _show(call: Invocation, task: Task, goal: Json, verb: str) -> None:
    row, next_step = task._row(), task._next_step()
    steps = {"current_step": row.current_step, "total_steps": row.total_steps}
    marks = (line for each in goal.get("findings", ()) for line in finding_lines(task.id, each))
    said = f"{verb}: {one_line(goal['title'])} ({row.current_step}/{row.total_steps})."
    if goal.get("already_done") and (count := len(goal["findings"])):
        said += f" New findings stored: {count}."
    if goal.get("result_kept") is False:
        reopen = f"ltt goal reopen {task.id} {goal['id']}"
        said += f" This result was not kept; to replace the first, run `{reopen}` and report again."
    call.answer(
        {**goal, "task_id": task.id, "task_status": row.status, **steps, "next": next_step},
        lambda: [*marks, f"{said} {next_step}"],
    )
