"""The environment of a goal's commands, and the secrets to mask in their output."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.specs import targets

_PREFECT_CREDENTIAL = re.compile(r"PREFECT_(_|.*(KEY|AUTH|PASSWORD|HEADERS|CONNECTION|TOKEN))")


def for_goal(store: Store, task: Task, goal: Goal, inherited: Mapping[str, str]) -> dict[str, str]:
    env = without_prefect_credentials(dict(inherited)) | task.spec.env
    env.pop("LTT_DATABASE_URL", None)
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
