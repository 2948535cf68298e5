"""Registering a ledger with a Prefect server, and keeping its deployments as the ledger says."""

from __future__ import annotations

import itertools
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from uuid import UUID

import yaml
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.filters import DeploymentFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.flows import load_flow_from_entrypoint
from prefect.workers.process import ProcessWorker

from long_term_task import __version__, log
from long_term_task.blocks import Ledger, ResumeQueue
from long_term_task.blocks.base import document_name, saved_block
from long_term_task.flows import user_actions
from long_term_task.flows.names import ADVANCE_DEPLOYMENT, FLOW_NAME, WORK_POOL, plain_name
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import NotFoundError
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.specs import schedule

_STANDING_TAG = "ltt-standing"
_PAGE = 200


@dataclass(frozen=True)
class _Desired:
    name: str
    description: str
    entrypoint: str
    parameters: dict[str, Any] = field(default_factory=dict)
    schedules: list[DeploymentScheduleCreate] = field(default_factory=list)
    paused: bool = False
    concurrency: int | None = None
    job_variables: dict[str, Any] = field(default_factory=dict)


class Registry:
    """The ledger's id names its block, its work queue and a tag on each of its deployments."""

    def __init__(self, store: Store) -> None:
        self._store, self._client = store, get_client(sync_client=True)
        self.label = document_name(store)
        self.ledger = saved_block(Ledger, store)
        self.has_plain_names = False

    def register(self, server: str, *, with_tasks: bool = True) -> list[str]:
        """Blocks, work pool and deployments. Returns the deployments' names."""
        with suppress(ObjectAlreadyExists):
            template = ProcessWorker.get_default_base_job_template()
            self._client.create_work_pool(
                WorkPoolCreate(name=WORK_POOL, type="process", base_job_template=template)
            )
        saved_block(ResumeQueue, self._store)
        names = self.sync() if with_tasks else self._sync_standing(self._existing())
        with self._store.write() as tx:
            tx.set_setting(tasks.DEPLOYED_TO, server)
        return names

    def sync(self) -> list[str]:
        existing = self._existing()
        names = self._sync_standing(existing)
        with self._store.read() as tx:
            deployed = tasks.deployed(tx)
        for task in deployed:
            with suppress(NotFoundError):  # It was deleted just now.
                names.append(self._sync_task(task, existing.get(_name_of(task))))
        for name in existing.keys() - names:
            with self._store.read() as tx:  # A first run may have made it since the list was read.
                owner = tx.get(Task, existing[name].parameters.get("task") or "")
            if owner is None or owner.deleted_at or _name_of(owner) != name:
                with suppress(ObjectNotFound):
                    self._client.delete_deployment(existing[name].id)
        return [f"{FLOW_NAME}/{name}" for name in names]

    def deploy_task(self, task: Task) -> UUID:
        deployment_id = self._write(_desired_for(task))
        self._remember(task, deployment_id)
        log.action("deployment_written", task=task.id, deployment=str(deployment_id))
        return deployment_id

    def _sync_task(self, task: Task, found: DeploymentResponse | None) -> str:
        if found and (paused := user_actions.pause_change(found)) is not None:
            with catch_up.writing(self._store, task.id) as (tx, task):
                tasks.pause(tx, task) if paused else tasks.resume(tx, task)
        desired = _desired_for(task)
        if found is None or not self._matches(found, desired):
            self.deploy_task(task)
        elif task.deployment_id != str(found.id):
            self._remember(task, found.id)
        return desired.name

    def _remember(self, task: Task, deployment_id: UUID) -> None:
        with self._store.write() as tx:
            if row := tx.get(Task, task.id):
                row.deployment, row.deployment_id = (
                    f"{FLOW_NAME}/{_name_of(task)}",
                    str(deployment_id),
                )

    def _sync_standing(self, existing: dict[str, DeploymentResponse]) -> list[str]:
        """The plain names go to the first ledger. Users may change these, so edits are kept."""
        self.has_plain_names = "advance" in existing or not self._belongs_to_another("advance")
        names = []
        for entry in _standing():
            name = entry["name"] + ("" if self.has_plain_names else f"-{self._store.id}")
            found = existing.get(name) or self._read(name)
            schedules = [_cron(s["cron"], None, s["active"]) for s in entry.get("schedules", ())]
            desired = _Desired(name, entry["description"], entry["entrypoint"], schedules=schedules)
            if found:
                desired = replace(
                    _actual(found), description=desired.description, entrypoint=desired.entrypoint
                )
            is_current = found and name in existing and found.version == __version__
            deployment_id = (
                found.id if found and is_current else self._write(desired, standing=True)
            )
            if entry["name"] == "advance":
                self._remember_advance(str(deployment_id))
            names.append(name)
        return names

    def _remember_advance(self, deployment_id: str) -> None:
        with self._store.read() as tx:
            if tx.setting(ADVANCE_DEPLOYMENT) == deployment_id:
                return
        with self._store.write() as tx:
            tx.set_setting(ADVANCE_DEPLOYMENT, deployment_id)

    def _belongs_to_another(self, name: str) -> bool:
        found = self._read(name)
        return found is not None and _STANDING_TAG in found.tags and self.label not in found.tags

    def _read(self, name: str) -> DeploymentResponse | None:
        try:
            return self._client.read_deployment_by_name(f"{FLOW_NAME}/{name}")
        except ObjectNotFound:
            return None

    def _existing(self) -> dict[str, DeploymentResponse]:
        return {deployment.name: deployment for deployment in self._own_deployments()}

    def _own_deployments(self) -> list[DeploymentResponse]:
        tagged = DeploymentFilter.model_validate({"tags": {"all_": [self.label]}})
        pages = (
            self._client.read_deployments(deployment_filter=tagged, limit=_PAGE, offset=offset)
            for offset in itertools.count(0, _PAGE)
        )
        return list(itertools.chain.from_iterable(itertools.takewhile(bool, pages)))

    def _matches(self, found: DeploymentResponse, desired: _Desired) -> bool:
        return (
            _actual(found) == desired
            and found.version == _version_of(desired)
            and found.work_pool_name == WORK_POOL
            and found.work_queue_name == found.parameters.get("ledger") == self.label
        )

    @cached_property
    def _flow_id(self) -> UUID:
        return self._client.create_flow_from_name(FLOW_NAME)

    def _write(self, desired: _Desired, *, standing: bool = False) -> UUID:
        return self._client.create_deployment(
            self._flow_id,
            desired.name,
            version=__version__ if standing else _version_of(desired),
            description=desired.description,
            entrypoint=desired.entrypoint,
            parameters=desired.parameters | {"ledger": self.label},
            parameter_openapi_schema=_parameter_schema(desired.entrypoint),
            schedules=desired.schedules,
            job_variables=desired.job_variables,
            paused=desired.paused,
            concurrency_limit=desired.concurrency,
            work_pool_name=WORK_POOL,
            work_queue_name=self.label,
            tags=[self.label, _STANDING_TAG] if standing else [self.label],
            pull_steps=[],
        )


