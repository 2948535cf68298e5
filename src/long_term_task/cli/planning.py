"""Commands that change a plan."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

import click

from long_term_task.cli.app import Group, app
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger.types import GoalView, Undone
from long_term_task.operations import planning
from long_term_task.text import one_line

_reason = click.option("--reason", help="Why; it goes into the event.")
_undo = click.option(
    "--undo", is_flag=True, help="Take its changes out of the files, and withdraw its findings."
)


def _split_needs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    needs = [need.strip() for each in given for need in re.split("[,，]", each) if need.strip()]
    return needs if given else None


def _split_agent(_: click.Context, __: click.Parameter, given: str | None) -> Any:
    if not (given and given.startswith("[") and given.endswith("]")):
        return given
    import yaml

    try:
        return [str(word) for word in yaml.load(given, yaml.BaseLoader)]
    except yaml.YAMLError:
        raise click.BadParameter("Write the list as [program, argument].") from None


def _shape_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        _reason,
        click.option("--after", metavar="GOAL", help="Put it right after that goal."),
        click.option(
            "--before", metavar="GOAL", help="Put it right before that goal, which waits."
        ),
        click.option("--approval", is_flag=True, default=None, help="A person completes it."),
        click.option(
            "--agent", callback=_split_agent, help="The agent that does it, as in a task file."
        ),
        click.option("--run", metavar="LINE", help="A shell line that does it."),
        click.option("--check", metavar="LINE", help="A shell line that must then succeed."),
        click.option("--acceptance", help="What done means."),
        click.option(
            "--needs",
            metavar="A,B",
            multiple=True,
            callback=_split_needs,
            help='Goals that must finish first; "" for none.',
        ),
        click.option("--parent", metavar="GOAL", help='The goal that it is part of; "" for none.'),
    ):
        command = option(command)
    return command


@app.group(cls=Group)
def goal() -> None:
    """Add, edit, drop or reopen a goal, at any time."""


@goal.command()
@click.argument("task")
@click.argument("title")
@_shape_options
@click.pass_obj
def add(call: Invocation, /, task: str, title: str, **options: Any) -> None:
    """Add a goal, by default behind its siblings."""
    _show(call, "Added", planning.add(*call.task(task), title, **options))


@goal.command()
@click.argument("task")
@click.argument("goal")
@click.option("--title", help="The new title.")
@_shape_options
@click.pass_obj
def edit(call: Invocation, /, task: str, goal: str, **options: Any) -> None:
    """Change a goal. If it is done, it stays done. An empty value removes a setting."""
    _show(call, "Changed", planning.edit(*call.task(task), goal, **options))


@goal.command()
@click.argument("task")
@click.argument("goal")
@_reason
@_undo
@click.option("--findings", is_flag=True, help="Also withdraw its conclusions, from all cycles.")
@click.pass_obj
def drop(
    call: Invocation, task: str, goal: str, reason: str | None, undo: bool, findings: bool
) -> None:
    """Take a goal and its children out of the plan."""
    dropped = planning.drop(*call.task(task), goal, reason=reason, undo=undo, findings=findings)
    is_done = dropped["status"] == "done"
    _show(
        call, "Done in this cycle, and dropped from later ones" if is_done else "Dropped", dropped
    )


@goal.command()
@click.argument("task")
@click.argument("goal")
@_reason
@_undo
@click.pass_obj
def reopen(call: Invocation, task: str, goal: str, reason: str | None, undo: bool) -> None:
    """Make a done, failed or dropped goal open again."""
    _show(call, "Reopened", planning.reopen(*call.task(task), goal, reason=reason, undo=undo))


def _show(call: Invocation, verb: str, changed: GoalView) -> None:
    lines: tuple[str | None, ...] = (
        f"{verb}: {one_line(changed['title'])} [{changed['id']}]",
        changed.get("warning"),
    )
    lines += tuple(
        f"Withdrawn: {one_line(each['text'])} [{each['id']}]"
        for each in changed.get("findings", ())
    )
    undone = _undone(changed["undone"]) if "undone" in changed else ()
    call.answer(changed, lambda: filter(None, (*lines, *undone)))


def _undone(undone: Undone) -> Iterator[str]:
    yield from (f"Undid {one_line(path)}" for path in undone["files"])
    if saved := undone["saved"]:
        yield f"To get that back: git apply {shlex.quote(f'{saved}/changes.patch')}"
    else:
        yield "ltt has no changed files on record for it."
    if undone["commit"]:
        yield f"Committed the undo as {undone['commit'][:10]}"
    if undone["findings"]:
        yield f"Withdrew {', '.join(undone['findings'])}"
