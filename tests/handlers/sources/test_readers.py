"""The processes that read sources."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from long_term_task.handlers.sources import readers
from long_term_task.handlers.sources.request import FetchError, Request
from long_term_task.starter import StopToken
from tests.support import wait_for


@pytest.fixture
def read(site):
    def read(stop=None, timeout="1m", **options):
        asked = Request(site.url, **options)
        return readers.read(asked, os.environ, timeout, stop or StopToken())["value"]

    readers.retire_all()
    site.give([1])
    yield read
    readers.retire_all()


def test_one_reader_serves_many_and_its_crash_fails_one_fetch(site, read):
    read()
    [reader] = readers._idle
    assert read() == [1] and list(readers._idle) == [reader]
    site.before_answer = reader.process.kill
    with pytest.raises(FetchError, match="crashed"):
        read()
    assert read() == [1]


def test_a_reader_that_never_ends_is_stopped_or_timed_out(site, read):
    site.give("a" * 60 + "!", "text/plain")
    endless = ["/(a+)+$/"]
    stop = StopToken()
    site.before_answer = lambda: stop.request("cancelled")
    with pytest.raises(FetchError, match="stopped"):
        read(stop, ignore=endless)
    with pytest.raises(FetchError, match="timed out after 1s"):
        read(timeout="1s", ignore=endless)
    assert not readers._idle and not readers._busy_hosts


def test_a_host_gets_only_a_few_requests_at_once(site, read, monkeypatch):
    monkeypatch.setattr(readers, "AT_ONCE_FOR_A_HOST", 2)
    released = threading.Event()
    site.before_answer = released.wait
    with ThreadPoolExecutor() as pool:
        held = [pool.submit(read) for _ in range(2)]
        try:
            wait_for(lambda: len(site.requests) == 2)
            with pytest.raises(FetchError, match="timed out"):
                read(timeout="1s")
            assert len(site.requests) == 2
        finally:
            released.set()
    assert [each.result() for each in held] == [[1], [1]]
