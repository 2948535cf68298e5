"""Each open approval or question as a paused flow run, whose Resume form answers it.

Such a run is only a record on the server: it has no deployment, no process and no time-out. Resume
stores the form's fields and makes it Running, and `Forms` then gives them to the ledger.
"""

from __future__ import annotations

import json
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import LogCreate
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Completed
from sqlalchemy import func, select

from long_term_task import log
from long_term_task.blocks import Ledger
from long_term_task.blocks.base import document_name, workspace_of
from long_term_task.flows import internals, queries
from long_term_task.flows.names import FLOW_NAME, FORM_TAG
from long_term_task.ledger import events
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Event, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import LedgerError, LongTermTaskError
from long_term_task.ledger.execution import decisions
from long_term_task.ledger.lifecycle import tasks
from long_term_task.operations import deciding
from long_term_task.templates import form
from long_term_task.templates.form import WORDS, Form

# The names of the run's inputs. The first two are what the UI draws.
_KEYSET = {part: f"ltt-{part}" for part in ("description", "schema", "response")}
_UNFINISHED = ("SCHEDULED", "PENDING", "RUNNING", "PAUSED", "CANCELLING")
# Not every change in the ledger is an event.
_REREAD_SECONDS = 60
# More would keep the answers to those that are already shown waiting.
_MOST_OPENED_AT_ONCE = 20


@dataclass(frozen=True)
class _Wanted:
    task_id: str
    goal_id: str
    version: str
    form: Form


