"""Checks on everything that unattended work depends on."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from long_term_task import __version__
from long_term_task.deployments import connection
from long_term_task.deployments.connection import Connection
from long_term_task.deployments.service import state_file
from long_term_task.ledger import events, gitguard, outbox, textfile
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.filesystem import network_hazard
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import catch_up, tasks, waits
from long_term_task.ledger.specs import schedule


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def examine(store: Store, env: Mapping[str, str]) -> Iterator[Check]:
    damage = store.damage()
    yield Check("ledger", not damage, damage or f"{store.location}, id {store.id}")
    if damage:  # The other checks would read it, and write to it.
        return
    if not store.url and (exposed := gitguard.hazard(Path(store.location), env)):
        yield Check("git", False, exposed)
    if hazard := network_hazard(store):
        yield Check("filesystem", False, hazard)
    catch_up.catch_up_all(store)
    with store.read() as tx:
        listed = tx.scalars(tasks.listed()).all()
        troubled = [
            top for top, found in waits.of_all(tx).items() if any(w.rule.is_fault for w in found)
        ]
        undelivered = " ".join(map(outbox.in_words, outbox.undelivered(tx)))
        refused = "; ".join(events.recently_refused(tx))
        deployed_to, has_service = tx.setting(tasks.DEPLOYED_TO), locks.is_held(tx, locks.SERVICE)
        scheduled = scheduled_tasks(tx)

    used = connection.find(store.work_dir, env)
    is_deployed = used is not None and used.shown_url == deployed_to
    yield _service(store, has_service, needed=bool(scheduled) and not is_deployed)
    if used:
        yield from _prefect(store, used, env)
    elif scheduled and not has_service:
        yield Check("schedules", False, f"Nothing would run {ids_of(scheduled)}. Run `ltt up`.")
    if refused:
        yield Check("events", False, f"Prefect refused {refused}. `ltt events TASK` has them all.")
    yield Check("notifications", not undelivered, undelivered or "none is held up")
    yield Check(
        "tasks",
        not troubled,
        f"{', '.join(troubled[:10])} need attention. See `ltt check TASK`."
        if troubled
        else f"{len(listed)} in all, none in trouble",
    )


def _service(store: Store, elsewhere: bool, needed: bool) -> Check:
    if found := state_file.current(store.work_dir):
        if found.version != __version__:
            return Check("service", False, f"It is ltt {found.version}. Run `ltt down`, `ltt up`.")
        return Check("service", True, f"up, process {found.pid}")
    if elsewhere:
        return Check("service", True, "up on another machine")
    return Check("service", not needed, "not up, so nothing runs unattended; `ltt up` starts it")


def _prefect(store: Store, used: Connection, env: Mapping[str, str]) -> list[Check]:
    """In a child, since this process's folder and environment may hold other Prefect settings."""
    env = used.environment(store.work_dir, env)
    ended = subprocess.run(
        [sys.executable, "-P", "-m", f"{__package__}.prefect_checks"],
        input=json.dumps([str(store.work_dir), store.url, used.shown_url]).encode(),
        capture_output=True,
        cwd=env["PREFECT_HOME"],
        env=env,
        check=False,
    )
    if ended.returncode:
        why = textfile.decode_output(ended.stderr)[-500:].strip()
        return [Check("prefect", False, f"Prefect's client failed. Check its settings.\n{why}")]
    return [Check(**fields) for fields in json.loads(ended.stdout)]


def scheduled_tasks(tx: Transaction) -> list[Task]:
    listed = tx.scalars(tasks.listed())
    return [t for t in listed if t.spec.schedule != schedule.MANUAL and not t.paused_by]


def ids_of(listed: list[Task]) -> str:
    return ", ".join(task.id for task in listed[:10])
