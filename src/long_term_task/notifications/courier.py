"""Deliver the outbox, with a thread for each receiver so that a dead one blocks no other."""

from __future__ import annotations

import atexit
import contextvars
import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial

from long_term_task import log
from long_term_task.ledger import events, outbox
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Delivery, Event
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import LedgerError
from long_term_task.ledger.specs import targets
from long_term_task.notifications import chats, senders
from long_term_task.notifications.answers import NotDelivered

_EXIT_WAIT_SECONDS = 2
_LONGEST_WAIT_SECONDS = 30

_logger = logging.getLogger(__name__)

SendThroughBlock = Callable[[str, chats.Drafts], None]


class Courier:
    """Without `send_through_block`, deliveries to Prefect blocks stay in the outbox."""

    def __init__(
        self,
        store: Store,
        env: Mapping[str, str],
        send_through_block: SendThroughBlock | None = None,
    ) -> None:
        self._store, self._env, self._send_through_block = store, env, send_through_block
        self._lock = threading.Lock()
        self._receivers = set[str]()
        self._backing_off = set[str]()

    def deliver_if_no_service(self) -> None:
        """Unless the service is up, deliver in the background, and wait briefly for it at exit."""
        # RuntimeError: a process that is exiting can't start a thread.
        with log.ignoring("start deliveries", LedgerError, RuntimeError):
            with self._store.read() as tx:
                if locks.is_held(tx, locks.SERVICE):
                    return
            # Senders need it, and it refuses to be imported once the process has begun to exit.
            import concurrent.futures.thread  # noqa: F401

            if self.dispatch():
                atexit.unregister(self.finish)
                atexit.register(self.finish)

    def dispatch(self) -> bool:
        """Start a thread for each receiver with a delivery due. Returns whether any is running."""
        with self._lock:
            with self._store.read() as tx:
                due = [each for each in outbox.next_deliveries(tx) if each.next_at <= tx.now]
            for delivery in due:
                can_send = self._send_through_block or "block" not in delivery.target
                if can_send and delivery.receiver not in self._receivers:
                    self._receivers.add(delivery.receiver)
                    work = (self._drain, delivery.receiver)
                    threading.Thread(
                        target=contextvars.copy_context().run, args=work, daemon=True
                    ).start()
            return bool(self._receivers)

    def finish(self, seconds: float = _EXIT_WAIT_SECONDS) -> None:
        """Wait for the tries in flight, but not for a backoff."""
        deadline = time.monotonic() + seconds
        while self._receivers - self._backing_off and time.monotonic() < deadline:
            time.sleep(0.01)

    def _drain(self, receiver: str) -> None:
        try:
            while self._deliver_next(receiver):
                pass
        except Exception as fault:  # The delivery is still in the outbox, for the next dispatch.
            # Only the type: a database error repeats its parameters, which include the address.
            _logger.info("Deliveries to %s stopped on %s.", receiver, type(fault).__name__)
            self._receivers.discard(receiver)

    def _deliver_next(self, receiver: str) -> bool:
        # Under the lock, an event can't arrive between finding none and ending this thread.
        with self._lock, self._store.write() as tx:
            delivery = next(iter(outbox.next_deliveries(tx, receiver)), None)
            wait = delivery.next_at - tx.now if delivery else 0
            if delivery is None or wait > _LONGEST_WAIT_SECONDS:
                self._receivers.discard(receiver)
                return False
            if wait <= 0:
                outbox.take(tx, delivery)
        if wait > 0:
            self._backing_off.add(receiver)
            time.sleep(min(wait, 1))
            self._backing_off.discard(receiver)
            return True
        refusal = None
        try:
            with senders.without_library_logs():
                self._send(delivery)
        except NotDelivered as refused:
            refusal = refused
        except Exception as fault:  # Its text could hold the address.
            refusal = NotDelivered(f"sending failed with {type(fault).__name__}")
        error = str(refusal) if refusal else None
        with self._store.write() as tx:
            if refusal is None:
                outbox.settle(tx, delivery, None)
            elif refusal.is_gone:
                outbox.disable(tx, delivery)
            else:
                outbox.settle(
                    tx, delivery, error, is_final=refusal.is_final, retry_after=refusal.retry_after
                )
            tx.log(
                "delivery_failed" if error else "delivery_sent",
                task=delivery.task_id,
                event=delivery.event_id,
                receiver=receiver,
                attempt=delivery.tries,
                error=error,
            )
        return True

    def _send(self, delivery: Delivery) -> None:
        target, kind = delivery.target, targets.kind_of(delivery.target)
        with self._store.read() as tx:
            event = tx.get_one(Event, delivery.event_id)
        variable = partial(senders.variable, self._env)
        if kind == "webhook":
            secret = variable(target["secret_env"]) if "secret_env" in target else None
            message_id = f"ltt-{self._store.id}-{event.id}"
            senders.webhook(target[kind], events.as_json(event), message_id, secret)
        elif kind == "openclaw":
            senders.openclaw(target[kind], variable(target["token_env"]), event)
        elif kind == "chat":
            from long_term_task.notifications import conversation

            conversation.send_event(self._store, self._env, target[kind], event)
        elif kind == "block" and self._send_through_block:
            self._send_through_block(target[kind], self._drafts(event))
        else:
            url = target.get("apprise") or variable(target["apprise_env"])
            chats.send(url, self._drafts(event))

    def _drafts(self, event: Event) -> chats.Drafts:
        from long_term_task.templates import message

        with self._store.read() as tx:
            return message.drafts(self._store, tx, event)
