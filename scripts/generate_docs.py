"""Writes the reference pages and the schemas from the code. `make docs` runs it."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import long_term_task
from long_term_task import blocks
from long_term_task.cli.app import app
from long_term_task.ledger import errors
from long_term_task.ledger.specs.json_schema import config_file_schema, task_file_schema
from long_term_task.operations.resuming import QueueOperations

DOCS = Path(__file__).parent.parent / "docs"
GENERATED = "<!-- Generated from the code by `make docs`. -->"
GLOBAL_OPTIONS = ("work_dir", "as_json", "help")


def commands(group: click.Group, parent: click.Context) -> Iterator[click.Context]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        assert command
        context = click.Context(command, parent, name)
        if isinstance(command, click.Group):
            yield from commands(command, context)
        else:
            yield context


def own_options(command: click.Command) -> list[click.Option]:
    options = [each for each in command.params if isinstance(each, click.Option)]
    return [each for each in options if each.name not in GLOBAL_OPTIONS]


def cli_page() -> Iterator[str]:
    yield f"# Command line\n\n{GENERATED}\n"
    yield (
        "Every command takes `--work-dir DIR`, `--json` and `--help`, before or after its name.\n"
        "`TASK` is an id, a unique start of one or a unique name, and `GOAL` is a goal's id or\n"
        "unique title. The exit status is 0 for success, 1 for a failure or refusal and 2 for bad\n"
        "usage. With `--json`, stdout has one JSON value, which for an error is\n"
        '`{"status": "error", "code", "message"}`. The codes are in [Python](python.md#errors).\n'
    )
    for context in commands(app, click.Context(app, info_name="ltt")):
        command = context.command
        arguments = [piece for piece in command.collect_usage_pieces(context)[1:] if piece]
        yield f"## `{' '.join([context.command_path, *arguments])}`\n"
        yield inspect.cleandoc(command.help or "") + "\n"
        options = own_options(command)
        if records := list(filter(None, (each.get_help_record(context) for each in options))):
            yield "| Option | Meaning |\n|---|---|"
            for flag, meaning in records:
                yield "| `{}` | {} |".format(
                    flag.replace("|", "\\|"), re.sub(r" +\[[^]]*x[^]]*\]$| (?= )", "", meaning)
                )
            yield ""


def signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(plain))


def members(owner: type) -> dict[str, Any]:
    """What ltt itself gives the class, without what Prefect and pydantic do."""
    own = [each for each in owner.__mro__ if each.__module__.startswith("long_term_task")]
    found = {name: member for each in reversed(own) for name, member in vars(each).items()}
    return {
        name + (signature(member) if inspect.isfunction(member) else ""): member
        for name, member in found.items()
        if not name.startswith(("_", "model_"))
        and (inspect.isfunction(member) or isinstance(member, property))
    }


def public_objects() -> dict[str, Any]:
    """By the way in which each is written in a program."""
    found = {}
    for name in sorted(long_term_task.__all__, key=lambda name: not name.startswith("Task")):
        subject = getattr(long_term_task, name)
        is_constructed = name not in ("Task", "Reporter", "LongTermTaskError")
        found[name + (signature(subject) if is_constructed else "")] = subject
    found["TaskManager().queue"] = QueueOperations
    for name in blocks.__all__:
        fields = ", ".join(f"{field}=None" for field in getattr(blocks, name).model_fields)
        found[f"{name}({fields})"] = getattr(blocks, name)
    return found


def error_kinds() -> list[type[errors.LongTermTaskError]]:
    return [each for each in vars(errors).values() if inspect.isclass(each)][1:]


def section(heading: str, subject: Any) -> Iterator[str]:
    yield f"## `{heading}`\n"
    yield re.split(r"\n\nAttributes:", inspect.getdoc(subject) or "")[0] + "\n"
    if inspect.isclass(subject) and (found := members(subject)):
        yield "| Member | Meaning |\n|---|---|"
        for name, member in found.items():
            yield f"| `{name}` | {' '.join((inspect.getdoc(member) or '').split())} |"
        yield ""


def python_page() -> Iterator[str]:
    yield f"# Python\n\n{GENERATED}\n"
    yield (
        "The names on this page are the public API. Import them from `long_term_task`, and the\n"
        "two blocks from `long_term_task.blocks`. Every other module and name may change.\n"
    )
    for heading, subject in public_objects().items():
        yield from section(heading, subject)
    yield "## Errors\n\nEach is a `LongTermTaskError`, whose `code` says which kind it is.\n"
    yield "| `code` | Meaning |\n|---|---|"
    for error in error_kinds():
        yield f"| `{error.code}` | {(error.__doc__ or '').partition('. ')[0].rstrip('.')}. |"


def pages() -> dict[str, str]:
    return {
        "reference/cli.md": "\n".join(cli_page()).rstrip() + "\n",
        "reference/python.md": "\n".join(python_page()).rstrip() + "\n",
        "task.schema.json": json.dumps(task_file_schema(), indent=2) + "\n",
        "config.schema.json": json.dumps(config_file_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for file, text in pages().items():
        (DOCS / file).write_text(text, encoding="utf-8")
