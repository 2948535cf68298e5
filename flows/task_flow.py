"""A task as a flow of its own, for users to call, nest or serve."""

import inspect
from pathlib import Path
from typing import Any, cast

import prefect
from prefect.client.schemas.objects import State
from prefect.deployments.runner import RunnerDeployment

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import document_name, saved_block
from long_term_task.flows import internals
from long_term_task.flows.advance import advance, run_unattended
from long_term_task.flows.names import plain_name
from long_term_task.ledger.task_store import TaskStore
from long_term_task.operations.workspace import Workspace

_RUNNER_OPTIONS = ("pause_on_shutdown", "print_starting_message", "limit", "webserver")


class TaskFlow(prefect.Flow[..., Any]):
    """Its function is made at run time, so a deployment of it enters through `advance`."""

    def __init__(self, workspace: Workspace, task_id: str, name: str) -> None:
        # Only plain values are kept, so that the flow can be pickled.
        self._location = work_dir, url = str(workspace.work_dir), workspace.store.url
        self._task_id = task_id

        def run_task(
            step: bool = False, task: str = task_id, ledger: str | None = None, failed: bool = False
        ) -> State[Any]:
            """Continue the task, or run its next cycle if it is complete."""
            block = saved_block(Ledger, TaskStore(work_dir, url))
            return run_unattended(block, task, step, failed=failed)

        super().__init__(
            run_task, name=plain_name(name), flow_run_name=lambda: name, persist_result=False
        )

    def serve(self, *args: Any, **kwargs: Any) -> None:
        """Prefect's own would import the user's script again for each run, and serve there too."""
        given = inspect.signature(super().serve).bind(*args, **kwargs).arguments
        name = given.pop("name", None) or self.name
        name = Path(name).stem if Path(name).is_file() else name
        for_runner = {key: given.pop(key) for key in _RUNNER_OPTIONS if key in given}
        limit = given.pop("global_limit", None)
        prefect.serve(self.to_deployment(name, concurrency_limit=limit, **given), **for_runner)

    def to_deployment(self, *args: Any, **kwargs: Any) -> RunnerDeployment:
        kwargs["_sync"] = True
        deployment = cast(RunnerDeployment, super().to_deployment(*args, **kwargs))
        store = TaskStore(*self._location)
        saved_block(Ledger, store)
        deployment.parameters |= {"task": self._task_id, "ledger": document_name(store)}
        internals.use_module_entrypoint(
            deployment, f"{advance.fn.__module__}.{advance.fn.__name__}"
        )
        return deployment

    async def ato_deployment(self, *args: Any, **kwargs: Any) -> RunnerDeployment:
        return self.to_deployment(*args, **kwargs)
