"""Commands for whoever does a goal themselves."""

from __future__ import annotations

import json
from collections.abc import Iterator

import click

from long_term_task.cli.app import app
from long_term_task.cli.briefing import finding_lines
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger.errors import InvalidInputError, LimitError
from long_term_task.ledger.types import GoalView, Whiteboard
from long_term_task.operations import inspecting, working
from long_term_task.text import one_line, readable, shorten, text_or_json

_LONGEST_ENTRY_CHARS = 1 << 20
_RESULT_CHARS = 2000
_claim = click.option("--claim", metavar="TOKEN", help="The token from `ltt next --claim`.")
_seen = click.option(
    "--seen", metavar="TOKEN", help="Refuse if the approval has changed since ltt printed this."
)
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
    ws, task_id = call.task(task)
    goals = working.next_goals(ws, task_id, claim, agent, lease, renew)
    call.answer(goals, lambda: _ready_lines(inspecting.overview(ws, task_id), goals))


def _ready_lines(task: inspecting.Overview, goals: list[GoalView]) -> Iterator[str]:
    for goal in goals:
        yield f"{goal['id']}  {one_line(goal['title'])}  ({goal['kind']}, cycle {goal['cycle']})"
        if "item" in goal:
            yield f"  Item: {shorten(json.dumps(goal['item'], ensure_ascii=False), _RESULT_CHARS)}"
        if goal["acceptance"]:
            yield f"  Done when: {goal['acceptance']}"
        if goal["last_error"]:
            yield f"  Last failure: {readable(goal['last_error'])}"
        for changed in goal.get("diffs", ()):
            yield f"  Files of {changed['goal_id']}: {inspecting.files_in_words(changed, most=20)}"
        for each in goal.get("approving", ()):
            yield f"  Result of {each['goal_id']}: {text_or_json(each['result']).strip()}"
        if "seen" in goal:
            which = f"{task.id} {goal['id']} --cycle {goal['cycle']} --seen {goal['seen']}"
            yield f"  Yes: ltt approve {which}\n  No: ltt fail {which} --error TEXT"
        if "claim" in goal:
            yield f"  Yours until {goal['lease_until']}."
            yield f"  Report it with: ltt done {task.id} --claim {goal['claim']}"
    if not goals:
        yield f"No goal is ready for you. {task.next_step}"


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
    ws, task_id = call.task(task)
    reported = working.done(ws, task_id, goal, result, findings, claim, cycle)
    _show(call, task_id, reported, "Already done" if reported["already_done"] else "Done")


@app.command()
@click.argument("task")
@click.argument("goal", required=False)
@click.option("--error", required=True, help="What went wrong.")
@click.option("--redo", metavar="GOAL", help="For an approval: have the work redone from there.")
@_claim
@_cycle
@_seen
@click.pass_obj
def fail(
    call: Invocation,
    task: str,
    goal: str | None,
    error: str,
    redo: str | None,
    claim: str | None,
    cycle: int | None,
    seen: str | None,
) -> None:
    """Report a failed attempt at a goal, or say no to an approval."""
    ws, task_id = call.task(task)
    failed = working.fail(ws, task_id, goal, error, claim, cycle, redo, seen)
    is_redone = failed["kind"] == "approval" and failed["status"] == "todo"
    _show(call, task_id, failed, "Sent back" if is_redone else "Failed")


@app.command()
@click.argument("task")
@click.argument("goal")
@click.option("--note", metavar="TEXT", help="For later goals, as the approval's result.")
@_cycle
@_seen
@click.pass_obj
def approve(
    call: Invocation, task: str, goal: str, note: str | None, cycle: int | None, seen: str | None
) -> None:
    """Say yes to an approval, as a person."""
    ws, task_id = call.task(task)
    _show(call, task_id, working.approve(ws, task_id, goal, cycle, note, seen), "Approved")


@app.command()
@click.argument("task")
@click.argument("goal")
@click.argument("text")
@click.option(
    "--option", "options", metavar="TEXT", multiple=True, help="A suggested answer; repeatable."
)
@_claim
@click.pass_obj
def ask(
    call: Invocation, task: str, goal: str, text: str, options: tuple[str, ...], claim: str | None
) -> None:
    """Ask the task's owner a question. The goal waits for the answer."""
    ws, task_id = call.task(task)
    asked = working.ask(ws, task_id, goal, text, options, claim)
    said = f"Asked {asked['id']}. A person answers with `ltt answer {task_id} {asked['id']} TEXT`."
    call.answer({**asked, "task_id": task_id}, lambda: [said])


@app.command()
@click.argument("task")
@click.argument("question_id")
@click.argument("text")
@click.pass_obj
def answer(call: Invocation, task: str, question_id: str, text: str) -> None:
    """Answer a goal's question, as a person, so that it goes on."""
    ws, task_id = call.task(task)
    answered = working.answer(ws, task_id, question_id, text)
    after = inspecting.overview(ws, task_id)
    call.answer(
        {**answered, "task_id": task_id, "task_status": after.status, "next": after.next_step},
        lambda: [f"Answered {answered['id']}. {after.next_step}"],
    )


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
        data = call.stdin.read(_LONGEST_ENTRY_CHARS)
        if call.stdin.read(1):
            raise LimitError("The entry is over the limit of 65,536 bytes. Shorten it.")
    try:
        entry = json.loads(data or "null")
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(
            f"""--data is not JSON ({error}). Write something like '{{"step": 2}}'."""
        ) from None
    entries = working.whiteboard(*call.task(task), agent, entry)
    call.answer(entries, lambda: board_lines(entries) or ["The whiteboard is empty."])


def board_lines(entries: Whiteboard) -> list[str]:
    return [
        f"{one_line(agent)}: {json.dumps(data, ensure_ascii=False)}"
        for agent, data in entries["agents"].items()
    ]


def _show(call: Invocation, task_id: str, goal: GoalView, verb: str) -> None:
    task = inspecting.overview(call.workspace, task_id)
    steps = {"current_step": task.current_step, "total_steps": task.total_steps}
    marks = (line for each in goal.get("findings", ()) for line in finding_lines(task.id, each))
    said = f"{verb}: {one_line(goal['title'])} ({task.current_step}/{task.total_steps})."
    if goal.get("already_done") and (count := len(goal["findings"])):
        said += f" New findings stored: {count}."
    if goal.get("result_kept") is False:
        reopen = f"ltt goal reopen {task.id} {goal['id']}"
        said += f" This result was not kept; to replace the first, run `{reopen}` and report again."
    call.answer(
        {**goal, "task_id": task.id, "task_status": task.status, **steps, "next": task.next_step},
        lambda: [*marks, f"{said} {task.next_step}"],
    )
