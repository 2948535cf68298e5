"""Bringing Prefect up to date with what happened in the ledger alone.

Every event becomes a Prefect event, and each goal that a caller did becomes a task run with its
result, and each brief an artifact. A task's report follows what is decided between its runs. A
cursor in the ledger says how far that has got.
"""

from __future__ import annotations

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from uuid import NAMESPACE_URL, UUID, uuid5

import httpx
import prefect
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.events import Event as PrefectEvent
from prefect.exceptions import ObjectNotFound
from sqlalchemy import func, select

from long_term_task import log
from long_term_task.blocks import Ledger
from long_term_task.blocks.base import workspace_of
from long_term_task.flows import artifacts
from long_term_task.flows.goal import as_prefect_task
from long_term_task.flows.names import FLOW_NAME, artifact_key
from long_term_task.ledger import events
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import MIRRORED_EVENT, Attempt, Event, Run, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import NotFoundError, TemplateError
from long_term_task.operations import followup
from long_term_task.templates import markdown

_BATCH = 200
# Older events are history, to which no automation should react.
_OLDEST_SECONDS = 7 * 86_400
_IN_THE_REPORT = ("goal_completed", "task_failed", "plan_changed")


def catch_up(ledger: Ledger) -> None:
    store = workspace_of(ledger).store
    # Stopping at a short batch keeps this from chasing a running task, event by event.
    is_more = _is_behind(store)
    while is_more:
        with locks.try_hold(store, "mirror") as ours:
            if not ours:
                return
            with store.read() as tx:
                batch, last_id = _next_batch(tx)
                reported = _reported_goals(tx, batch)
            _send_events(store, batch)  # First, as it is the one step that is safe to repeat.
            for event, attempts in reported.values():
                with _skipping_if_refused(store, event):
                    _show_reported(ledger, event.data["task_name"], attempts)
            for event in batch:
                if event.own_name == "brief_published":
                    with _skipping_if_refused(store, event):
                        _show_brief(store, event)
            for event in {e.task_id: e for e in batch if e.own_name in _IN_THE_REPORT}.values():
                with _skipping_if_refused(store, event):
                    _show_report(store, event)
            with store.write() as tx:
                tx.set_setting(MIRRORED_EVENT, str(last_id))
        is_more = len(batch) == _BATCH


def _send_events(store: Store, batch: list[Event]) -> None:
    def send(sent: list[Event]) -> None:
        body = [_as_prefect_event(store, event).model_dump(mode="json") for event in sent]
        get_client(sync_client=True).request("POST", "/events", json=body)

    try:
        if batch:
            send(batch)
    except Exception as error:
        if not _is_refusal(error):
            raise
        for event in batch:
            with _skipping_if_refused(store, event):
                send([event])


@contextmanager
def _skipping_if_refused(store: Store, event: Event) -> Iterator[None]:
    """A refused event would be refused again, and hold up every later one."""
    try:
        yield
    except Exception as error:
        if not _is_refusal(error):
            raise
        with store.write() as tx:
            tx.log("event_refused_by_prefect", event=event.id, task=event.task_id)
            events.note_refused(tx, event, str(error))


def _is_refusal(error: Exception) -> bool:
    """Whether the data is at fault, and not the connection, the credentials or the load."""
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (400, 413, 422, 500)
    return isinstance(error, ValueError | RecursionError)


def _is_behind(store: Store) -> bool:
    with store.read() as tx:
        return events.last_id(tx) > int(tx.setting(MIRRORED_EVENT) or 0)


def _next_batch(tx: Transaction) -> tuple[list[Event], int]:
    new = select(Event).where(
        Event.id > int(tx.setting(MIRRORED_EVENT) or 0), Event.at > tx.now - _OLDEST_SECONDS
    )
    new = new.where(Event.task_id.is_not(None))
    batch = list(tx.scalars(new.order_by(Event.id).limit(_BATCH)))
    return batch, batch[-1].id if len(batch) == _BATCH else events.last_id(tx)


