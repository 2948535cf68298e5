"""One attempt at a `fetch` goal: its request, and how the answer ends the attempt."""

from __future__ import annotations

from collections.abc import Mapping
from string import Template

from long_term_task.handlers import environment
from long_term_task.handlers.group import Sink
from long_term_task.handlers.sources import readers
from long_term_task.handlers.sources.request import FetchError, Request, Unavailable
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import novelty, sources
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.endings import Failed, SourceDown, Verdict
from long_term_task.ledger.specs import fetching
from long_term_task.starter import StopToken


class Fetch:
    """The constructor reads the ledger, so that `run` needs no open transaction."""

    def __init__(self, tx: Transaction, task: Task, goal: Goal, env: Mapping[str, str]) -> None:
        self._goal, self._env, self._item = goal.spec, env, sources.item_of(goal)
        self._name = sources.name_of(goal)
        is_from_data = sources.has_address_from_data(tx, task, goal)
        self._named_origins = sources.named_origins(tx, task, env) if is_from_data else None
        self._last = sources.last_reading(tx, task, goal)
        is_list = self._goal.only_new and (not self._last or self._last["value"] == [])
        self._seen = novelty.recent_digests(tx, task, goal) if is_list else []

    def run(self, secrets: list[bytes], stop: StopToken, log: Sink) -> Verdict:
        try:
            asked = self._request()
            secrets = secrets + environment.secrets_of_variables({"address": asked.url})
            reading = readers.read(asked, self._env, self._goal.timeout, stop, secrets)
            if (reading := reading or self._last) is None:
                raise FetchError("The server answered 304 Not Modified.")
        except (FetchError, InvalidInputError) as error:
            log(f"{(cause := f'{self._name}: {error}')}\n".encode(errors="replace"))
            return (
                SourceDown(cause, error.seconds)
                if isinstance(error, Unavailable)
                else Failed(cause)
            )
        if reading.pop("has_more", False):
            log(b"Warning: The list has further pages, which were not read.\n")
        return Output(reading["value"], reading=reading)

    def _request(self) -> Request:
        goal, written = self._goal, self._goal.fetch or ""
        is_foreign = self._named_origins is not None and fetching.has_item_in_origin(written)
        try:
            headers = {
                name: Template(text).substitute(self._env)
                for name, text in ({} if is_foreign else goal.headers).items()
            }
        except KeyError as error:
            raise fetching.unset("A header", error.args[0]) from None
        return Request(
            fetching.address(written, self._item, self._env),
            goal.select,
            goal.ignore,
            headers,
            self._named_origins,
            goal.only_new,
            self._seen,
            self._last["memory"] if self._last else {},
        )
