import os

import pytest

from long_term_task.notifications.courier import Courier
from tests.notifications.receiver import SECRET, Receiver


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def other():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    monkeypatch.setenv("HOOK_TOKEN", "gateway-token")


@pytest.fixture
def deliver(store, clock, monkeypatch):
    """Nothing is sent until deliver(), which tries what is due, as a new process would."""
    monkeypatch.setattr("long_term_task.notifications.courier._LONGEST_WAIT_SECONDS", 0)
    monkeypatch.setattr(Courier, "deliver_if_no_service", lambda _: None)

    def deliver(send_through_block=None):
        courier = Courier(store, os.environ, send_through_block)
        courier.dispatch()
        courier.finish(120)

    return deliver