def _reported_goals(tx: Transaction, batch: list[Event]) -> dict[str, tuple[Event, list[Attempt]]]:
    completions = [event for event in batch if event.own_name == "goal_completed"]
    last = {event.task_id: event for event in completions}
    keys = [key for event in completions if (key := event.data.get("result_key"))]
    query = select(Attempt).where(Attempt.idempotency_key.in_(keys)).order_by(Attempt.id)
    by_task = defaultdict(list)
    for attempt in tx.scalars(query):
        if attempt.run_id is None and attempt.outcome == "done":
            by_task[attempt.task_id].append(attempt)
    return {task_id: (last[task_id], attempts) for task_id, attempts in by_task.items()}


def _show_reported(ledger: Ledger, task_name: str, attempts: list[Attempt]) -> None:
    def show(attempt: Attempt) -> None:
        def replay() -> object:
            who = attempt.agent or "the caller"
            prefect.get_run_logger().info("Done by %s. Result: %.4000s", who, attempt.result_json)
            return json.loads(attempt.result_json or "null")

        as_prefect_task(replay, ledger, attempt.goal_title, attempt.idempotency_key)()

    @prefect.flow(name=FLOW_NAME, flow_run_name=lambda: task_name, persist_result=False)
    def reported(task: str) -> None:
        for attempt in attempts:
            show(attempt)

    with prefect.tags("ltt-reported"):
        reported(attempts[0].task_id)


def _show_report(store: Store, event: Event) -> None:
    """Unless a run shows it: one that is under way, or that has ended since."""
    last_run = select(Run).filter_by(task_id=event.task_id).order_by(Run.id.desc()).limit(1)
    shown: list[ArtifactCreate] = []
    with store.read() as tx, log.ignoring("write the report", TemplateError, level=logging.WARNING):
        task, run = tx.get(Task, event.task_id), tx.scalar(last_run)
        if not (task and run and run.ended_at and run.ended_at < event.at):
            return
        shown += [artifacts.progress_of(tx, task), artifacts.report_of(store, tx, task)]
    client = get_client(sync_client=True)
    for artifact in shown:
        client.create_artifact(artifact)
        # These belong to no run, so they would never expire with one.
        asked = {"artifacts": {"key": {"any_": [artifact.key]}}, "sort": "CREATED_DESC"}
        versions = client.request("POST", "/artifacts/filter", json=asked | {"limit": 10}).json()
        for earlier in versions[1:]:
            if not earlier["flow_run_id"]:
                with suppress(ObjectNotFound):
                    client.delete_artifact(earlier["id"])


def _show_brief(store: Store, event: Event) -> None:
    """As an artifact, on the page of the run that published it if one did."""
    during = select(Run.flow_run_id).where(
        Run.task_id == event.task_id,
        Run.started_at <= event.at,
        func.coalesce(Run.ended_at, event.at) >= event.at,
    )
    with store.read() as tx:
        flow_run_id = tx.scalar(during.limit(1))
    with suppress(NotFoundError):  # The task has just been erased.
        artifact = ArtifactCreate(
            key=artifact_key("brief", event.its_task_id),
            type="markdown",
            data=followup.brief_text(store, event.its_task_id, event.data["number"]),
            description=markdown.escape(f"Brief {event.data['number']}: {event.data['task_name']}"),
            flow_run_id=UUID(flow_run_id) if flow_run_id else None,
        )
        get_client(sync_client=True).create_artifact(artifact)


def _as_prefect_event(store: Store, event: Event) -> PrefectEvent:
    return PrefectEvent.model_validate(
        {
            "id": uuid5(NAMESPACE_URL, f"ltt:{store.id}:{event.id}"),
            "event": f"ltt.{event.name}",
            "occurred": datetime.fromtimestamp(event.at, UTC),
            "resource": {
                "prefect.resource.id": f"ltt.task.{event.task_id}",
                "prefect.resource.name": event.data.get("task_name", event.task_id),
                "ltt.ledger": store.id,
                "ltt.source": "ltt" if event.own_name else "tracker",
            },
            "payload": event.data,
        }
    )
