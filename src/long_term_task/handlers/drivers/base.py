"""The interface of a driver, which is also the driver of an agent given as a whole command."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from long_term_task.handlers import statements
from long_term_task.handlers.meter import Used
from long_term_task.handlers.verdict import parse_usage
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution.agents import Session
from long_term_task.ledger.execution.endings import Failed, OverBudget, SetBack
from long_term_task.log import ignoring

Tools = Literal["all", "reading", "none"]
"""For all but `all`, the driver drops the user's arguments that grant permissions."""


@dataclass(frozen=True)
class Request:
    """What one run of an agent is to be."""

    cwd: str
    env: dict[str, str]
    timeout: float
    folder: Path
    """It has the goal's input, which the agent must be able to read."""
    schema: dict[str, Any]
    strict_schema: dict[str, Any]
    """The same answer, for a client that allows no optional key and no open type."""
    show: Callable[[str, str], None]
    """Takes a step's kind (`says`, `calls`, `gets` or `client`) and its text."""
    resume: Session | None = None
    usd_left: float | None = None
    tools: Tools = "all"
    is_follow_up: bool = False
    """It is asked only for a yes or no, for which a schema of the user's has no place."""
    checks: Sequence[str] = ()
    """Commands that it may run, since ltt runs them anyway."""
    granted: Sequence[str] = ()
    """Permission rules to which the owner has said yes."""


@dataclass(frozen=True)
class Reply:
    text: str
    obstacle: str = ""
    """What did or may have stood in the agent's way, with the remedy."""
    preamble: str = ""
    """The rest of the closing message, if `text` is a structured answer."""
    overrules_status: bool = False
    """The answer is whole, though the client then exited with an error."""


Trouble = Failed | SetBack | OverBudget


class Driver:
    """One run of an agent. The attributes say what its output has shown so far."""

    session_variables: ClassVar[tuple[str, ...]] = ()
    """Those that the client sets for its own commands, and that would mislead a new session."""
    settings: ClassVar[dict[str, str]] = {}
    """Variables that each run of the client is given."""
    how_to_install: ClassVar[str] = "Install it, or correct `agent`."

    def __init__(self, arguments: list[str], request: Request) -> None:
        self.arguments, self.request = arguments, request
        self.has_events = False
        """Whether to give it each line of stdout that is a JSON object."""
        self.resumed_id: str | None = None
        self.session_id: str | None = None
        self.session_tokens = self.session_cached_tokens = 0
        self.session_usd: float = 0
        self.denial = ""
        """The latest in this session, since a resumed agent may give up without trying again."""
        self.denied: dict[str, str] = {}
        """The calls in `denial`, each under the rule that would allow it."""
        self.usd: float | None = None
        self.tokens: int | None = None
        self.cached_tokens: int | None = None
        self.is_answering = False
        """Its latest step may be its last, so stopping it would save nothing."""
        self.outage: SetBack | None = None
        """Set while the client is retrying a request."""
        self.halt: Trouble | None = None
        """Set if the client should be stopped, with this ending."""

    @property
    def used(self) -> Used:
        return Used(self.usd, self.tokens, self.cached_tokens)

    def argv(self) -> list[str]:
        """Called once, before the run. It allows the agent only `checks` and `granted` more."""
        return self.arguments

    def read_event(self, event: dict[str, Any]) -> bool:
        """False if it is not one of the client's events, and so is plain output."""
        return False

    def poll(self) -> None:
        """Called often during the run, for what doesn't come on stdout."""

    def ending(self, stdout: str) -> Reply | Trouble:
        """`stdout` is the end of the plain output."""
        for each in statements.find(stdout):
            if (usage := each.fields.get("usage")) is not None:
                with ignoring("read the usage in an agent's answer", InvalidInputError):
                    self.usd, self.tokens, self.cached_tokens = parse_usage(usage)
        return Reply(stdout)


def needs_person(cause: str, remedy: str) -> Failed:
    return Failed(f"{cause.rstrip('. ')}. {remedy}", is_final=True)
