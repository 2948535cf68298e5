"""Commands for findings, and for what readers and agents are told of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from long_term_task.cli.app import Group, app
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger.types import FindingView
from long_term_task.operations import briefing, inspecting
from long_term_task.text import one_line

_MARKS = {"new": "🆕", "corrected": "✏️", "unchanged": "➡️"}
_EVIDENCE = {
    "quoted": "the source says so",
    "not_found": "quote or value not found in the source",
    "gone": "the source no longer says so",
    "none": "quote not checked: it is too short, or ltt has no reading of that source to go by",
}
_new = click.option("--new", is_flag=True, help="It is new, whatever it resembles.")
_corrects = click.option("--corrects", metavar="ID", help="It replaces this conclusion.")
_confirms = click.option("--confirms", metavar="ID", help="It says the same as this conclusion.")


@app.group(cls=Group)
def finding() -> None:
    """Record a finding, list the conclusions, settle a doubt, or withdraw one."""


@finding.command()
@click.argument("task")
@click.argument("text")
@click.option("--key", help="What it is about. A later finding with this key is compared with it.")
@click.option("--value", help="With --key: only this is compared, so rewording is no change.")
@click.option("--source", help="Where it comes from: an address, a fetch goal's id or a file.")
@click.option("--quote", help="The source's own words, which ltt looks for in it.")
@_new
@_corrects
@_confirms
@click.pass_obj
def add(call: Invocation, /, task: str, text: str, **options: Any) -> None:
    """Record a finding. With no key or mark, the task's judge compares it."""
    if sum(options[name] not in (None, False) for name in ("new", "corrects", "confirms")) > 1:
        raise click.UsageError("Give only one of --new, --corrects and --confirms.")
    ws, task_id = call.task(task)
    recorded = briefing.add(ws, task_id, {"text": text, **options})
    call.answer(recorded, lambda: finding_lines(task_id, recorded))


def finding_lines(task_id: str, recorded: FindingView) -> Iterator[str]:
    possibly = not recorded["certain"] and recorded["mark"] == "corrected"
    mark = "possibly corrected" if possibly else recorded["mark"]
    yield f"{_MARKS[recorded['mark']]} {mark} [{recorded['id']}] {one_line(recorded['text'])}"
    if recorded["quote"]:
        yield f"  {_EVIDENCE[recorded['evidence']]}"
    if recorded["previous"]:
        verb = "may replace" if possibly else "replaces"
        yield f"  {verb} [{recorded['of']}] {one_line(recorded['previous'])}"
    if possibly:
        command, of = f"ltt finding settle {task_id} {recorded['id']}", recorded["of"]
        yield f"  Both stand. Decide with: {command} --corrects {of} | --confirms {of} | --new"


@finding.command()
@click.argument("task")
@click.argument("finding_id", metavar="ID")
@_new
@_corrects
@_confirms
@click.pass_obj
def settle(call: Invocation, /, task: str, finding_id: str, **marks: Any) -> None:
    """Decide a doubt, or undo a wrong correction."""
    if sum(map(bool, marks.values())) != 1:
        raise click.UsageError("Give one of --new, --corrects and --confirms.")
    ws, task_id = call.task(task)
    settled = briefing.settle(ws, task_id, {"id": finding_id, **marks})
    call.answer(settled, lambda: finding_lines(task_id, settled))


@finding.command("list")
@click.argument("task")
@click.option("--all", "history", is_flag=True, help="Also those that no longer stand.")
@click.pass_obj
def list_(call: Invocation, task: str, history: bool) -> None:
    """List a task's conclusions."""
    listed = briefing.conclusions(*call.task(task), with_history=history)
    call.answer(listed, lambda: list(map(_listed_line, listed)) or ["No conclusions yet."])


def _listed_line(each: FindingView) -> str:
    notes = [
        f"{name}: {text}"
        for name in ("key", "value", "source")
        if (text := each.get(name)) is not None
    ]
    if each["quote"]:
        notes.append(f"{_EVIDENCE[each['evidence']]}: “{each['quote']}”")
    if each["previous"]:
        notes.append(f"{'replaces' if each['certain'] else 'may replace'} {each['of']}")
    if each["status"] != "standing":
        notes.append(each["status"])
    return one_line(f"{each['id']}  {each['text']}" + (f"  ({'; '.join(notes)})" if notes else ""))


@finding.command()
@click.argument("task")
@click.argument("finding_id", metavar="ID")
@click.argument("more", metavar="[ID]...", nargs=-1)
@click.option("--reason", help="Why; the next brief shows it.")
@click.pass_obj
def retract(
    call: Invocation, task: str, finding_id: str, more: tuple[str, ...], reason: str | None
) -> None:
    """Withdraw conclusions. With several ids, the JSON is a list."""
    retracted = briefing.retract(*call.task(task), [finding_id, *more], reason)
    call.answer(
        retracted if more else retracted[0],
        lambda: [f"Withdrawn: {one_line(each['text'])} [{each['id']}]" for each in retracted],
    )


@app.command()
@click.argument("task")
@click.option(
    "--since", type=click.IntRange(0), metavar="N", help="All that changed after brief N."
)
@click.option("--full", is_flag=True, help="List every conclusion.")
@click.option("--publish", is_flag=True, help="Number it, save it and send it.")
@click.pass_obj
def brief(call: Invocation, task: str, since: int | None, full: bool, publish: bool) -> None:
    """Show what has changed since the last brief, or else that brief."""
    data = briefing.brief(*call.task(task), since, full, publish)
    call.answer(data, data["text"])


@app.command()
@click.argument("task", required=False)
@click.option("--budget", type=int, default=4000, metavar="CHARS", help="Default: 4000.")
@click.pass_obj
def context(call: Invocation, task: str | None, budget: int) -> None:
    """Print what an agent needs to carry on, next action first.

    Without TASK, it is for the task that you touched last, and lists the other open ones.
    """
    data = inspecting.context(call.workspace, task and call.task(task)[1], budget)
    call.answer(data, data["text"])
