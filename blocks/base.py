"""What ltt's blocks share: they hold where the ledger is, and the rows stay in SQL."""

from __future__ import annotations

import os
from abc import ABC
from typing import Self

from prefect.blocks.core import Block
from prefect.exceptions import ObjectAlreadyExists
from pydantic import Field, HttpUrl, PrivateAttr, SecretStr

from long_term_task.blocks.notifying import send_through_block
from long_term_task.ledger.db.store import Store
from long_term_task.notifications.courier import Courier
from long_term_task.operations import followup
from long_term_task.starter import Starter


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
    _opened: Store | None = PrivateAttr(default=None)

    @classmethod
    def _saved_for(cls, store: Store) -> Self:
        """This ledger's block on the current Prefect server, saved there if need be."""
        name = document_name(store)
        wanted = cls(
            work_dir=str(store.work_dir), database_url=SecretStr(store.url) if store.url else None
        )
        try:
            block: Self = cls.load(name, _sync=True)  # type: ignore[call-arg, assignment]
        except ValueError:
            block = cls()
        # Machines that share a PostgreSQL ledger differ in their work directories, and may.
        if block.database_url != wanted.database_url or not (
            store.url or block.work_dir == wanted.work_dir
        ):
            block = wanted
            try:
                block.save(name, overwrite=True, _sync=True)  # type: ignore[call-arg]
            except ObjectAlreadyExists:  # Another first run has just registered the type.
                block.save(name, overwrite=True, _sync=True)  # type: ignore[call-arg]
        block._opened = store
        followup.attach(store, os.environ, send_through_block)
        return block

    @property
    def _store(self) -> Store:
        if self._opened is None:
            env, named = dict(os.environ), self.work_dir
            if self.database_url:
                env["LTT_DATABASE_URL"] = self.database_url.get_secret_value()
                named = env.get("LTT_WORK_DIR") or named
            elif named:
                env.pop("LTT_DATABASE_URL", None)
            self._opened = Store.open(named, Starter.this_process().cwd, env)
            followup.attach(self._opened, os.environ, send_through_block)
        return self._opened

    @property
    def _courier(self) -> Courier:
        return followup.attach(self._store, os.environ)
