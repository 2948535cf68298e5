"""What a release has shipped can't be taken back, so every change to it must be deliberate."""

import click
import pytest

from long_term_task.cli.app import app
from long_term_task.flows.advance import advance
from long_term_task.flows.maintenance import prune, watchdog
from long_term_task.ledger import targets
from long_term_task.ledger.schema import task_file_schema
from scripts import generate_docs as docs
from tests.support import REPOSITORY


def surface():
    for context in docs.commands(app, click.Context(app, info_name="ltt")):
        command = context.command
        yield " ".join([context.command_path, *command.collect_usage_pieces(context)[1:]])
        for option in docs.own_options(command):
            yield f"{context.command_path} {' '.join(option.opts)}"
    for heading, subject in docs.public_objects().items():
        yield f"python {heading}"
        owner = heading if heading.endswith("queue") else heading.partition("(")[0]
        if isinstance(subject, type):
            yield from (f"python {owner}.{member}" for member in docs.members(subject))
    schema = task_file_schema()
    for owner, model in {"TaskSpec": schema, **schema["$defs"]}.items():
        yield from (f"key {owner}.{key}" for key in model["properties"])
    for flow in (advance, watchdog, prune):
        yield f"deployment {flow.fn.__module__}.{flow.fn.__name__}{docs.signature(flow.fn)}"
    yield from (f"event {name}" for name in targets.EVENTS)
    yield from (f"error {error.code}" for error in docs.error_kinds())


def test_the_public_names_are_those_that_are_pinned():
    pinned = set((REPOSITORY / "tests" / "public_surface.txt").read_text().splitlines())
    now = set(surface())
    assert not pinned - now, "These were released, and programs rely on them."
    assert not now - pinned, "If these are meant to be permanent, add them to public_surface.txt."


@pytest.mark.parametrize("page", ["cli.md", "python.md", "task.schema.json"])
def test_the_generated_pages_are_current(page):
    assert (docs.DOCS / page).read_text() == docs.pages()[page], "Run `make docs`."
