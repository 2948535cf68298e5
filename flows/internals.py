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


def outlive_lost_leases() -> None:
    """Have this process's runs go on if the server loses their deployment's concurrency lease.

    A sleep or a restart of the server loses it, and by default the engine then ends the run. The
    server adds the lease to each state, so it can't be taken off a run beforehand.
    """
    from prefect import flow_engine
    from prefect.concurrency._leases import maintain_concurrency_lease

    def maintain(*args: Any, **options: Any) -> Any:
        options["raise_on_lease_renewal_failure"] = False
        return maintain_concurrency_lease(*args, **options)

    flow_engine.maintain_concurrency_lease = maintain  # type: ignore[attr-defined]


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
