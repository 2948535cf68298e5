"""The service's threads that wait for replies, one for each configured chat."""

from __future__ import annotations

import logging
import threading
from contextlib import closing
from typing import TYPE_CHECKING, Any

from long_term_task import log
from long_term_task.backoff import backoff
from long_term_task.ledger import chat, config
from long_term_task.ledger.db import locks
from long_term_task.ledger.errors import LedgerError
from long_term_task.notifications.answers import NotDelivered
from long_term_task.operations.workspace import Workspace

if TYPE_CHECKING:
    from long_term_task.notifications.two_way import Chat

_LEASE_SECONDS = 180
_LONGEST_PAUSE_SECONDS = 60
_logger = logging.getLogger(__name__)


class Listeners:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._running: dict[str, _Listener] = {}

    def sync(self) -> None:
        """Start and stop threads to match the settings. Call it after they may have changed."""
        with self._workspace.store.read() as tx:
            self._match(dict(config.read(tx).chat))

    def close(self) -> None:
        self._match({})

    def _match(self, wanted: dict[str, Any]) -> None:
        for service, listener in list(self._running.items()):
            if listener.settings != wanted.get(service):
                self._running.pop(service).stopped.set()
        for service in wanted.keys() - self._running.keys():
            self._running[service] = _Listener(self._workspace, service, wanted[service])
            threading.Thread(target=self._running[service].run, daemon=True).start()


class _Listener:
    """Once stopped, it ends when its request does, and leaves what that brought unread."""

    def __init__(self, workspace: Workspace, service: str, settings: dict[str, Any]) -> None:
        self._workspace, self._store = workspace, workspace.store
        self._service, self.settings = service, settings
        self.stopped = threading.Event()
        self._failures = 0

    def run(self) -> None:
        from long_term_task.notifications import conversation

        env = self._workspace.starter.env
        while not self.stopped.is_set():
            asked_for = 0.0
            try:
                with closing(conversation.connect(self._service, self.settings, env)) as place:
                    self._listen(place)
            except NotDelivered as refusal:
                self._note(refusal)
                asked_for = refusal.retry_after
            except Exception as fault:  # Only the type, since its text could hold the address.
                self._note(NotDelivered(f"reading failed with {type(fault).__name__}"))
            self._failures += 1
            self.stopped.wait(max(asked_for, backoff(1, self._failures, _LONGEST_PAUSE_SECONDS)))

    def _listen(self, place: Chat) -> None:
        from long_term_task.operations import replying

        if not self._keep_turn():
            return
        self._send_notices(place)
        with self._store.read() as tx:
            read = chat.state_of(tx, self._service).read
        for count, replies in enumerate(place.replies(read[-1] if read else None)):
            if not self._keep_turn():
                return
            replying.receive(self._workspace, place, replies)
            self._send_notices(place)
            if count:  # A connection that fails after each first answer is not yet a sound one.
                self._failures = 0

    def _keep_turn(self) -> bool:
        """The settings are read again, so that a user who has just been replaced doesn't count."""
        if self.stopped.is_set():
            return False
        with self._store.write() as tx:
            if config.read(tx).chat.get(self._service) != self.settings:
                return False
            if not locks.keep(tx, chat.lease_of(self._service), _LEASE_SECONDS):
                return False
            with chat.changing(tx, self._service) as state:
                state.error = None
        return True

    def _send_notices(self, place: Chat) -> None:
        from long_term_task.notifications import conversation

        with log.ignoring("confirm a reply yet", NotDelivered, level=logging.INFO):
            conversation.send_notices(self._store, place)

    def _note(self, refusal: NotDelivered) -> None:
        from long_term_task.notifications.two_way import SecondConsumer

        if self.stopped.is_set():  # Its successor's request has ended this one's.
            return
        if not self._failures:
            _logger.warning("Could not read replies from %s: %s", self._service, refusal)
        with log.ignoring("note a chat's fault", LedgerError), self._store.write() as tx:
            lease = chat.lease_of(self._service)
            locks.release(tx, lease)  # Another machine may do better.
            if locks.is_held(tx, lease):
                return
            with chat.changing(tx, self._service) as state:
                state.error = str(refusal)
                if isinstance(refusal, SecondConsumer):
                    state.conflict_at = tx.now
