"""Checking findings' quotes against text that ltt has read itself."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote_plus

from long_term_task.handlers import environment, folder_files
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.knowledge import evidence, quotes
from long_term_task.ledger.knowledge.drafts import Draft, Proof
from long_term_task.ledger.knowledge.evidence import Text
from long_term_task.ledger.specs import fetching
from long_term_task.starter import StopToken

_MOST_FETCHES = 20
_FETCH_TIMEOUT = "30s"


class Citations:
    """For one answer. Each source is read once. Use it outside any transaction."""

    def __init__(
        self,
        store: Store,
        task_id: str,
        env: Mapping[str, str],
        stop: StopToken,
        warn: Callable[[str], None],
        *,
        folder: str | None = None,
        item_id: str | None = None,
    ) -> None:
        self._store, self._task_id, self._env, self._stop = store, task_id, env, stop
        self._warn, self._folder, self._item_id = warn, folder, item_id
        self._read: dict[str, list[Text]] = {}
        self._fetches = 0

    def checked(self, given: Sequence[Draft]) -> list[Draft]:
        return [replace(each, proof=self._proof(each)) for each in given]

    def _proof(self, draft: Draft) -> Proof:
        if not (draft.quote and draft.source):
            return Proof()
        source = draft.source
        if is_address := "://" in source:
            if quotes.find(draft.quote, unquote_plus(source)):  # A search page repeats its query.
                return Proof()
            with self._store.read() as tx:
                items = evidence.items_linking(tx, tx.get_one(Task, self._task_id), source)
            # An item is only a part of the page that it links to, so it can't disprove a quote.
            if (proof := evidence.proof_of(draft, items)).evidence == "quoted":
                return proof
            source = source.partition("#")[0]
        if source not in self._read:
            self._read[source] = self._texts(source, is_address=is_address)
        return evidence.proof_of(draft, self._read[source]) if self._read[source] else Proof()

    def _texts(self, source: str, *, is_address: bool) -> list[Text]:
        with self._store.read() as tx:
            task = tx.get_one(Task, self._task_id)
            if texts := evidence.texts_named(tx, task, source, self._item_id):
                return texts
            secrets = environment.secrets_in(self._env, tx, task)
            if not is_address:
                folder = self._folder or task.spec.cwd
                words = folder and folder_files.read(tx, task, folder, source)
                hidden = sorted(map(os.fsdecode, secrets), key=len, reverse=True)
                return [Text(folder_files.masked(words, hidden), tx.now)] if words else []
            # The owner has yet to look over an imported task's hosts.
            hosts = [] if task.paused_by == "import" else task.spec.sources
        entry = fetching.listed_as(source, hosts)
        return self._fetch(source, entry, secrets) if entry else []

    def _fetch(self, url: str, entry: str, secrets: list[bytes]) -> list[Text]:
        from long_term_task.handlers.sources import readers
        from long_term_task.handlers.sources.request import FetchError, Request

        self._fetches += 1
        try:
            if self._fetches > _MOST_FETCHES:
                raise FetchError(f"One answer has at most {_MOST_FETCHES} pages fetched.")
            # Only a host that the owner has written out may be a private one.
            asked = Request(url, named_origins=[] if "*" in entry else [fetching.origin_of(url)])
            reading = readers.read(asked, self._env, _FETCH_TIMEOUT, self._stop, secrets)
        except (FetchError, ValueError) as error:
            self._warn(f"A quote from {fetching.host_of(url)} could not be checked. {error}")
            return []
        if reading is None:
            return []
        with self._store.write() as tx:
            page = evidence.keep(tx, tx.get_one(Task, self._task_id), url, reading)
            return evidence.texts_of(page)
