"""Registering a ledger with a Prefect server, and keeping its deployments as the ledger says."""

from __future__ import annotations

import hashlib
import itertools
import logging
import math
import time
from collections.abc import Sequence, Set
from contextlib import suppress
from uuid import UUID

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import (
    ObjectAlreadyExists,
    ObjectLimitReached,
    ObjectNotFound,
    ObjectUnsupported,
)
from sqlalchemy import select

from long_term_task import __version__, log
from long_term_task.blocks import Ledger, ResumeQueue
from long_term_task.blocks.base import document_name, restore, saved_block
from long_term_task.deployments import definitions, prefect_api, refusals
from long_term_task.deployments.definitions import Definition, name_of
from long_term_task.flows import queries, schedules, user_actions
from long_term_task.flows.names import ADVANCE_DEPLOYMENT, FLOW_NAME, STANDING_TAG, WORK_POOL
from long_term_task.ledger import events
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import NotFoundError, PrefectError
from long_term_task.ledger.event_types import EditUndone
from long_term_task.ledger.lifecycle import catch_up, tasks

# Each sync looks for edits in this many unchanged deployments, and now and then in all.
_IN_TURN = 8
_READING_SHARE, _LONGEST_READING_PAUSE_SECONDS = 0.001, 600
# Prefect's client wraps some refusals, and has the server's answer in `http_exc`.
_REFUSALS = (httpx.HTTPStatusError, ObjectAlreadyExists, ObjectLimitReached, ObjectUnsupported)
_OR_OWN_SERVER = (
    "or unset PREFECT_API_URL and leave it out of your Prefect profile, so that `ltt up` starts a "
    "server of its own. `ltt exec` works as it is."
)
_logger = logging.getLogger(__name__)


