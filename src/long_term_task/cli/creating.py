"""Commands that define a task."""

from __future__ import annotations

import re

import click

from long_term_task.api.manager import reporter_targets
from long_term_task.api.task import Task
from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation, one_line
from long_term_task.ledger.errors import AmbiguousError
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec, report_minutes_for
from long_term_task.ledger.views import describe, health, hints

_MINUTES = click.FloatRange(min=0.001, max=1e7)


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
        notify=reporter_targets(reporter, webhook_url),
    )
    task = call.manager._create(spec, parent)
    _announce(call, task)
    try:
        call.task(task.name)
    except AmbiguousError:
        call.starter.warn(f"Another task has this name, so give commands the id, {task.id}.")


@app.command()
@click.argument("file")
@click.pass_obj
def apply(call: Invocation, file: str) -> None:
    """Create or update a task from a task file, keeping its progress."""
    _announce(call, call.manager.apply(file))


def _announce(call: Invocation, task: Task) -> None:
    with task._reading() as (tx, row):
        data = {
            "task_id": row.id,
            "name": row.name,
            "goals": describe.titles(graph.all_goals(tx, row)),
            "status": row.status,
            "warning": health.schedule_warning(tx, row),
        }
        heading = f"Task: {one_line(row.name)} ({row.current_step}/{row.total_steps} goals done)"
        lines = [heading, f"ID: {row.id}", hints.next_step(tx, row), data["warning"]]
    call.answer(data, lambda: map(str, filter(None, lines)))
