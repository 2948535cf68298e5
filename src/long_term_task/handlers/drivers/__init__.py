"""One driver for each headless agent. Nothing outside this package knows one from another."""

from __future__ import annotations

import shlex

from long_term_task.handlers.drivers.base import Driver, Request
from long_term_task.handlers.drivers.claude import Claude
from long_term_task.handlers.drivers.codex import Codex
from long_term_task.handlers.drivers.openclaw import OpenClaw
from long_term_task.ledger.execution.agents import Agent

_PRESETS: dict[str, type[Driver]] = {"claude": Claude, "codex": Codex, "openclaw": OpenClaw}
SESSION_VARIABLES = frozenset(name for each in _PRESETS.values() for name in each.session_variables)


def create(agent: Agent, request: Request) -> Driver:
    if not isinstance(agent, str):
        return Driver(agent, request)
    name, *arguments = shlex.split(agent)
    if preset := _PRESETS.get(name.lower()):
        return preset(arguments, request)
    return Driver([name, *arguments], request)
