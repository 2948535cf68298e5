"""Where a task's events are sent: checking a target, and showing it without its secrets."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from typing_extensions import TypedDict

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import Events, LedgerEvents

KINDS = ("webhook", "apprise", "apprise_env", "block", "openclaw")
EVENTS = tuple(Events.__annotations__)
ALL_EVENTS = (*EVENTS, *LedgerEvents.__annotations__)
"""A default receiver can also ask for those that are about all tasks."""


class Target(TypedDict, total=False):
    """One receiver of events. It has one of webhook, apprise, apprise_env, block and openclaw."""

    webhook: str
    """An address that is sent each event as JSON."""
    secret_env: str
    """The variable with the webhook's signing secret (Standard Webhooks)."""
    apprise: str
    """An Apprise URL, for Slack, Telegram, Feishu, DingTalk, mail and others."""
    apprise_env: str
    """The variable that holds an Apprise URL."""
    block: str
    """A Prefect notification block, as TYPE/NAME."""
    openclaw: str
    """The address of an OpenClaw gateway, whose agent is woken."""
    token_env: str
    """The variable with the gateway's hook token."""
    events: list[str]
    """Which events. Default: all for a webhook, and otherwise those that a person wants."""


def kind_of(target: Mapping[str, Any]) -> str:
    """`chat` is for the settings' chats, and can't be written in `notify`."""
    return next(kind for kind in (*KINDS, "chat") if kind in target)


def validate(target: Mapping[str, Any], events: tuple[str, ...] = EVENTS) -> None:
    """No message repeats a value, which may be a secret in the wrong place."""
    if sum(kind in target for kind in KINDS) != 1:
        raise InvalidInputError(f"A `notify` entry takes exactly one of: {', '.join(KINDS)}.")
    kind = kind_of(target)
    if kind in ("webhook", "openclaw"):
        require_web_address(target[kind])
    if kind == "apprise" and not re.fullmatch(r"\w+://[^\0]+", target[kind]):
        raise InvalidInputError("`apprise` must be an Apprise URL, such as tgram://TOKEN/CHAT.")
    if kind == "block" and not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", target[kind]):
        raise InvalidInputError("`block` must be TYPE/NAME, such as slack-webhook/team.")
    if ("secret_env" in target and kind != "webhook") or ("token_env" in target) != (
        kind == "openclaw"
    ):
        raise InvalidInputError(
            "`secret_env` goes with `webhook`, and `openclaw` needs `token_env`."
        )
    for key in ("secret_env", "token_env", "apprise_env"):
        require_variable(key, target.get(key, "UNSET"))
    for name in target.get("events", ()):
        if name not in events:
            raise InvalidInputError(f"{name!r} is not an event. Use some of: {', '.join(events)}.")


def require_variable(key: str, name: str) -> None:
    if not re.fullmatch(r"(?!whsec_)[A-Za-z_]\w*", name):
        raise InvalidInputError(f"`{key}` takes a variable's name, with no $, not its value.")


def require_web_address(url: object, what: str = "A webhook") -> None:
    try:
        parts = urlsplit(url if isinstance(url, str) and url.isprintable() else "")
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise InvalidInputError(f"{what} needs an address that begins with http:// or https://.")


def masked(target: Mapping[str, Any]) -> dict[str, Any]:
    kind = kind_of(target)
    if kind == "apprise":
        return {**target, kind: target[kind].partition("://")[0] + "://***"}
    if kind not in ("webhook", "openclaw"):
        return dict(target)
    parts = urlsplit(target[kind])
    # Many services put their token in the path, so only a path of short, plain words is shown.
    path = parts.path if re.fullmatch(r"(/[a-z]{1,8})*/?", parts.path) else "/***"
    shown = (
        f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}{'?***' if parts.query else ''}"
    )
    return {**target, kind: shown}


def describe(target: Mapping[str, Any]) -> str:
    return f"{kind_of(target)} {masked(target)[kind_of(target)]}"


def secrets_of(target: Mapping[str, Any], env: Mapping[str, str]) -> list[str]:
    held = [
        env.get(target.get(key, ""), "").strip()
        for key in ("secret_env", "token_env", "apprise_env")
    ]
    address = target[kind := kind_of(target)]
    return [*filter(None, held), *([address] if masked(target)[kind] != address else [])]
