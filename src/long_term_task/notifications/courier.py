"""Emptying the outbox: a thread for each receiver, so that a dead one holds up nothing."""

from __future__ import annotations

import atexit
import contextvars
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from long_term_task.ledger import events, outbox
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Delivery, Event
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import LedgerError
from long_term_task.ledger.specs import targets
from long_term_task.notifications import senders
from long_term_task.notifications.senders import NotDelivered

_BRIEF_SECONDS = 2
_LONGEST_NAP_SECONDS = 30

SendThroughBlock = Callable[[str, str, str], None]


class Courier:
    """Without `send_through_block`, deliveries to Prefect blocks are left for one that has it."""

    def __init__(
        self,
        store: Store,
        env: Mapping[str, str],
        send_through_block: SendThroughBlock | None = None,
    ) -> None:
        self._store, self._env, self._send_through_block = store, env, send_through_block
        self._lock = threading.Lock()
        self._receivers = set[str]()
        self._napping = set[str]()

    def stand_in(self) -> None:
        """With no service up, deliver while this process lives, and briefly as it exits."""
        with suppress(LedgerError, RuntimeError):  # The process may be past starting threads.
            with self._store.read() as tx:
                if locks.is_held(tx, locks.SERVICE):
                    return
            # Senders need it, and it refuses to be imported once the process has begun to exit.
            import concurrent.futures.thread  # noqa: F401

            if self.dispatch():
                atexit.unregister(self.finish)
                atexit.register(self.finish)

    def dispatch(self) -> bool:
        """Start on what is due, in the background. Returns whether anything is under way."""
        with self._lock:
            with self._store.read() as tx:
                due = [each for each in outbox.heads(tx) if each.next_at <= tx.now]
            for delivery in due:
                can_send = self._send_through_block or "block" not in delivery.target
                if can_send and delivery.receiver not in self._receivers:
                    self._receivers.add(delivery.receiver)
                    work = (self._drain, delivery.receiver)
                    threading.Thread(
                        target=contextvars.copy_context().run, args=work, daemon=True
                    ).start()
            return bool(self._receivers)

    def finish(self, seconds: float = _BRIEF_SECONDS) -> None:
        """Wait for the tries in flight, but not for a backoff."""
        deadline = time.monotonic() + seconds
        while self._receivers - self._napping and time.monotonic() < deadline:
            time.sleep(0.01)

    def _drain(self, receiver: str) -> None:
        try:
            while self._deliver_next(receiver):
                pass
        except Exception:  # The delivery is still in the outbox, for the next dispatch.
            self._receivers.discard(receiver)

    def _deliver_next(self, receiver: str) -> bool:
        # Under the lock, an event can't arrive between finding none and giving up the receiver.
        with self._lock, self._store.write() as tx:
            delivery = next(iter(outbox.heads(tx, receiver)), None)
            wait = delivery.next_at - tx.now if delivery else 0
            if delivery is None or wait > _LONGEST_NAP_SECONDS:
                self._receivers.discard(receiver)
                return False
            if wait <= 0:
                outbox.take(tx, delivery)
        if wait > 0:
            self._napping.add(receiver)
            time.sleep(min(wait, 1))
            self._napping.discard(receiver)
            return True
        error, is_final = None, False
        try:
            with senders.unlogged():
                self._send(delivery)
        except NotDelivered as refusal:
            error, is_final = str(refusal), refusal.is_final
        except Exception as fault:  # Its text could hold the address.
            error = f"sending failed with {type(fault).__name__}"
        with self._store.write() as tx:
            outbox.settle(tx, delivery, error, is_final=is_final)
        return True

    def _send(self, delivery: Delivery) -> None:
        target, kind = delivery.target, targets.kind_of(delivery.target)
        with self._store.read() as tx:
            event = tx.get_one(Event, delivery.event_id)
            if kind not in ("webhook", "openclaw"):
                from long_term_task.templates import message

                subject, body = message.build(self._store, tx, event)
        if kind == "webhook":
            secret = (
                senders.variable(self._env, target["secret_env"])
                if "secret_env" in target
                else None
            )
            senders.webhook(
                target[kind], events.as_json(event), f"ltt-{self._store.id}-{event.id}", secret
            )
        elif kind == "openclaw":
            senders.openclaw(target[kind], senders.variable(self._env, target["token_env"]), event)
        elif kind == "block" and self._send_through_block:
            self._send_through_block(target[kind], subject, body)
        else:
            url = target.get("apprise") or senders.variable(self._env, target["apprise_env"])
            senders.chat(url, subject, body)
