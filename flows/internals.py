"""Every use of something that Prefect doesn't promise to keep.

`tests/flows/test_internals.py` tests each against the installed version. Prefect is imported in
the functions, as the server's process loads this module too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect import Flow, State
    from prefect.client.schemas.objects import FlowRun
    from prefect.deployments.runner import RunnerDeployment

NEW_UI_PREFIX = "/v2"
"""Without it, a self-hosted server shows its older UI."""


def run_flow(
    flow: Flow[..., Any], flow_run: FlowRun | None, parameters: dict[str, Any]
) -> State[Any]:
    """Execute a run that exists, or else a new one, in this thread and with no worker process."""
    from prefect import flow_engine

    if flow_run:
        # Seeing a deployment, the engine would open a websocket to watch for Suspend, which is a
        # fifth of a step's time. It reads the run again afterwards, and `RunPage` watches.
        flow_run = flow_run.model_copy(update={"deployment_id": None})
    state: Any = flow_engine.run_flow(flow, flow_run, parameters, return_type="state")
    return state  # type: ignore[no-any-return]


def persist_no_result() -> None:
    """For a task run that returns a state, which would be stored over the goal's last result."""
    from prefect.transactions import get_transaction

    if transaction := get_transaction():
        transaction.write_on_commit = False


def paused_with_form(message: str, keyset: dict[str, str]) -> State[Any]:
    """The UI draws a Resume form from the run's inputs that `keyset` names."""
    from prefect.states import Paused

    return Paused(message=message, state_details={"run_input_keyset": keyset})


def has_form(flow_run: FlowRun) -> bool:
    state = flow_run.state
    return bool(state and state.is_paused() and state.state_details.run_input_keyset)


def use_module_entrypoint(deployment: RunnerDeployment, entrypoint: str) -> None:
    from prefect.types.entrypoint import EntrypointType

    deployment.entrypoint = entrypoint
    deployment._entrypoint_type, deployment._path = EntrypointType.MODULE_PATH, None  # noqa: SLF001


def queue_sqlite_writers() -> None:
    """Have this process's server take SQLite's write lock as a transaction begins.

    By default it takes it at the first write, which is a 503 if another has written meanwhile.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration

    begin = AioSqliteConfiguration.begin_transaction

    def begin_immediate(self: Any, session: Any, with_for_update: bool = False) -> Any:
        return begin(self, session, with_for_update=True)

    AioSqliteConfiguration.begin_transaction = begin_immediate  # type: ignore[method-assign]
