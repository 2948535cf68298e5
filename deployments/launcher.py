"""Creating a run of a task's deployment for a command, so that the UI can retry it."""

from __future__ import annotations

import time
import uuid

import httpx
from prefect.client.schemas.objects import FlowRun

from long_term_task.blocks.base import workspace_of
from long_term_task.deployments import in_process
from long_term_task.deployments.connection import Connection
from long_term_task.deployments.registry import Registry
from long_term_task.flows.advance import creating_a_run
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
        self._connection, self._registry = connection, registry
        self._http = connection.client()

    def run(self, starter: Starter, request: RunRequest) -> Outcome:
        with workspace_of(self._registry.ledger).store.read() as tx:
            task = tasks.find(tx, request.task_id)
        with creating_a_run:
            flow_run = self._create_run(task, request)
        return in_process.run(
            self._registry.ledger, starter, request, flow_run, in_service=self._in_service
        )

    def _create_run(self, task: Task, request: RunRequest) -> FlowRun:
        # Pending, so that no worker takes it. The ledger's lease keeps two runs apart.
        body = {
            "name": task.name,
            "state": {"type": "PENDING"},
            "parameters": {"step": request.step},
            "idempotency_key": str(uuid.uuid4()),
        }
        response = self._post(task.deployment_id, body) if task.deployment_id else None
        if response is None or response.status_code == 404:
            self._connection.require_server(self._http)
            response = self._post(str(self._registry.deploy_task(task)), body)
        if not response.is_success:
            self._connection.require_server(self._http)
            raise PrefectError(
                f"Prefect could not create the run ({response.status_code}: "
                f"{response.text[:300]}). Try again; `ltt doctor` checks the server."
            )
        return FlowRun.model_validate(response.json())

    def _post(self, deployment_id: str, body: object) -> httpx.Response:
        deadline = time.monotonic() + 20
        while True:
            with self._connection.explaining_errors():
                response = self._http.post(
                    f"/deployments/{deployment_id}/create_flow_run", json=body
                )
            if response.status_code != 503 or time.monotonic() > deadline:
                return response
            time.sleep(0.02)