@cache
def _standing() -> list[dict[str, Any]]:
    text = Path(__file__).with_name("prefect.yaml").read_text(encoding="utf-8")
    return list(yaml.safe_load(text)["deployments"])


@cache
def _parameter_schema(entrypoint: str) -> dict[str, Any]:
    return load_flow_from_entrypoint(entrypoint).parameters.model_dump_for_openapi()


def _name_of(task: Task) -> str:
    return f"{plain_name(task.name)}-{plain_name(task.id)}"


def _desired_for(task: Task) -> _Desired:
    cron, paused = schedule.cron_line(task.spec.schedule), task.paused_by is not None
    return _Desired(
        _name_of(task),
        f"Runs task {task.id}. ltt undoes edits here, except pausing and resuming.",
        _standing()[0]["entrypoint"],
        {"task": task.id},
        [_cron(*_wake_ups(cron, task.timezone), not paused)] if cron else [],
        paused,
    )


@cache
def _wake_ups(cron: str, timezone: str) -> tuple[str, str]:
    """Prefect refuses a few schedules, such as `0 9 LW * *`. A wake-up too many does nothing."""
    for line in (cron, " ".join([*cron.split()[:2], "* * *"])):
        with suppress(ValueError):
            CronSchedule(cron=line, timezone=timezone)
            return line, timezone
    return "*/15 * * * *", "UTC"


def _version_of(desired: _Desired) -> str:
    """It records whether ltt wrote the deployment as paused, which shows who changed that."""
    return __version__ + (user_actions.PAUSED_MARK if desired.paused else "")


def _cron(line: str, timezone: str | None, active: bool) -> DeploymentScheduleCreate:
    cron = CronSchedule(cron=line, timezone=timezone)
    return DeploymentScheduleCreate(schedule=cron, active=active)


def _actual(found: DeploymentResponse) -> _Desired:
    limit = found.global_concurrency_limit
    return _Desired(
        found.name,
        found.description or "",
        found.entrypoint or "",
        {name: value for name, value in found.parameters.items() if name != "ledger"},
        [
            DeploymentScheduleCreate(
                schedule=each.schedule, active=each.active, parameters=each.parameters
            )
            for each in found.schedules
        ],
        found.paused,
        limit.limit if limit else None,
        found.job_variables or {},
    )
