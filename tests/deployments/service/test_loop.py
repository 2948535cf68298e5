"""The service's loop, and what tells it to work. No chore here would get a turn by waiting."""

import math
import os
import threading
import time
from collections import Counter

import pytest

from long_term_task.deployments.service.loop import Loop
from long_term_task.deployments.service.news import LedgerNews
from long_term_task.ledger import deadlines
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.task_store import TaskStore
from long_term_task.starter import StopToken
from tests.support import noting, wait_for

HOUR = 3600


class Running:
    def __init__(self):
        self.stop, self.turns = StopToken(), Counter()
        self.loop = Loop(self.stop)
        self.thread = threading.Thread(target=self.loop.run, args=[lambda: None], daemon=True)

    def add(self, name, work=lambda: None):
        def counted():
            self.turns[name] += 1
            return work()

        return self.loop.add(counted, HOUR)

    def reach(self, **turns):
        wait_for(lambda: all(self.turns[name] >= count for name, count in turns.items()))


@pytest.fixture
def running():
    yield (running := Running())
    running.stop.request("shutdown")
    running.loop.nudge()
    running.thread.join()


def test_a_chore_that_hangs_holds_up_no_other_and_keeps_a_nudge_for_later(running):
    answer = threading.Event()
    hanging = running.add("hanging", lambda: answer.wait() and None)
    running.add("lease", lambda: 0.01)
    running.add("resting")
    running.thread.start()
    running.reach(hanging=1)
    running.loop.nudge(hanging)
    running.reach(lease=running.turns["lease"] + 5)
    assert running.turns["hanging"] == running.turns["resting"] == 1
    answer.set()
    running.reach(hanging=2)


def test_a_chore_that_fails_is_tried_again_and_logged_once(running, caplog):
    running.add("failing", lambda: None if running.turns["failing"] > 2 else 1 / 0)
    running.thread.start()
    running.reach(failing=3)
    assert caplog.text.count("A chore failed") == 1


@pytest.mark.parametrize("step", [8 * HOUR, -HOUR])
def test_every_chore_gets_a_turn_after_a_sleep_or_a_clock_step(running, monkeypatch, step):
    running.add("resting")
    running.thread.start()
    running.reach(resting=1)
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + step)
    running.reach(resting=2)


def test_a_commit_through_another_connection_is_news_once(store, make):
    told = []
    news = LedgerNews(store, lambda: told.append(True))
    assert news.look() == math.inf
    other = TaskStore.open(store.work_dir, "/", os.environ)
    with other.write() as tx:
        tx.set_setting("anything", "new")
    other.close()
    news.look()
    assert len(told) == 2
    news.look()
    assert len(told) == 2 or store.url  # There, a commit to any database is news.


def test_a_deadline_is_news_when_it_comes(store, make, clock):
    task, told = make(noting("a")), []
    with catch_up.writing(store, task.id) as (tx, row):
        tasks.pause(tx, row, until=tx.now + 0.05)
    news = LedgerNews(store, lambda: told.append(True))
    assert news.look() < 1
    clock.advance(1)
    wait_for(lambda: news.look() == math.inf)
    assert len(told) >= 2


def test_the_next_deadline_is_the_first_of_a_slot_a_claim_and_a_pause(store, make, clock):
    def seconds_left():
        with store.read() as tx:
            return deadlines.next_at(tx) - tx.now

    assert seconds_left() == math.inf
    make(noting("a"), name="hourly", schedule="0 * * * *")
    assert seconds_left() == HOUR
    make(["Mine"], name="claimed").next(claim=True, lease="10m")
    assert seconds_left() == 600
    with catch_up.writing(store, make(noting("a"), name="paused").id) as (tx, row):
        tasks.pause(tx, row, until=tx.now + 60)
    assert seconds_left() == 60
    clock.advance(60)
    assert seconds_left() == 540
