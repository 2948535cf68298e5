"""What a release has shipped can't be taken back, so every change to it must be deliberate."""

import ast
import re

import click
import pytest

from long_term_task.cli.app import app
from long_term_task.flows.advance import advance
from long_term_task.flows.maintenance import prune, watchdog
from long_term_task.ledger.specs import targets
from long_term_task.ledger.specs.json_schema import config_file_schema, task_file_schema
from scripts import generate_docs as docs
from tests.support import REPOSITORY

SIGNATURE = re.compile(r"((?:python|deployment) \w+(?:\(\))?[\w.]*)\((.*)\)")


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
    task, config = task_file_schema(), config_file_schema()
    models = {"TaskSpec": task, "ConfigSpec": config, **task["$defs"], **config["$defs"]}
    for owner, model in models.items():
        yield from (f"key {owner}.{key}" for key in model["properties"])
    for flow in (advance, watchdog, prune):
        yield f"deployment {flow.fn.__module__}.{flow.fn.__name__}{docs.signature(flow.fn)}"
    yield from (f"event {name}" for name in targets.ALL_EVENTS)
    yield from (f"error {error.code}" for error in docs.error_kinds())


def parameters(text):
    """The positional parameters and the keyword-only ones, each with its default or None."""
    args = ast.parse(f"def f({text}): pass").body[0].args
    defaults = [None] * (len(args.args) - len(args.defaults)) + args.defaults
    return [
        {
            arg.arg: default and ast.unparse(default)
            for arg, default in zip(names, values, strict=True)
        }
        for names, values in ((args.args, defaults), (args.kwonlyargs, args.kw_defaults))
    ]


def accepts_every_call_of(new, old):
    """Whether `new` is the Python signature `old` with, at most, more that is optional."""
    if new.startswith("ltt "):  # Likewise a command's arguments.
        return bool(re.fullmatch(rf"{re.escape(old)}( \[\w+\]\.*)+", new))
    lines = [SIGNATURE.fullmatch(each) for each in (new, old)]
    if not all(lines) or lines[0][1] != lines[1][1]:
        return False
    (positional, named), (old_positional, old_named) = (parameters(each[2]) for each in lines)
    now, before = positional | named, old_positional | old_named
    return (
        list(positional)[: len(old_positional)] == list(old_positional)
        and all(name in now and default in (None, now[name]) for name, default in before.items())
        and all(now[name] is not None for name in now.keys() - before.keys())
    )


@pytest.mark.parametrize(
    ("new", "is_accepted"),
    [
        ("A.f(a, b=1, d=(), *, c=2, e=None)", True),
        ("A.f(a=None, b=1, c=2)", True),
        ("A.g(a, b=1, *, c=2)", False),
        ("A.f(z, b=1, *, c=2)", False),
        ("A.f(a, d=0, b=1, *, c=2)", False),
        ("A.f(a, *, b=1, c=2)", False),
        ("A.f(a, b=5, *, c=2)", False),
        ("A.f(a, b, *, c=2)", False),
        ("A.f(a, b=1)", False),
        ("A.f(a, b=1, *, c=2, e)", False),
    ],
)
def test_a_signature_may_only_gain_what_is_optional(new, is_accepted):
    assert accepts_every_call_of(f"python {new}", "python A.f(a, b=1, *, c=2)") == is_accepted


def test_the_public_names_are_those_that_are_pinned():
    pinned = set((REPOSITORY / "tests" / "public_surface.txt").read_text().splitlines())
    now = set(surface())
    # A signature that has grown keeps its released line, beside the new one.
    lost = {old for old in pinned - now if not any(accepts_every_call_of(new, old) for new in now)}
    assert not lost, "These were released. Keep them, or give the upgrade step in CHANGELOG.md."
    assert not now - pinned, "If these are meant to be permanent, add them to public_surface.txt."


@pytest.mark.parametrize(
    "page", ["reference/cli.md", "reference/python.md", "task.schema.json", "config.schema.json"]
)
def test_the_generated_pages_are_current(page):
    assert (docs.DOCS / page).read_text() == docs.pages()[page], "Run `make docs`."
