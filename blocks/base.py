"""What ltt's blocks share: they hold where the ledger is, and the rows stay in SQL."""

from __future__ import annotations

import os
from abc import ABC
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from prefect.blocks.core import Block
from prefect.exceptions import ObjectAlreadyExists
from pydantic import Field, HttpUrl, PrivateAttr, SecretStr

from long_term_task.blocks.notifying import send_through_block
from long_term_task.operations import workspace
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import Starter

if TYPE_CHECKING:
    from long_term_task.ledger.db.store import Store


def document_name(store: Store) -> str:
    return f"ltt-{store.id}"


class LedgerLocation(Block, ABC):
    """The fields of a block that leads to a ledger."""

    work_dir: str | None = Field(
        default=None,
        title="Work directory",
        description="ltt's work directory. Default: the one that the `ltt` command would use.",
        examples=["~/.ltt"],
    )
    database_url: SecretStr | None = Field(
        default=None,
        title="Database URL",
        description="A PostgreSQL ledger. Default: SQLite in the work directory.",
        examples=["postgresql://ltt:password@db.example.com/ltt"],
    )
    _documentation_url = HttpUrl("https://docs.prefect.io/v3/concepts/blocks")
    _opened: Workspace | None = PrivateAttr(default=None)

    @property
    def _workspace(self) -> Workspace:
        starter = Starter.this_process()
        if self._opened is None:
            named, url = self.work_dir, None if self.work_dir else os.getenv("LTT_DATABASE_URL")
            if self.database_url:
                named, url = (
                    os.getenv("LTT_WORK_DIR") or named,
                    self.database_url.get_secret_value(),
                )
            self._opened = workspace.open_in_prefect(named, url, send_through_block)
        return replace(self._opened, starter=starter)


_Block = TypeVar("_Block", bound=LedgerLocation)


def workspace_of(block: LedgerLocation) -> Workspace:
    """For ltt's flows. As a method it would be part of the blocks' public surface."""
    return block._workspace  # noqa: SLF001


def saved_block(kind: type[_Block], store: Store) -> _Block:
    """This ledger's block on the current Prefect server, saved there if need be."""
    name = document_name(store)
    wanted = kind(
        work_dir=str(store.work_dir), database_url=SecretStr(store.url) if store.url else None
    )
    try:
        block: _Block = kind.load(name, _sync=True)  # type: ignore[call-arg, assignment]
    except ValueError:
        block = kind()
    # Machines that share a PostgreSQL ledger may differ in their work directories.
    if block.database_url != wanted.database_url or not (
        store.url or block.work_dir == wanted.work_dir
    ):
        block = wanted
        try:
            block.save(name, overwrite=True, _sync=True)  # type: ignore[call-arg]
        except ObjectAlreadyExists:  # Another first run has just registered the type.
            block.save(name, overwrite=True, _sync=True)  # type: ignore[call-arg]
    block._opened = workspace.open_in_prefect(store.work_dir, store.url, send_through_block)  # noqa: SLF001
    return block
