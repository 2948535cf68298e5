"""Leases on the ledger as a whole: that a service is up, and who is doing a shared job."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from long_term_task.ledger import machine, processes
from long_term_task.ledger.db.transaction import Transaction

if TYPE_CHECKING:
    from long_term_task.ledger.db.store import Store

SERVICE = "service"


def is_held(tx: Transaction, name: str) -> bool:
    lease = json.loads(tx.setting(f"lease.{name}") or "null")
    return bool(lease) and lease["until"] > tx.now and not processes.is_dead(lease["process"])


def held_since(tx: Transaction, name: str) -> float | None:
    """When it was taken, or this machine last woke from a sleep. None if it isn't held."""
    lease = json.loads(tx.setting(f"lease.{name}") or "{}") or {}
    if is_held(tx, name):
        return min(float(lease.get("since", 0)), tx.now)
    if lease and processes.is_here(holder := lease["process"]) and not processes.is_dead(holder):
        return tx.now if lease.get("renew_by", 0) > machine.awake_seconds() else None
    return None


def take(tx: Transaction, name: str, seconds: float) -> None:
    lease = {
        "process": processes.identify(os.getpid()),
        "since": held_since(tx, name) or tx.now,
        "until": tx.now + seconds,
        "renew_by": machine.awake_seconds() + seconds,
    }
    tx.set_setting(f"lease.{name}", json.dumps(lease))


def keep(tx: Transaction, name: str, seconds: float) -> bool:
    """Take or renew the lease, unless another process holds it."""
    if ours := _is_ours(tx, name) or not is_held(tx, name):
        take(tx, name, seconds)
    return ours


def release(tx: Transaction, name: str) -> None:
    if _is_ours(tx, name):
        tx.set_setting(f"lease.{name}", "null")


def _is_ours(tx: Transaction, name: str) -> bool:
    lease = json.loads(tx.setting(f"lease.{name}") or "null")
    return bool(lease) and processes.is_same(processes.identify(os.getpid()), lease["process"])


def rewind(tx: Transaction, step: float) -> None:
    """After a clock step, shorten other hosts' leases. A local holder's death is seen directly."""
    for name, value in tx.settings().items():
        lease = name.startswith("lease.") and json.loads(value)
        if lease and not processes.is_here(lease["process"]):
            tx.set_setting(name, json.dumps(lease | {"until": lease["until"] - step}))


@contextmanager
def try_hold(store: Store, name: str, seconds: float = 120) -> Iterator[bool]:
    """Try to hold the lease for the block, without waiting. Yields whether it was taken."""
    with store.write() as tx:
        if ours := not is_held(tx, name):
            take(tx, name, seconds)
    try:
        yield ours
    finally:
        if ours:
            with store.write() as tx:
                release(tx, name)
