"""Creating a run of a task's deployment for a command, so that the UI can retry it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from uuid import UUID, uuid4

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.states import Pending

from long_term_task.blocks.base import workspace_of
from long_term_task.deployments import in_process, prefect_api
from long_term_task.deployments.connection import Connection
from long_term_task.deployments.registry import Registry
from long_term_task.flows.advance import creating_a_run
from long_term_task.flows.names import ADVANCE_DEPLOYMENT
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.errors import PrefectError
from long_term_task.ledger.execution.runs import Outcome, RunRequest
from long_term_task.ledger.lifecycle import tasks
from long_term_task.starter import Starter


class Launcher:
    """Creates runs on a server where the ledger is deployed."""

    def __init__(
        self, connection: Connection, registry: Registry, *, in_service: bool = False
    ) -> None:
        self._in_service = in_service
        self._url, self._registry = connection.shown_url, registry
        self._store, self._client = (
            workspace_of(registry.ledger).store,
            get_client(sync_client=True),
        )

    def run(self, starter: Starter, request: RunRequest) -> Outcome:
        with self._store.read() as tx:
            task = tasks.find(tx, request.task_id)
        create = partial(self._create_run, task, request, str(uuid4()))
        try:
            with creating_a_run:
                flow_run = prefect_api.ask(self._url, create, starter.stop)
        except PrefectError:
            if starter.stop.reason:
                return starter.stop.reason
            raise
        return in_process.run(
            self._registry.ledger, starter, request, flow_run, in_service=self._in_service
        )

    def _create_run(self, task: Task, request: RunRequest, key: str) -> FlowRun | None:
        """None if no deployment is to be had. The task can still run without one."""
        for deployment_id in filter(None, self._deployments_for(task)):
            try:
                return self._client.create_flow_run_from_deployment(
                    UUID(deployment_id),
                    name=task.name,
                    # So that no worker takes it. The ledger's lease keeps two runs apart.
                    state=Pending(),
                    parameters={"task": task.id, "step": request.step},
                    idempotency_key=key,
                )
            except httpx.HTTPStatusError as error:
                if error.response.status_code != 404:
                    raise
        return None

    def _deployments_for(self, task: Task) -> Iterator[str | None]:
        yield task.deployment_id
        yield self._registry.deploy_task(task)
        with self._store.read() as tx:
            advance_id = tx.setting(ADVANCE_DEPLOYMENT)
        yield advance_id
