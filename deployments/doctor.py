"""Checks on everything that unattended work depends on."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

import httpx

from long_term_task import __version__
from long_term_task.deployments import connection
from long_term_task.deployments.connection import Connection
from long_term_task.deployments.service import state_file
from long_term_task.ledger import events, outbox
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import PrefectError
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.views import health

_SILENT_WORKER_SECONDS = 90
_WORKER_START_SECONDS = 30


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def examine(store: Store, env: Mapping[str, str]) -> Iterator[Check]:
    damage = store.damage()
    yield Check("ledger", not damage, damage or f"{store.location}, id {store.id}")
    catch_up.catch_up_all(store)
    with store.read() as tx:
        listed = tx.scalars(tasks.listed()).all()
        troubled = [task.id for task in listed if any(health.problems(tx, task))]
        undelivered = " ".join(map(outbox.in_words, outbox.undelivered(tx)))
        refused = "; ".join(events.recently_refused(tx))
        deployed_to, has_service = tx.setting(tasks.DEPLOYED_TO), locks.is_held(tx, locks.SERVICE)
    scheduled = [t for t in listed if t.spec.schedule != schedule.MANUAL and not t.paused_by]

    used = connection.find(store.work_dir, env)
    is_deployed = used is not None and used.shown_url == deployed_to
    yield _service(store, has_service, needed=bool(scheduled) and not is_deployed)
    if used:
        yield from _prefect(store, used, scheduled, is_deployed)
    elif scheduled and not has_service:
        yield Check("schedules", False, f"Nothing would run {_ids(scheduled)}. Run `ltt up`.")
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


def _prefect(
    store: Store, used: Connection, scheduled: list[Task], is_deployed: bool
) -> Iterator[Check]:
    try:
        with used.client() as http, used.explaining_errors():
            used.require_server(http)
            yield Check("prefect", True, used.shown_url)
            if is_deployed:
                yield _worker(store, http)
            missing = [task for task in scheduled if not _is_scheduled(http, task)]
    except PrefectError as error:
        yield Check("prefect", False, str(error))
        return
    yield Check(
        "schedules",
        not missing,
        f"Prefect has no schedule for {_ids(missing)}. Run `ltt up` or `ltt deploy`."
        if missing
        else f"{len(scheduled)} active",
    )


def _worker(store: Store, http: httpx.Client) -> Check:
    queue, service = f"ltt-{store.id}", state_file.current(store.work_dir)
    # The service is ready a little before its worker has polled for the first time.
    deadline = time.monotonic() + (_WORKER_START_SECONDS if service else 0)
    while not (is_polled := _is_polled(http, queue)) and time.monotonic() < deadline:
        time.sleep(0.5)
    if is_polled:
        return Check("worker", True, f"polling the queue {queue}")
    remedy = (
        f"See {state_file.log_path(store.work_dir, 'service')}."
        if service
        else f"Run `ltt up`, or `prefect worker start -p ltt -q {queue}`."
    )
    return Check("worker", False, f"No worker is polling. {remedy}")


def _is_polled(http: httpx.Client, queue: str) -> bool:
    response = http.get(f"/work_pools/ltt/queues/{queue}")
    if not (polled := response.is_success and response.json().get("last_polled")):
        return False
    return time.time() - datetime.fromisoformat(polled).timestamp() < _SILENT_WORKER_SECONDS


def _is_scheduled(http: httpx.Client, task: Task) -> bool:
    response = http.get(f"/deployments/{task.deployment_id}") if task.deployment_id else None
    return bool(response and response.is_success and response.json()["schedules"])


def _ids(listed: list[Task]) -> str:
    return ", ".join(task.id for task in listed[:10])
