"""Which executors count as lost: by time awake on this machine, and by the lease on others."""

import os
import subprocess

import pytest

from long_term_task.ledger import processes
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import catch_up
from tests.support import events_named, noting

LEASE, NIGHT = 45, 8 * 3600


@pytest.fixture
def task(clock, make):
    return make(noting("a"))


@pytest.fixture
def begin(store, task):
    def begin(starter=None, **columns):
        with catch_up.writing(store, task.id) as (tx, row):
            run = runs.begin(tx, row, starter or os.getpid(), None, LEASE)
            for name, value in columns.items():
                setattr(run, name, value)
        return run

    return begin


def status(task):
    return task.describe()["status"]


def renew(store, run):
    with store.write() as tx:
        runs.renew(tx, run, LEASE)


def test_no_number_of_sleeps_loses_a_live_executor(task, begin, clock):
    begin()
    for seconds in (NIGHT, 60, 60, NIGHT):
        clock.sleep(seconds)
        clock.advance(LEASE / 4)
        assert status(task) == "running"
    assert events_named(task, "executor_orphaned") == []


def test_an_executor_has_time_to_renew_after_each_pause(task, begin, store, clock):
    run = begin()
    for _ in range(3):
        clock.advance(NIGHT)
        assert status(task) == "running"
        clock.sleep(NIGHT)
        clock.advance(runs.GRACE_SECONDS)
        assert status(task) == "running"
        renew(store, run)


def test_a_hung_executor_is_lost_however_often_one_looks(task, begin, clock):
    begin()
    clock.advance(LEASE)
    for _ in range(runs.GRACE_SECONDS + 1):
        clock.advance(1)
        assert status(task) == "running"
    clock.advance(1)
    assert status(task) == "orphaned"
    assert len(events_named(task, "executor_orphaned")) == 1


def test_a_death_gets_no_grace(task, begin):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as starter:
        begin(starter.pid)
        assert status(task) == "running"
    assert status(task) == "orphaned"


def test_an_executor_on_another_host_goes_by_the_lease(task, begin, clock):
    elsewhere = processes.identify(os.getpid()) | {"boot": "another", "machine": "another"}
    begin(executor=elsewhere, renew_by=0)
    clock.sleep(LEASE)
    assert status(task) == "running"
    clock.sleep(1)
    assert status(task) == "orphaned"
