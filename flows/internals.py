"""What ltt uses of Prefect's engine and server that Prefect doesn't promise to keep.

The blocks' few private attributes are in `blocks/`, which lies below this.
`tests/flows/test_internals.py` tests each against the installed version. Prefect is imported in
the functions, as the server's process loads this module too.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect import Flow, State
    from prefect.client.schemas.objects import FlowRun
    from prefect.deployments.runner import RunnerDeployment
    from prefect.server.events.schemas.events import ReceivedEvent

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


def slow_server_polling() -> None:
    """Have this process's server look for background work less often than it has a setting for.

    Work that is queued for now still starts at once.
    """
    from prefect.server.api import background_workers, server
    from prefect.server.events import triggers

    second = timedelta(seconds=1)
    for module, name, options in (
        (background_workers, "Worker", {"minimum_check_interval": 5 * second}),
        (background_workers, "Worker", {"scheduling_resolution": second}),
        (server, "Docket", {"heartbeat_interval": 60 * second}),
        (triggers, "consumer", {"periodic_granularity": 30 * second}),
    ):
        setattr(module, name, partial(getattr(module, name), **options))
    # It would wake a thread ten times a second. Prefect allows dockets that have no such class.
    with suppress(ImportError, AttributeError):
        from docket._subscription import Subscription

        read = Subscription.get_message

        async def read_patiently(self: Any, timeout: float | None) -> Any:
            if not timeout:
                return await read(self, timeout)
            if (message := await read(self, 0)) is None:
                await asyncio.sleep(2)
            return message

        Subscription.get_message = read_patiently  # type: ignore[method-assign]


def name_scheduled_runs(key: str) -> None:
    """Have this process's scheduler name runs by that key of their deployment's schema, if any."""
    from prefect.server.models import deployments
    from prefect.utilities.names import generate_slug

    generate = deployments._generate_scheduled_flow_runs  # noqa: SLF001

    async def generate_named(db: Any, session: Any, deployment_id: Any, **more: Any) -> Any:
        found = await session.get(db.Deployment, deployment_id)
        name = found and (found.parameter_openapi_schema or {}).get(key)
        runs = await generate(db, session=session, deployment_id=deployment_id, **more)
        # The rows of one insert must all have the same columns.
        return [run | {"name": name or generate_slug(2)} for run in runs]

    deployments._generate_scheduled_flow_runs = generate_named  # type: ignore[assignment]  # noqa: SLF001


def store_events_as(stored: Callable[[ReceivedEvent], ReceivedEvent | None]) -> None:
    """Have this process's server store what `stored` gives. Automations still get each as it is."""
    from prefect.server.events.services import event_persister
    from prefect.server.events.storage.database import write_events

    async def write(session: Any, events: list[ReceivedEvent]) -> None:
        await write_events(session=session, events=list(filter(None, map(stored, events))))

    event_persister.write_events = write  # type: ignore[attr-defined]
