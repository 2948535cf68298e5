"""The environment of a goal's commands, and the secrets to mask in their output."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from urllib.parse import quote

from long_term_task import network
from long_term_task.ledger import config, limits, secrets
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import attempts

_LONGEST_VARIABLE_BYTES = 100_000  # Linux refuses to start a program with one over 128 KiB.
# These hold the work itself. An id in them may look like a token, and has to stay in results.
_DATA_VARIABLES = ("LTT_GOAL", "LTT_ITEM")
# Each goal of a run inherits the same variables, and the search costs more than a page does.
_in_variable = lru_cache(maxsize=1024)(secrets.in_variable)
_PREFECT_CREDENTIAL = re.compile(r"PREFECT_(_|.*(KEY|AUTH|PASSWORD|HEADERS|CONNECTION|TOKEN))")


def for_goal(store: Store, task: Task, goal: Goal, inherited: Mapping[str, str]) -> dict[str, str]:
    shell = task.shell or {}
    env = without_prefect_credentials(network.as_given(inherited)) | shell
    env = {name: value for name, value in env.items() if value or name not in shell} | task.spec.env
    env.pop("LTT_DATABASE_URL", None)
    env.pop("LTT_ITEM", None)
    if goal.item_json:
        item = json.loads(goal.item_json)
        text = limits.storable(item) if isinstance(item, str) else goal.item_json
        if len(text.encode()) <= _LONGEST_VARIABLE_BYTES:
            env["LTT_ITEM"] = text
    return env | {
        **({"LTT_DATABASE_URL": store.url} if store.url else {}),
        "LTT_WORK_DIR": str(store.work_dir),
        "LTT_TASK_ID": task.id,
        "LTT_GOAL_ID": goal.id,
        "LTT_GOAL": goal.title,
        "LTT_CYCLE": str(task.cycle),
        "LTT_ATTEMPT": str(goal.attempts + (goal.status != "in_progress")),
        "LTT_IDEMPOTENCY_KEY": attempts.idempotency_key(task, goal),
    }


def without_chats(tx: Transaction, env: Mapping[str, str]) -> dict[str, str]:
    """With a chat's secret, work could read its own questions and answer them."""
    withheld = config.chat_variables(config.read(tx))
    return {name: value for name, value in env.items() if name not in withheld}


def secrets_of_chats(tx: Transaction, env: Mapping[str, str]) -> list[bytes]:
    """A goal doesn't inherit them, but may print a file that has them."""
    held = (env.get(name, "").strip() for name in config.chat_variables(config.read(tx)))
    return _as_printed(filter(None, held))


def secrets_in(env: Mapping[str, str], tx: Transaction, task: Task) -> list[bytes]:
    held = secrets.in_settings({"notify": config.default_receivers(config.read(tx))}, env)
    held |= secrets.in_settings(task.settings, env)
    while task.parent_id:  # A subtask runs in its parent's environment.
        task = tx.get_one(Task, task.parent_id)
        held |= secrets.in_settings(task.settings, env)
    return _as_printed(held) + secrets_of_variables(env) + secrets_of_chats(tx, env)


def secrets_of_variables(env: Mapping[str, str]) -> list[bytes]:
    names = env.keys() - _DATA_VARIABLES
    return _as_printed(each for name in names for each in _in_variable(name, env[name]))


def secrets_of_headers(env: Mapping[str, str], goal: Goal) -> list[bytes]:
    """Those of a `fetch`: in its headers and its address."""
    return _as_printed(secrets.in_settings(goal.settings, env))


def _as_printed(held: Iterable[str]) -> list[bytes]:
    """Also as a shell's trace, JSON and an address write them."""
    return [
        os.fsencode(form)
        for each in held
        for form in {
            each,
            each.replace("'", "'\\''"),
            json.dumps(each)[1:-1],
            json.dumps(each, ensure_ascii=False)[1:-1],
            quote(os.fsencode(each), safe=""),
        }
    ]


def without_prefect_credentials(env: dict[str, str]) -> dict[str, str]:
    has_login = "@" in env.get("PREFECT_API_URL", "")
    if has_login or env.get("PREFECT_API_KEY") or env.get("PREFECT_API_AUTH_STRING"):
        env.pop("PREFECT_API_URL", None)  # On its own it would only lead to a 401.
    return {name: value for name, value in env.items() if not _PREFECT_CREDENTIAL.match(name)}
