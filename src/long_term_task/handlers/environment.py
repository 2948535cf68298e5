"""The environment of a goal's commands, and the secrets to mask in their output."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from string import Template
from urllib.parse import unquote

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.specs import targets

_LONGEST_VARIABLE_BYTES = 100_000  # Linux refuses to start a program with one over 128 KiB.
_PREFECT_CREDENTIAL = re.compile(r"PREFECT_(_|.*(KEY|AUTH|PASSWORD|HEADERS|CONNECTION|TOKEN))")


def for_goal(store: Store, task: Task, goal: Goal, inherited: Mapping[str, str]) -> dict[str, str]:
    env = without_prefect_credentials(dict(inherited)) | task.spec.env
    env.pop("LTT_DATABASE_URL", None)
    env.pop("LTT_ITEM", None)
    if goal.item_json:
        item = json.loads(goal.item_json)
        text = limits.storable(item) if isinstance(item, str) else goal.item_json
        if len(text.encode()) <= _LONGEST_VARIABLE_BYTES:
            env["LTT_ITEM"] = text
    if goal.kind == "fetch":
        asked = goal.spec
        request = {"url": asked.fetch, "select": asked.select, "headers": asked.headers}
        env["LTT_FETCH"] = json.dumps(request)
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


def secrets_in(env: Mapping[str, str], store: Store, tx: Transaction, task: Task) -> list[bytes]:
    notify = list(task.spec.notify)
    while task.parent_id:  # A subtask runs in its parent's environment.
        task = tx.get_one(Task, task.parent_id)
        notify += task.spec.notify
    held = (each for target in notify for each in targets.secrets_of(target, env))
    return [os.fsencode(each) for each in (*held, *_passwords(store)) if len(each) >= 6]


def secrets_of_headers(env: Mapping[str, str], goal: Goal) -> list[bytes]:
    names = (n for text in goal.spec.headers.values() for n in Template(text).get_identifiers())
    return [os.fsencode(env[name]) for name in names if len(env.get(name, "")) >= 6]


def _passwords(store: Store) -> list[str]:
    """A short password may be a common word (`postgres`), so it is masked only inside the URL."""
    found = re.finditer(r"(?<=://)[^:/]*:([^@]+)(?=@)|\bpassword=([^&]+)", store.url or "")
    secrets = []
    for match in found:
        bare = match[1] or match[2]
        secrets += [match[0], *(each for each in (bare, unquote(bare)) if len(each) >= 12)]
    return secrets


def without_prefect_credentials(env: dict[str, str]) -> dict[str, str]:
    has_login = "@" in env.get("PREFECT_API_URL", "")
    if has_login or env.get("PREFECT_API_KEY") or env.get("PREFECT_API_AUTH_STRING"):
        env.pop("PREFECT_API_URL", None)  # On its own it would only lead to a 401.
    return {name: value for name, value in env.items() if not _PREFECT_CREDENTIAL.match(name)}