class Forms:
    def __init__(self, ledger: Ledger) -> None:
        self._workspace, self._client = workspace_of(ledger), get_client(sync_client=True)
        self._store = self._workspace.store
        self._tags = [FORM_TAG, document_name(self._store)]
        self._read_at: object = None
        self._by_decision: dict[object, _Wanted] = {}
        self._shown: dict[str, UUID] | None = None
        self.links: list[tuple[Form, UUID]] = []
        """The open forms and their runs, oldest first."""

    def sync(self) -> None:
        """While nothing changes this is one count, and with no form open it is no request."""
        wanted = self._wanted()
        is_same = self._shown is not None and self._shown.keys() == wanted.keys()
        if is_same and (not wanted or self._count_paused() == len(wanted)):
            return
        with locks.try_hold(self._store, "forms") as ours:
            if not ours:
                return
            self._shown = None
            shown = self._settle_runs()
            wanted = self._wanted()
            for version in [each for each in wanted if each not in shown][:_MOST_OPENED_AT_ONCE]:
                shown[version] = self._open(wanted[version])
        self._shown = shown
        self.links = [(wanted[each].form, shown[each]) for each in wanted if each in shown]

    def _wanted(self) -> dict[str, _Wanted]:
        with self._store.read() as tx:
            changes = events.last_id(tx), tx.setting(tasks.DEPLOYMENTS_REVISION)
            if (now := (changes, time.time() // _REREAD_SECONDS)) != self._read_at:
                self._read(tx)
                self._read_at = now
        return {each.version: each for each in self._by_decision.values()}

    def _read(self, tx: Transaction) -> None:
        """A form reads its task's whole plan, so it is made again only if the task has moved."""
        known, found = self._by_decision, {}
        for each in decisions.open_decisions(tx, Task.paused_by.is_(None)):
            last_event = tx.scalar(select(func.max(Event.id)).filter_by(task_id=each.task.id))
            moment: object = each.key, each.task.last_end, last_event
            found[moment] = known.get(moment) or _Wanted(
                each.task.id,
                each.goal.id,
                decisions.version_of(tx, each),
                form.for_decision(tx, each),
            )
        self._by_decision = found

    def _count_paused(self) -> int:
        paused = {"tags": {"all_": self._tags}, "state": {"type": {"any_": ["PAUSED"]}}}
        answer = self._client.request("POST", "/flow_runs/count", json={"flow_runs": paused})
        return int(answer.json())

    def _settle_runs(self) -> dict[str, UUID]:
        """Record the answers, and end the runs that aren't wanted. Returns the others."""
        found = queries.due_runs(queries.ANY_TIME, *_UNFINISHED, tags={"all_": self._tags})
        shown: dict[str, UUID] = {}
        # Answers first, as they change what is wanted.
        for run in sorted(found, key=lambda run: run.state_type != "RUNNING"):
            version = run.context.get("version", "")
            with suppress(ObjectNotFound):  # Someone has just deleted it.
                if self._settle(run, None if version in shown else self._wanted().get(version)):
                    shown[version] = run.id
        return shown

    def _settle(self, run: FlowRun, wanted: _Wanted | None) -> bool:
        """Whether the run still shows its form."""
        lang = run.context.get("lang", "en")
        if run.state_type == "RUNNING":
            return self._take_answer(run, wanted, lang)
        if wanted is None:
            self._end(run, Completed(name="Closed", message=WORDS[lang]["closed"]))
        elif run.state_type == "CANCELLING":
            self._end(run, Cancelled(message=WORDS[lang]["cancelled"]))
        elif not internals.has_form(
            run
        ):  # The service died as it made it, or someone set its state.
            self._ask(run.id, wanted.form, is_new=False)
        return wanted is not None and run.state_type != "CANCELLING"

    def _take_answer(self, run: FlowRun, wanted: _Wanted | None, lang: str) -> bool:
        given = self._response(run.id)
        written = [given[field] for field in ("option", "answer", "reason") if given.get(field)]
        task_id, version = str(run.parameters.get("task")), run.context.get("version", "")
        try:
            name = deciding.submit(self._workspace, task_id, version, given, lang)
        except LedgerError:  # The answer stays on the server, for the next pass.
            raise
        except LongTermTaskError as error:
            if wanted and not isinstance(error, deciding.OutOfDateError):
                self._ask(run.id, form.asked_again(wanted.form, str(error), given), is_new=False)
                self._log(run.id, f"{WORDS[lang]['refused']} {error} {WORDS[lang]['how']}")
                return True
            self._by_decision, self._read_at = {}, None
            message = "\n".join([WORDS[lang]["too_late"], *written])
            self._end(run, Cancelled(name="Outdated", message=message))
        else:
            self._end(run, Completed(name=name, message="\n".join(written) or None))
        return False

    def _response(self, run_id: UUID) -> dict[str, Any]:
        found = self._client.filter_flow_run_input(run_id, _KEYSET["response"], 1, set())
        given = found[0].decoded_value if found else None
        fields = given.items() if isinstance(given, dict) else ()
        return {name: value for name, value in fields if isinstance(value, str)}

    def _open(self, wanted: _Wanted) -> UUID:
        # Prefect's `create_flow_run` wants a flow that could be executed.
        pending = {
            "flow_id": str(self._client.create_flow_from_name(FLOW_NAME)),
            "name": wanted.form.name,
            "tags": self._tags,
            "parameters": {"task": wanted.task_id, "goal": wanted.goal_id},
            "context": {"version": wanted.version, "lang": wanted.form.lang},
        }
        run_id = UUID(self._client.request("POST", "/flow_runs/", json=pending).json()["id"])
        self._ask(run_id, wanted.form, is_new=True)
        self._log(run_id, wanted.form.how)
        log.action("form_opened", task=wanted.task_id, flow_run=str(run_id))
        return run_id

    def _ask(self, run_id: UUID, shown: Form, *, is_new: bool) -> None:
        if not is_new:
            for old in self._client.filter_flow_run_input(run_id, "ltt-", len(_KEYSET), set()):
                self._client.delete_flow_run_input(run_id, old.key)
        for part, value in (("description", shown.description), ("schema", shown.schema)):
            self._client.create_flow_run_input(run_id, _KEYSET[part], json.dumps(value))
        paused = internals.paused_with_form(shown.how, _KEYSET)
        self._client.set_flow_run_state(run_id, paused, force=True)

    def _end(self, run: FlowRun, state: State[Any]) -> None:
        self._client.set_flow_run_state(run.id, state, force=True)
        self._log(run.id, ": ".join(filter(None, (state.name, state.message))))
        log.action("form_closed", flow_run=str(run.id), state=state.name)

    def _log(self, run_id: UUID, message: str) -> None:
        """A run's page opens on its log."""
        line = LogCreate(
            name="prefect.flow_runs",
            level=logging.INFO,
            message=message,
            timestamp=datetime.now(UTC),  # type: ignore[arg-type]
            flow_run_id=run_id,
        )
        with log.ignoring("write to a form's log", httpx.HTTPStatusError):
            self._client.create_logs([line])
