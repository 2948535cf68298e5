"""What ltt's blocks share: they hold where the ledger is, and the rows stay in SQL."""

from __future__ import annotations

import logging
import os
import re
from abc import ABC
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from prefect.blocks.core import Block
from prefect.exceptions import ObjectAlreadyExists
from pydantic import Field, HttpUrl, PrivateAttr, SecretStr

from long_term_task.blocks.notifying import send_through_block
from long_term_task.ledger.errors import PrefectError
from long_term_task.operations import saved_blocks, workspace
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import Starter

if TYPE_CHECKING:
    from long_term_task.ledger.db.store import Store

_OWN_NAME = re.compile("ltt-[0-9a-f]{8}")
_logger = logging.getLogger(__name__)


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
            self._opened = self._open(named, url, starter)
        return replace(self._opened, starter=starter)

    def _open(self, named: str | None, url: str | None, starter: Starter) -> Workspace:
        """A block that ltt saved opens the ledger that it is named after, and makes no new one."""
        name = self._block_document_name or ""
        if not _OWN_NAME.fullmatch(name):
            return workspace.open_in_prefect(named, url, send_through_block)
        if url or saved_blocks.has_ledger_file(named, starter):
            opened = workspace.open_in_prefect(named, url, send_through_block)
            if document_name(opened.store) == name:
                return opened
            opened.store.close()
        raise PrefectError(
            f"The block {name} doesn't lead to its ledger: it was edited, or the ledger is not on "
            "this machine. `ltt doctor` restores the block."
        )


_Block = TypeVar("_Block", bound=LedgerLocation)


def workspace_of(block: LedgerLocation) -> Workspace:
    """For ltt's flows. As a method it would be part of the blocks' public surface."""
    return block._workspace  # noqa: SLF001


def saved_block(kind: type[_Block], store: Store, *, is_expected: bool = False) -> _Block:
    """This ledger's block on the current Prefect server, saved there if need be.

    With `is_expected`, a missing block was deleted.
    """
    block = _saved(kind, store, is_expected)
    block._opened = workspace.open_in_prefect(store.work_dir, store.url, send_through_block)  # noqa: SLF001
    return block


def restore(block: LedgerLocation, store: Store) -> None:
    """For a block in use. The results that it stores refer to it by an id, which may be new."""
    block._block_document_id = _saved(type(block), store, True)._block_document_id  # noqa: SLF001


def _saved(kind: type[_Block], store: Store, is_expected: bool) -> _Block:
    name = document_name(store)
    wanted = kind(
        work_dir=str(store.work_dir), database_url=SecretStr(store.url) if store.url else None
    )
    try:
        block: _Block = kind.load(name, _sync=True)  # type: ignore[call-arg, assignment]
    except ValueError:
        fault = "was deleted" if is_expected else None
    else:
        # Machines that share a PostgreSQL ledger may differ in their work directories.
        is_in_place = store.url or block.work_dir == wanted.work_dir
        if is_in_place and block.database_url == wanted.database_url:
            return block
        fault = "led somewhere else"
    try:
        wanted.save(name, overwrite=True, _sync=True)  # type: ignore[call-arg]
    except ObjectAlreadyExists:  # Another first run has just registered the type.
        wanted.save(name, overwrite=True, _sync=True)  # type: ignore[call-arg]
    if fault:
        slug = f"{kind.get_block_type_slug()}/{name}"
        _logger.warning("%s", saved_blocks.record_repair(store, slug, fault))
    return wanted
