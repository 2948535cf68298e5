"""Commands that move a task on."""

from __future__ import annotations

import click

from long_term_task.cli.app import app
from long_term_task.cli.creating import changes_in_words
from long_term_task.cli.invocation import Invocation
from long_term_task.cli.progress import ProgressDisplay
from long_term_task.ledger.types import RunEnding
from long_term_task.operations import briefing, creating, inspecting, running
from long_term_task.text import readable


@app.command("exec")
@click.argument("task")
@click.option("--step", is_flag=True, help="Do one goal.")
@click.option("--again", is_flag=True, help="Open a new cycle if the task is complete.")
@click.option("--failed", is_flag=True, help="Retry what `on_failure: continue` passed over.")
@click.pass_obj
def exec_(call: Invocation, task: str, step: bool, again: bool, failed: bool) -> int:
    """Continue a task from its first unfinished goal.

    On a goal for the caller, --step reports it done. On a task with only such goals, plain
    exec reports them all, and --again only opens the cycle. Ctrl-C stops the running goal and
    pauses the task.
    """
    _, task_id = call.task(task)
    ending = _execute(call, task_id, step=step, again=again, failed=failed)
    said = _in_words(call, ending)
    if failed and ending["ran"]:
        said += (
            f"\nTo have a finished goal use the new results, run `ltt goal reopen {task_id} GOAL`."
        )
    call.answer(ending, said)
    return _exit_code(call, ending)


@app.command()
@click.argument("file")
@click.pass_obj
def run(call: Invocation, file: str) -> int:
    """Apply a task file, run it, and print its report and brief.

    If the last cycle is complete, this runs a new one, except of a Markdown checklist. It stops
    at a goal for the caller.
    """
    applied = creating.apply(ws := call.workspace, file)
    task_id = applied.task_id
    for line in () if call.as_json else changes_in_words(applied.changes):
        call.warn(line)
    ending = _execute(call, task_id, again=not creating.is_checklist(file), reporting=False)
    report = inspecting.report(ws, task_id)
    brief = briefing.brief(ws, task_id) if inspecting.overview(ws, task_id).has_findings else None
    parts = [report, f"{_in_words(call, ending)}\n", *([brief["text"]] if brief else [])]
    data = {**ending, "report": report, "brief": brief, "changes": applied.changes}
    call.answer(data, "\n".join(parts))
    return _exit_code(call, ending)


def _execute(call: Invocation, task_id: str, step: bool = False, **options: bool) -> RunEnding:
    with ProgressDisplay(call) as display:
        watcher = None if call.as_json else display.update
        return running.execute(call.workspace, task_id, watcher, step=step, **options)


def _in_words(call: Invocation, ending: RunEnding) -> str:
    count = f"{inspecting.goals_done(call.workspace, ending['task_id'])}."
    if ending["outcome"] == "reported":
        count = f"Nothing was run: recorded as done by the caller. {count}"
    elif not ending["ran"]:
        count = f"Nothing was run. {count}"
    is_tally = ending["ran"] and "--failed" in ending["next"] and ending["status"] == "completed"
    return ending["next"] if is_tally else f"{count} {ending['next']}"


def _exit_code(call: Invocation, ending: RunEnding) -> int:
    if not ending["success"]:
        call.warn(f"Error: {readable(ending['error'] or ending['next'])}")
    return 0 if ending["success"] else 1
