"""`doctor`'s checks of the Prefect server. They run in a child with a connection's environment."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.exceptions import ObjectNotFound

from long_term_task.blocks import Ledger, ResumeQueue
from long_term_task.blocks.base import document_name, saved_block
from long_term_task.deployments import prefect_api, refusals
from long_term_task.deployments.doctor import Check, ids_of, scheduled_tasks
from long_term_task.deployments.service import state_file
from long_term_task.flows import queries
from long_term_task.flows.names import WORK_POOL
from long_term_task.ledger import block_repairs
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import PrefectError
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.task_store import TaskStore

_SILENT_WORKER_SECONDS = 90
_WORKER_START_SECONDS = 30


def _examine(store: Store, url: str) -> Iterator[Check]:
    with store.read() as tx:
        scheduled, is_deployed = scheduled_tasks(tx), tx.setting(tasks.DEPLOYED_TO) == url
        has_service = locks.is_held(tx, locks.SERVICE)
        refused = refusals.describe(tx) if is_deployed else ""
        is_only_the_limit = refusals.read(tx).keys() == {refusals.LIMIT}
    try:
        prefect_api.require_server(url)
        with get_client(sync_client=True) as client:
            worker = [_worker(store, client, url)] if is_deployed else []
            missing = prefect_api.ask(url, partial(_unscheduled, store, scheduled))
        for kind in (Ledger, ResumeQueue) if is_deployed else ():
            prefect_api.ask(url, partial(saved_block, kind, store, is_expected=True))
    except PrefectError as error:
        yield Check("prefect", False, str(error))
        return
    yield Check("prefect", True, url)
    yield from worker
    with store.read() as tx:
        restored = block_repairs.recent(tx)
    if restored:
        yield Check("blocks", True, " ".join(restored))
    if refused:
        yield Check("deployments", is_only_the_limit, refused)
    yield _schedules(scheduled, missing, bool(refused), has_service)


def _schedules(
    scheduled: list[Task], missing: list[Task], is_refused: bool, has_service: bool
) -> Check:
    if not missing:
        return Check("schedules", True, f"{len(scheduled)} active")
    if is_refused and has_service:
        served = f"the service starts {ids_of(missing)} through `advance`"
        return Check("schedules", True, f"{len(scheduled)} active; {served}")
    remedy = "`ltt up`, which needs none" if is_refused else "`ltt up` or `ltt deploy`"
    return Check(
        "schedules", False, f"Prefect has no schedule for {ids_of(missing)}. Run {remedy}."
    )


def _worker(store: Store, client: SyncPrefectClient, url: str) -> Check:
    queue, service = f"ltt-{store.id}", state_file.current(store.work_dir)
    # The service is ready a little before its worker has polled for the first time.
    deadline = time.monotonic() + (_WORKER_START_SECONDS if service else 0)
    while not prefect_api.ask(url, partial(_is_polled, client, queue)):
        if time.monotonic() >= deadline:
            remedy = (
                f"See {state_file.log_path(store.work_dir, 'service')}."
                if service
                else f"Run `ltt up`, or `prefect worker start -p {WORK_POOL} -q {queue}`."
            )
            return Check("worker", False, f"No worker is polling. {remedy}")
        time.sleep(0.5)
    return Check("worker", True, f"polling the queue {queue}")


def _is_polled(client: SyncPrefectClient, queue: str) -> bool:
    try:
        polled = client.read_work_queue_by_name(queue, WORK_POOL).last_polled
    except ObjectNotFound:
        return False
    return polled is not None and time.time() - polled.timestamp() < _SILENT_WORKER_SECONDS


def _unscheduled(store: Store, listed: list[Task]) -> list[Task]:
    found = queries.deployments(tags={"all_": [document_name(store)]}) if listed else []
    with_schedule = {str(each.id) for each in found if each.schedules}
    return [task for task in listed if task.deployment_id not in with_schedule]


if __name__ == "__main__":
    work_dir, database_url, shown_url = json.load(sys.stdin)
    checks = _examine(TaskStore(work_dir, database_url), shown_url)
    json.dump([asdict(check) for check in checks], sys.stdout)
