"""The stored settings for all tasks."""

from __future__ import annotations

import json
from typing import Any, cast

from long_term_task.ledger import secrets
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import config, targets
from long_term_task.ledger.specs.config import ConfigSpec

_SETTING = "config"


def read(tx: Transaction) -> ConfigSpec:
    return ConfigSpec(**json.loads(tx.setting(_SETTING) or "{}"))


def default_receivers(stored: ConfigSpec) -> list[dict[str, Any]]:
    """They get what is about all tasks, and the events of tasks that name no receivers."""
    return [*map(dict, stored.notify), *chat_targets(stored)]


def chat_targets(stored: ConfigSpec) -> list[dict[str, Any]]:
    return [{"chat": service} for service in stored.chat]


def chat_variables(stored: ConfigSpec) -> set[str]:
    """The names of those that hold a chat's secret. Whoever has one can speak for the owner."""
    telegram, ntfy = stored.chat.get("telegram"), stored.chat.get("ntfy")
    return {*([telegram["token_env"]] if telegram else ()), *([ntfy["url_env"]] if ntfy else ())}


def replace(tx: Transaction, given: ConfigSpec, machine_timezone: str) -> None:
    """A key that `given` lacks is unset, except the time zone, which all machines must share."""
    before = read(tx)
    given.notify = _unmasked(given.notify, before.notify)
    config.validate(given)
    if given.digest or given.budget:
        given.timezone = given.timezone or before.timezone or machine_timezone
    if given != before:
        tx.set_setting(_SETTING, json.dumps(set_keys(given)))
        tx.log("config_changed")


def shown(stored: ConfigSpec) -> dict[str, Any]:
    """Without secrets. `replace` takes it back."""
    notify = [_masked(each) for each in stored.notify]
    return set_keys(stored) | ({"notify": notify} if notify else {})


def set_keys(stored: ConfigSpec) -> dict[str, Any]:
    return {key: value for key, value in vars(stored).items() if value}


def _masked(target: targets.Target) -> dict[str, Any]:
    """Unlike a receiver's name in a message, it shows that a login was left out."""
    masked, kind = targets.masked(target), targets.kind_of(target)
    if kind in ("webhook", "openclaw") and "@" in _address(target).split("/")[2]:
        masked[kind] = masked[kind].replace("://", f"://{secrets.MASK}@", 1)
    return masked


def _address(target: Any) -> str:
    return next((target[kind] for kind in targets.KINDS if kind in target), "")


def _unmasked(given: list[targets.Target], stored: list[targets.Target]) -> list[targets.Target]:
    """Each mask stands for the stored address that is shown so. Alike ones go by their order."""
    written, whole = [*map(_address, given)], []
    for index, (target, address) in enumerate(zip(given, written, strict=True)):
        if secrets.MASK not in address:
            whole.append(target)
            continue
        alike = [_address(each) for each in stored if _address(_masked(each)) == address]
        if len(alike) != written.count(address):
            raise InvalidInputError(
                f"This address is masked with {secrets.MASK}, and ltt can't tell which stored "
                "one it stands for. Write it out in full.",
                ("notify", index),
            )
        meant = {targets.kind_of(target): alike[written[:index].count(address)]}
        whole.append(cast(targets.Target, {**target, **meant}))
    return whole