class Registry:
    """The ledger's id names its block, its work queue and a tag on each of its deployments."""

    def __init__(self, store: Store) -> None:
        self._store, self._client = store, get_client(sync_client=True)
        self.label = document_name(store)
        self.ledger = saved_block(Ledger, store)
        self.has_plain_names = False
        self._flow_id: UUID | None = None
        self._read_all_at = 0.0
        # By deployment name, what each task was at its last sync. The longest ago comes first.
        self._synced: dict[str, tuple[object, ...]] = {}

    def register(self, server: str, *, with_tasks: bool = True) -> list[str]:
        """Blocks, work pool and deployments. Returns the deployments' names."""
        refusals.forget(self._store, lambda _: True)
        self._read_all_at = 0.0
        with prefect_api.explaining_errors(server):
            self._create_pool(server)
            saved_block(ResumeQueue, self._store)
            names = self._sync_standing(self._existing(self._standing_names()))
            if not any(name.startswith("advance") for name in names):
                with self._store.read() as tx:
                    why = "; ".join(each.why for each in refusals.read(tx).values())
                raise PrefectError(
                    f"The Prefect server at {server} refused the one deployment that ltt needs "
                    f"({why}). Delete a deployment or raise the plan's limit, {_OR_OWN_SERVER}"
                )
            names = self.sync() if with_tasks else names
        with self._store.write() as tx:
            tx.set_setting(tasks.DEPLOYED_TO, server)
        return names

    def sync(self, edited: Set[str] = frozenset()) -> list[str]:
        """Write the ledger's changes, and follow or undo edits. Returns the deployments' names.

        The deployments with the ids in `edited` don't wait their turn.
        """
        with self._store.read() as tx:
            wanted = {name_of(task): task for task in tasks.deployed(tx)}
            refused = refusals.recent(tx)
        due, existing = self._read_due(wanted, edited, is_full=refusals.LIMIT in refused)
        standing = self._sync_standing(existing)
        for name in existing.keys() - wanted.keys() - set(standing):
            self._delete(existing[name])
        for name in self._synced.keys() - wanted.keys():
            del self._synced[name]
        for name in sorted(due, key=lambda name: wanted[name].next_slot_at or math.inf):
            with suppress(NotFoundError):  # It was deleted just now.
                wanted[name] = self._sync_task(wanted[name], existing.get(name))
        names = [*standing, *(name for name, task in wanted.items() if task.deployment_id)]
        kept = {*wanted, *self._standing_names()}
        if len(names) < len(wanted) + len(definitions.standing()):
            kept.add(refusals.LIMIT)
        refusals.forget(self._store, lambda name: name not in kept)
        return [f"{FLOW_NAME}/{name}" for name in names]

    def deploy_task(self, task: Task) -> str | None:
        """For a task that has no deployment. Returns the new one's id, unless it is refused."""
        self._remember(task, self._write(definitions.for_task(task), is_new=True))
        return task.deployment_id

    def restore_blocks(self) -> None:
        restore(self.ledger, self._store)
        saved_block(ResumeQueue, self._store, is_expected=True)

    def describe_refusals(self) -> str:
        with self._store.read() as tx:
            return refusals.describe(tx)

    def _create_pool(self, server: str) -> None:
        with suppress(ObjectNotFound):  # A plan at its limit may refuse even a pool that exists.
            self._client.read_work_pool(WORK_POOL)
            return
        from prefect.workers.process import ProcessWorker

        template = ProcessWorker.get_default_base_job_template()
        try:
            with suppress(ObjectAlreadyExists):
                self._client.create_work_pool(
                    WorkPoolCreate(name=WORK_POOL, type="process", base_job_template=template)
                )
        except _REFUSALS as error:
            raise PrefectError(
                f"The Prefect server at {server} refused ltt's work pool ({_reason(error)}). Use a "
                f"plan that allows another process work pool, {_OR_OWN_SERVER}"
            ) from None

    def _read_due(
        self, wanted: dict[str, Task], edited: Set[str], *, is_full: bool
    ) -> tuple[list[str], dict[str, DeploymentResponse]]:
        """The names of the tasks' deployments to look at, and what the server has of them."""
        if (started := time.monotonic()) >= self._read_all_at:
            existing = self._existing()
            pause = (time.monotonic() - started) / _READING_SHARE
            self._read_all_at = started + min(pause, _LONGEST_READING_PAUSE_SECONDS)
            return list(wanted), existing
        changed = [
            name
            for name, task in wanted.items()
            if task.deployment_id in edited
            or self._synced.get(name) != _state_of(task)
            or not (task.deployment_id or is_full)
        ]
        in_turn = itertools.islice((name for name in self._synced if name in wanted), _IN_TURN)
        due = list(dict.fromkeys([*changed, *in_turn]))
        dropped = self._synced.keys() - wanted.keys()
        return due, self._existing([*due, *dropped, *self._standing_names()])

    def _sync_task(self, task: Task, found: DeploymentResponse | None) -> Task:
        undone = None
        if found and schedules.is_edited(found):
            with self._store.write() as tx:
                if why := schedules.follow(tx, task := tasks.find(tx, task.id), found):
                    undone = EditUndone(what="schedule", why=why)
        if found and (paused := user_actions.pause_change(found)) is not None:
            with catch_up.writing(self._store, task.id) as (tx, task):
                tasks.pause(tx, task) if paused else tasks.resume(tx, task)
        desired, written = definitions.for_task(task), None
        if found is None or not self._matches(found, desired):
            started = time.monotonic()
            if written := self._write(desired, is_new=found is None):
                self._tell_of(task, undone or self._other_edit(task, found, desired))
                self._give_way(time.monotonic() - started)
        self._remember(task, written or (found.id if found else None))
        self._synced.pop(desired.name, None)
        self._synced[desired.name] = _state_of(task)
        return task

    def _other_edit(
        self, task: Task, found: DeploymentResponse | None, desired: Definition
    ) -> EditUndone | None:
        if found is None:  # Unless this process has seen it, it may have been on another server.
            why = "A task keeps its deployment. To stop the task, pause it or run `ltt delete`."
            was_there = task.deployment_id and desired.name in self._synced
            return EditUndone(what="deletion", why=why) if was_there else None
        had = definitions.of_deployment(found)
        is_edited = had.parameters != desired.parameters or had.concurrency or had.job_variables
        why = (
            "A task's deployment keeps no parameters, job variables or concurrency limit. Give "
            "them to one run with Custom run, or set `env` or `per_slot` in the task's file."
        )
        is_ours = had.version.startswith(f"{__version__}+")  # An older release set a limit.
        return EditUndone(what="settings", why=why) if is_edited and is_ours else None

    def _tell_of(self, task: Task, undone: EditUndone | None) -> None:
        if undone:
            with self._store.write() as tx:
                events.emit(tx, tasks.find(tx, task.id), edit_undone=undone)

    def _give_way(self, took: float) -> None:
        """While tasks run, writing deployments gets at most half of the server's time."""
        with self._store.read() as tx:
            is_busy = tx.scalar(select(Task.id).where(Task.run_id.is_not(None)).limit(1))
        if is_busy:
            time.sleep(min(took, 1))

    def _remember(self, task: Task, deployment_id: UUID | None) -> None:
        name = f"{FLOW_NAME}/{name_of(task)}"
        known = (name, str(deployment_id)) if deployment_id else (None, None)
        if known != (task.deployment, task.deployment_id):
            task.deployment, task.deployment_id = known
            with self._store.write() as tx:
                if row := tx.get(Task, task.id):
                    row.deployment, row.deployment_id = known

    def _delete(self, found: DeploymentResponse) -> None:
        with self._store.read() as tx:  # A first run may have made it since the list was read.
            owner = tx.get(Task, found.parameters.get("task") or "")
        if owner is None or owner.deleted_at or name_of(owner) != found.name:
            with log.ignoring("delete a deployment", ObjectNotFound, httpx.HTTPStatusError):
                self._client.delete_deployment(found.id)
                refusals.forget(self._store, lambda name: name == refusals.LIMIT)

    def _standing_names(self) -> list[str]:
        suffixes = ("", f"-{self._store.id}")
        return [entry["name"] + suffix for entry in definitions.standing() for suffix in suffixes]

    def _sync_standing(self, existing: dict[str, DeploymentResponse]) -> list[str]:
        """The plain names go to the first ledger. Users may change these, so edits are kept."""
        self.has_plain_names = "advance" in existing or not self._belongs_to_another("advance")
        names = []
        for entry in definitions.standing():
            name = entry["name"] + ("" if self.has_plain_names else f"-{self._store.id}")
            found = existing.get(name) or self._read(name)
            deployment_id = found.id if found else None
            is_current = found and found.version == __version__ and found.work_pool_name
            if not (is_current and name in existing):
                desired = definitions.for_standing(entry, name, found)
                written = self._write(desired, is_new=found is None, standing=True)
                deployment_id = written or deployment_id
            if deployment_id:
                names.append(name)
                if entry["name"] == "advance":
                    self._remember_advance(str(deployment_id))
        return names

    def _remember_advance(self, deployment_id: str) -> None:
        with self._store.read() as tx:
            if tx.setting(ADVANCE_DEPLOYMENT) == deployment_id:
                return
        with self._store.write() as tx:
            tx.set_setting(ADVANCE_DEPLOYMENT, deployment_id)

    def _belongs_to_another(self, name: str) -> bool:
        found = self._read(name)
        return found is not None and STANDING_TAG in found.tags and self.label not in found.tags

    def _read(self, name: str) -> DeploymentResponse | None:
        try:
            return self._client.read_deployment_by_name(f"{FLOW_NAME}/{name}")
        except ObjectNotFound:
            return None

    def _existing(self, names: Sequence[str] = ()) -> dict[str, DeploymentResponse]:
        return {deployment.name: deployment for deployment in self._own_deployments(names)}

    def _own_deployments(self, names: Sequence[str] = ()) -> list[DeploymentResponse]:
        """Those with these names, or else all."""
        named = {"name": {"any_": names}} if 0 < len(names) <= queries.PAGE else {}
        return queries.deployments(tags={"all_": [self.label]}, **named)

    def _matches(self, found: DeploymentResponse, desired: Definition) -> bool:
        return (
            definitions.of_deployment(found) == desired
            and found.work_pool_name == WORK_POOL
            and found.work_queue_name == found.parameters.get("ledger") == self.label
        )

    def _write(self, desired: Definition, *, is_new: bool, standing: bool = False) -> UUID | None:
        """None if the server refuses it, or has done so lately."""
        asked = hashlib.sha256(repr(desired).encode()).hexdigest()[:16]
        with self._store.read() as tx:
            refused = refusals.recent(tx)
        is_repeat = desired.name in refused and refused[desired.name].asked == asked
        if is_repeat or (is_new and refusals.LIMIT in refused):
            return None
        try:
            deployment_id = self._create(desired, standing)
        except _REFUSALS as error:
            why, self._flow_id = _reason(error), None  # Someone may have deleted the flow.
            name = refusals.LIMIT if isinstance(error, ObjectLimitReached) else desired.name
            refusals.record(self._store, name, why, asked)
            _logger.warning("Prefect refused the deployment %s (%s).", desired.name, why)
            return None
        refusals.forget(self._store, lambda name: name == desired.name)
        task_id = desired.parameters.get("task")
        log.action("deployment_written", task=task_id, deployment=str(deployment_id))
        return deployment_id

    def _create(self, desired: Definition, standing: bool) -> UUID:
        self._flow_id = self._flow_id or self._client.create_flow_from_name(FLOW_NAME)
        return self._client.create_deployment(
            self._flow_id,
            desired.name,
            version=desired.version,
            description=desired.description,
            entrypoint=desired.entrypoint,
            parameters=desired.parameters | {"ledger": self.label},
            parameter_openapi_schema=definitions.parameter_schema(desired),
            schedules=desired.schedules,
            job_variables=desired.job_variables,
            paused=desired.paused,
            concurrency_limit=desired.concurrency,
            work_pool_name=WORK_POOL,
            work_queue_name=self.label,
            tags=[self.label, STANDING_TAG] if standing else [self.label],
            pull_steps=[],
        )


def _state_of(task: Task) -> tuple[object, ...]:
    return task.deployment_id, *definitions.inputs_of(task)


def _reason(error: Exception) -> str:
    """Raises the error again if it says nothing about what was asked for."""
    cause = getattr(error, "http_exc", error)
    if not isinstance(cause, httpx.HTTPStatusError) or prefect_api.is_temporary(cause.response):
        raise error
    return prefect_api.in_words(cause.response)
