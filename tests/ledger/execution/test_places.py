"""The queue for a place holds only tasks that still need one."""

import os

import pytest

from long_term_task.ledger.execution import places, runs
from long_term_task.ledger.lifecycle import intent
from tests.support import row_of


@pytest.fixture
def queued(make):
    task = make([{"id": "a", "agent": "claude"}, "Mine"])
    with task._workspace.writing(task.id) as (tx, row):
        intent.request(tx, row, step=False)
        places.join_queue(tx, row)
    assert row_of(task).is_queued
    return task


def test_a_task_leaves_the_queue_when_someone_else_does_its_goal(queued):
    queued.done("a")
    assert row_of(queued).queued_at is None


def test_a_task_leaves_the_queue_when_its_work_is_cancelled(queued):
    with queued._workspace.writing(queued.id) as (tx, row):
        intent.withdraw(tx, row, "cancelled")
    assert row_of(queued).queued_at is None


def test_a_run_that_a_person_started_needs_no_place(queued):
    with queued._workspace.writing(queued.id) as (tx, row):
        runs.begin(tx, row, os.getpid(), None, 45)
    assert row_of(queued).queued_at is None
