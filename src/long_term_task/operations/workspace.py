"""What every operation takes first: a ledger, who is asking, and a way to run flows."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NoReturn

from long_term_task import log
from long_term_task.ledger import workdir
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import LedgerError, PrefectError
from long_term_task.ledger.execution.runs import Outcome, RunRequest
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.specs import schedule
from long_term_task.notifications.courier import SendThroughBlock
from long_term_task.operations.followup import MirroredStore
from long_term_task.starter import Starter

FlowRunner = Callable[[Store, Starter, RunRequest], Outcome]
_TaskTransaction = AbstractContextManager[tuple[Transaction, Task]]


def _refuse_to_run(*_: object) -> NoReturn:
    raise PrefectError("No flow can be started from here. Use `Task.run` or `Task.to_flow`.")


@dataclass(frozen=True)
class Workspace:
    store: MirroredStore
    starter: Starter
    run_flow: FlowRunner = _refuse_to_run
    user: Literal["person", "trusted_agent", "agent"] = "person"
    """`trust` says what an agent may not do."""

    @property
    def work_dir(self) -> Path:
        return self.store.work_dir

    @property
    def timezone(self) -> str:
        return schedule.machine_timezone(self.starter.env)

    def path(self, written: str | os.PathLike[str]) -> str:
        return workdir.absolute(written, self.starter.cwd, self.starter.env)

    def reading(self, task_id: str) -> _TaskTransaction:
        """A deleted task can still be read by whoever holds its id."""
        return catch_up.reading(self.store, task_id, deleted=True)

    def writing(self, task: str, *, deleted: bool = False) -> _TaskTransaction:
        return catch_up.writing(self.store, task, deleted=deleted)

    def write(self, task_id: str, change: Callable[[Transaction, Task], Any]) -> Any:
        with self.writing(task_id) as opened:
            return change(*opened)


def locate(named: str | os.PathLike[str] | None, starter: Starter) -> Path:
    """Where the work directory is, or would be. Nothing is created."""
    return Path(workdir.locate(named, starter.cwd, starter.env))


def exists(named: str | None, starter: Starter) -> bool:
    return Store.exists(locate(named, starter), starter.env)


def open_dir(
    named: str | os.PathLike[str] | None,
    starter: Starter,
    run_flow: FlowRunner = _refuse_to_run,
    already_open: Workspace | None = None,
) -> Workspace:
    """The work directory that the starter means, which is created if need be."""
    if already_open and locate(named, starter).resolve() == already_open.work_dir.resolve():
        if named:  # Naming a folder is what makes it trusted.
            workdir.prepare(str(locate(named, starter)), named=True)
        return Workspace(already_open.store, starter, already_open.run_flow)
    store = MirroredStore.open(named, starter.cwd, starter.env, courier_env=starter.env)
    return _with_older_data(Workspace(store, starter, run_flow))


def open_file(path: str | os.PathLike[str], starter: Starter) -> Workspace:
    """A SQLite ledger at a path of the user's choosing."""
    file = Path(workdir.absolute(path, starter.cwd, starter.env))
    store = MirroredStore.open_file(file, courier_env=starter.env)
    return _with_older_data(Workspace(store, starter))


def open_in_prefect(
    named: str | os.PathLike[str] | None, url: str | None, send_through_block: SendThroughBlock
) -> Workspace:
    """For a process that can reach Prefect, and so can notify through Prefect's blocks."""
    starter = Starter.this_process()
    env = {**starter.env, "LTT_DATABASE_URL": url or ""}
    store = MirroredStore.open(
        named, starter.cwd, env, courier_env=starter.env, send_through_block=send_through_block
    )
    return Workspace(store, starter)


def _with_older_data(workspace: Workspace) -> Workspace:
    if workspace.store.is_opened_for_the_first_time:
        from long_term_task.ledger.transfer import importing

        # A ledger that can't be written can still be read.
        with log.ignoring("look for older tools' data", LedgerError):
            for warning in importing.import_on_first_open(workspace.store, workspace.timezone):
                workspace.starter.warn(warning)
    return workspace
