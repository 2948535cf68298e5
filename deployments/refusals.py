"""The deployments that the server has refused, so that it isn't asked again at once.

They are kept in the ledger, where `doctor` and each command's process see them too.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass

from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction

LIMIT = "*"
"""In place of a deployment's name: the plan allows no more of them."""

_SETTING = "deployments_refused"
_RETRY_SECONDS = 300


@dataclass(frozen=True)
class Refusal:
    at: float
    why: str
    asked: str = ""
    """A digest of what was refused. Something else may be asked for at once."""


def read(tx: Transaction) -> dict[str, Refusal]:
    stored = json.loads(tx.setting(_SETTING) or "{}")
    return {name: Refusal(**fields) for name, fields in stored.items()}


def recent(tx: Transaction) -> dict[str, Refusal]:
    return {name: each for name, each in read(tx).items() if abs(tx.now - each.at) < _RETRY_SECONDS}


def record(store: Store, name: str, why: str, asked: str = "") -> None:
    with store.write() as tx:
        _save(tx, read(tx) | {name: Refusal(tx.now, why, asked)})


def forget(store: Store, is_over: Callable[[str], bool]) -> None:
    with store.read() as tx:
        if not any(map(is_over, read(tx))):
            return
    with store.write() as tx:
        _save(tx, {name: each for name, each in read(tx).items() if not is_over(name)})


def describe(tx: Transaction) -> str:
    """What was refused, what that means and the remedy. Empty if nothing was."""
    refused, sentences = read(tx), []
    if limit := refused.pop(LIMIT, None):
        sentences.append(
            f"The server's plan allows no more deployments ({limit.why}). Delete some that you "
            "don't need, or raise the limit."
        )
    sentences += [f"Prefect refused {name} ({each.why})." for name, each in refused.items()][:5]
    if sentences:
        sentences.append("`advance` serves each task that has no deployment of its own.")
    return " ".join(sentences)


def _save(tx: Transaction, refused: dict[str, Refusal]) -> None:
    tx.set_setting(_SETTING, json.dumps({name: asdict(each) for name, each in refused.items()}))
