"""The settings for all tasks: the model of the file that `ltt config` takes."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass, field
from typing import NotRequired
from urllib.parse import SplitResult, urlsplit

from typing_extensions import TypedDict

from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import schedule, targets
from long_term_task.ledger.specs.spec import PYDANTIC_CONFIG, Budget, check_budget, located

_TAILNET = ipaddress.ip_network("100.64.0.0/10")


class Caps(TypedDict, total=False):
    """The most that all tasks together may use, with their subtasks, verifiers and judges."""

    __pydantic_config__ = PYDANTIC_CONFIG  # type: ignore[misc]

    day: Budget
    """In one calendar day."""
    month: Budget
    """In one calendar month."""


class Telegram(TypedDict):
    """A Telegram bot, in a private chat with you."""

    __pydantic_config__ = PYDANTIC_CONFIG  # type: ignore[misc]

    token_env: str
    """The variable that holds the bot's token."""
    user: int
    """Your numeric user id. Nobody else's replies count."""
    api_url: NotRequired[str]
    """The address of a Bot API server of your own."""


class Ntfy(TypedDict):
    """An ntfy topic."""

    __pydantic_config__ = PYDANTIC_CONFIG  # type: ignore[misc]

    url_env: str
    """The variable that holds the topic's address, with any credentials."""


class Chat(TypedDict, total=False):
    """Where you read ltt's messages and reply to them."""

    __pydantic_config__ = PYDANTIC_CONFIG  # type: ignore[misc]

    telegram: Telegram
    ntfy: Ntfy


@dataclass
class ConfigSpec:
    """Settings for all of a ledger's tasks."""

    __pydantic_config__ = PYDANTIC_CONFIG

    notify: list[targets.Target] = field(default_factory=list)
    """Who is sent the digest, and the events of tasks that name no receivers."""
    digest: str | None = None
    """When the inbox is sent as one message: daily (09:00), weekly, hourly or a cron line."""
    budget: Caps = field(default_factory=Caps)
    """The most that all tasks together may use. At a cap, agents' goals wait."""
    chat: Chat = field(default_factory=Chat)
    """Where you read ltt's messages and reply to them."""
    public_url: str | None = None
    """The address of your own tunnel to the owner's page, for links in messages."""
    timezone: str | None = None
    """The IANA time zone of `digest` and `budget`. Default: the machine's, when first stored."""


def validate(config: ConfigSpec) -> None:
    """Check the rules that types can't express, and normalise values in place."""
    for index, target in enumerate(config.notify):
        with located("notify", index):
            targets.validate(target, targets.ALL_EVENTS)
    if config.digest is not None:
        with located("digest"):
            when = schedule.normalize(limits.require_text(config.digest, "`digest`"))
            config.digest = None if when == schedule.MANUAL else when
    is_wanted = any("digest" in each.get("events", ["digest"]) for each in config.notify)
    if config.digest and not (is_wanted or config.chat):
        raise InvalidInputError(
            "Nobody would get the digest. Add `notify` or `chat`, or `digest` to `events`.",
            ("digest",),
        )
    check_budget(config.budget.get("day", {}), ("budget", "day"))
    check_budget(config.budget.get("month", {}), ("budget", "month"))
    _check_chat(config.chat)
    if config.public_url is not None:
        with located("public_url"):
            config.public_url = _origin(config.public_url)
    if config.timezone is not None:
        with located("timezone"):
            schedule.require_timezone(config.timezone)


def _check_chat(chat: Chat) -> None:
    if ntfy := chat.get("ntfy"):
        with located("chat", "ntfy", "url_env"):
            targets.require_variable("url_env", ntfy["url_env"])
    if not (telegram := chat.get("telegram")):
        return
    with located("chat", "telegram", "token_env"):
        targets.require_variable("token_env", telegram["token_env"])
    if telegram["user"] <= 0:
        raise InvalidInputError(
            "`user` is a person's id, which is above zero. A group's or a channel's won't do.",
            ("chat", "telegram", "user"),
        )
    if "api_url" in telegram:
        with located("chat", "telegram", "api_url"):
            telegram["api_url"] = _plain_address(telegram["api_url"], "`api_url`").geturl()


def _origin(url: str) -> str:
    """As a browser writes it in its Origin header."""
    parts = _plain_address(url, "`public_url`")
    if parts.path:
        raise InvalidInputError("`public_url` takes no path. Write only https://HOST.")
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual_port)}"


def _plain_address(url: str, what: str) -> SplitResult:
    """One that is sent a secret, and holds none."""
    targets.require_web_address(url := url.strip(), what)
    parts = urlsplit(url.rstrip("/"))
    if parts.query or parts.fragment or not re.fullmatch(r"[\w.:\[\]-]+", parts.netloc, re.ASCII):
        raise InvalidInputError(
            f"{what} takes no password, query or fragment, and its host is in ASCII. Write only "
            "https://HOST."
        )
    if parts.scheme == "http" and not _is_private(parts.hostname or ""):
        raise InvalidInputError(
            f"{what} would carry a secret unencrypted. Use https://, or a private IP address."
        )
    return parts


def _is_private(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_private or address in _TAILNET
