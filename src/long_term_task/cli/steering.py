"""The command that steers work while it runs."""

from __future__ import annotations

from collections.abc import Iterator

import click

from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.operations import inspecting, steering


@app.command()
@click.argument("task")
@click.argument("words", metavar="[GOAL] TEXT", nargs=-1, required=True)
@click.pass_obj
def tell(call: Invocation, task: str, words: tuple[str, ...]) -> None:
    """Give the task's agents an instruction, or one goal's.

    An agent at work gets it within seconds, and spends no retry. It stays in later prompts and the
    verifier's, and overrides what you said before.
    """
    *goal, text = words
    if len(goal) > 1:
        raise click.UsageError('Put the text in quotes: ltt tell TASK [GOAL] "TEXT"')
    ws, task_id = call.task(task)
    told = steering.tell(ws, task_id, text, *goal)
    after = inspecting.overview(ws, task_id)
    goals = inspecting.status(ws, task_id)["goals"] if goal else []
    is_done = any((each["id"], each["status"]) == (told["goal_id"], "done") for each in goals)

    def lines() -> Iterator[str]:
        scope = f"goal {told['goal_id']}" if goal else "the task"
        yield f"Kept for every later prompt of {scope}."
        if told["interrupted"]:
            yield f"Interrupted to be told now: {', '.join(told['interrupted'])}."
        elif is_done:
            yield f"It is done. To have it redone: `ltt goal reopen {task_id} {told['goal_id']}`."
        else:
            yield f"No agent is at work on {scope} now. {after.next_step}"

    call.answer({**told, "task_id": task_id, "task_status": after.status}, lines)
