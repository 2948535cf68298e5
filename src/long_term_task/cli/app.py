"""The `ltt` group, and what all of its commands have in common."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from long_term_task import __version__, log
from long_term_task.ledger.errors import LongTermTaskError
from long_term_task.operations import inspecting, workspace

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# `ltt --help` describes these, and only names the others.
_DAILY = ("start", "inbox", "approve", "answer", "status", "brief", "run")
# A command's module loads only when it is used.
_SECTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "Tasks": {
        "starting": ("start",),
        "creating": ("create", "apply"),
        "running": ("run", "exec"),
        "inbox": ("inbox",),
        "inspecting": ("list", "status", "check", "report", "events", "logs"),
        "results": ("result", "search"),
        "diffing": ("diff",),
        "managing": ("pause", "resume", "delete", "restore", "prune"),
    },
    "Working on goals": {
        "working": ("next", "done", "fail", "approve", "ask", "answer", "board"),
        "steering": ("tell",),
        "planning": ("goal",),
        "briefing": ("finding", "brief", "context"),
    },
    "Agents": {"queue": ("queue",), "install": ("install",), "hook": ("hook",), "mcp": ("mcp",)},
    "Running unattended": {
        "service": ("up", "down", "env", "deploy", "watchdog", "doctor"),
        "configuring": ("config",),
    },
    "Moving data": {"transferring": ("export", "import")},
    "Shells and editors": {"tooling": ("completion", "schema")},
}
_MODULES = {
    name: module
    for section in _SECTIONS.values()
    for module, names in section.items()
    for name in names
}


COMPLETION_VARIABLE = "_LTT_COMPLETE"


class _TaskReference(click.types.StringParamType):
    """Text that the shell completes with the tasks' ids and names."""

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        call = ctx.obj
        listed = []
        with log.ignoring("complete a task's name", LongTermTaskError):
            if workspace.exists(call.work_dir, call.starter):
                listed = inspecting.summaries(call.workspace)
        # A name that needs quoting is offered by its id.
        words = [
            each["name"] if re.fullmatch(r"[\w.-]+", each["name"]) else each["id"]
            for each in listed
        ]
        words += [each["id"] for each in listed if incomplete]
        return [
            CompletionItem(word) for word in dict.fromkeys(words) if word.startswith(incomplete)
        ]


_TYPES_BY_NAME = {
    "task": _TaskReference(),
    **dict.fromkeys(("file", "path"), click.Path(readable=False)),
}


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        setattr(context.obj, str(option.name), value)


def _show_and_exit(text: Callable[[click.Context], str], *flags: str, about: str) -> click.Option:
    """Click's own --help and --version would write to this process's stdout."""

    def show(context: click.Context, _: click.Parameter, value: bool) -> None:
        if value and not context.resilient_parsing:
            context.obj.say(text(context))
            context.exit()

    return click.Option(
        flags, is_flag=True, is_eager=True, expose_value=False, callback=show, help=about
    )


class Command(click.Command):
    """Takes the global options, which may come before or after the command's name."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "add_help_option": False})
        for parameter in self.params:
            if isinstance(parameter, click.Argument):
                parameter.type = _TYPES_BY_NAME.get(str(parameter.name), parameter.type)
        shared: dict[str, Any] = {"expose_value": False, "callback": _remember}
        self.params += [
            click.Option(
                ["--work-dir"],
                metavar="DIR",
                help="Default: $LTT_WORK_DIR, the nearest .ltt, or ~/.ltt.",
                **shared,
            ),
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.", **shared),
            _show_and_exit(click.Context.get_help, "-h", "--help", about="Show this help."),
        ]


class Group(Command, click.Group):
    command_class = Command


class App(Group):
    group_class = Group

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _MODULES:
            import_module(f"long_term_task.cli.{_MODULES[cmd_name]}")
        return self.commands.get(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES:  # Click suggests a command from among those that it has.
            for name in _MODULES:
                self.get_command(ctx, name)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        daily = filter(None, (self.get_command(ctx, name) for name in _DAILY))
        with formatter.section("Each day"):
            formatter.write_dl([(str(each.name), each.get_short_help_str(75)) for each in daily])
        with formatter.section("More (see `ltt COMMAND --help`)"):
            formatter.write_dl(
                [
                    (title, ", ".join(n for each in part.values() for n in each if n not in _DAILY))
                    for title, part in _SECTIONS.items()
                ]
            )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        click.Command.format_options(self, ctx, formatter)


@click.group(
    "ltt",
    cls=App,
    params=[_show_and_exit(lambda _: f"ltt {__version__}", "--version", about="Show the version.")],
    context_settings={"terminal_width": 88},
    epilog="""\b
    Hand a plan to an agent:
      ltt start plan.md --agent claude --check "make test"

    \b
    Or keep a plan that you work through:
      ltt create --name paper --goals "Outline,Draft,Proofread"
      ltt next paper
      ltt done paper --result "Five sections"
      ltt status paper
    """,
)
def app() -> None:
    """Leave an AI agent to work, and see what really happened."""
