"""Random histories that reach every kind of wait, and what each view says in them.

The test is the executor too: it takes the ledger's own steps, and starts no process.
"""

import os
import random
import re
import shlex
import sqlite3
from contextlib import closing, suppress
from datetime import UTC

import pytest

from long_term_task.deployments.service import control
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import RUN_BY_LTT, Run
from long_term_task.ledger.errors import LongTermTaskError
from long_term_task.ledger.execution import attempts, endings, places, runs, starting
from long_term_task.ledger.execution.questions import Ask
from long_term_task.ledger.execution.trees import Rules
from long_term_task.ledger.lifecycle import catch_up, tasks, waits
from long_term_task.ledger.plans import graph
from long_term_task.ledger.views import watchdog
from long_term_task.operations import inbox, inspecting, running
from long_term_task.templates import waits as wording
from tests.support import REPOSITORY

HOUR, DAY = 3600, 86_400
GOALS = [
    {},
    {"retries": 0},
    {"approval": True},
    {"run": "true", "retries": 0},
    {"run": "true", "on_failure": "continue", "retries": 0},
    {"agent": ["true"]},
    {"agent": ["true"], "retries": 0},
    {"agent": ["true"], "retry_delay": "10m"},
]
SETTINGS = [{}, {}, {"schedule": "hourly"}, {"schedule": "weekly", "per_slot": "step"},
            {"schedule": "daily", "max_lateness": "1h"}, {"budget": {"runs": 1}}]  # fmt: skip
ENDINGS = [
    attempts.Output("ok"),
    attempts.Output("ok"),
    endings.Failed("It broke."),
    endings.Failed("It broke."),
    endings.Deferred("2h"),
    endings.Deferred("30d"),
    endings.Deferred(ask=Ask("Which?", [])),
    endings.SetBack("usage_limit", "No more."),
    endings.SetBack("unavailable", "Busy."),
    endings.SetBack("verifier_failed", "No verdict."),
    endings.SourceDown("503", None),
]


class History:
    def __init__(self, seed, manager, make, clock):
        self.random, self.manager, self.clock = random.Random(seed), manager, clock
        self.store, pick = manager._workspace.store, self.random.choice
        goals = [{"id": f"g{n}", **pick(GOALS)} for n in range(self.random.randint(1, 3))]
        self.settings = {"name": f"t{seed}", "order": pick(["sequence", "free"]), **pick(SETTINGS)}
        if "budget" in self.settings:
            goals = [{"id": name, "agent": ["true"]} for name in ("x", "y")]
        self.apply = lambda **more: make(goals, **self.settings | more)
        self.task = self.apply()

    def step(self):
        moves = [self.work] * 6 + [self.report] * 3 + [self.wait] * 2
        moves += [self.pause, self.add_subtask, self.toggle_service, self.raise_budget]
        if "budget" in self.settings and self.task.status == "paused":
            moves = [self.raise_budget, self.pause]
        with suppress(LongTermTaskError):
            self.random.choice(moves)()

    def work(self):
        pick = self.random.choice
        with catch_up.writing(self.store, self.task.id) as (tx, task):
            if task.run_id is None:
                runs.request(tx, task, runs.RunRequest(task.id, step=pick([False, False, True])))
                if self.random.random() < 0.15:
                    return
                runs.begin(tx, task, os.getpid(), None, 400 * DAY, is_unattended=True)
            self.run_a_goal(tx, task, tx.get_one(Run, task.run_id))

    def run_a_goal(self, tx, task, run):
        pick, fate = self.random.choice, self.random.random()
        for goal in graph.ready(tx, task, RUN_BY_LTT, limit=1) if task.intent else ():
            if goal.kind == "agent" and fate < 0.05:
                places.join_queue(tx, task)
            else:
                starting.claim(tx, task, goal, run, Rules((task.id, task.cycle, goal.key)), {})
        if fate > 0.3:
            for attempt in attempts.open_attempts(tx, task):
                endings.record(tx, task, attempt, pick(ENDINGS), UTC)
            if outcome := runs.outcome_if_over(tx, task):
                runs.end(tx, task, outcome)
        elif fate > 0.12:
            runs.end(tx, task, pick(["cancelled", "interrupted", "lost", "shutdown"]))

    def report(self):
        for goal in self.task.next()[:1]:
            if self.random.random() < 0.4:
                self.task.fail(goal["id"], error="No.")
            elif goal["kind"] in ("caller", "approval"):
                (self.task.done if goal["kind"] == "caller" else self.task.approve)(goal["id"])

    def wait(self):
        self.clock.advance(self.random.choice([HOUR, 2 * DAY]))

    def pause(self):
        with catch_up.writing(self.store, self.task.id) as (tx, task):
            if not tasks.resume(tx, task):
                until = tx.now + DAY if task.current_step else None
                tasks.pause(tx, task, self.random.choice(["user", "import", "failing"]), until)

    def add_subtask(self):
        self.manager.create_subtask(self.task.id, {"title": "Help", **self.random.choice(GOALS)})

    def toggle_service(self):
        with self.store.write() as tx:
            is_up = locks.is_held(tx, locks.SERVICE)
            locks.release(tx, locks.SERVICE) if is_up else locks.take(tx, locks.SERVICE, 400 * DAY)

    def raise_budget(self):
        if "budget" in self.settings:
            self.apply(budget={"runs": 100})


def shown_by_each_view(ws, task):
    """Checks that they agree, and returns the task's waits and all that was printed."""
    with ws.reading(task.id) as (tx, row):
        found, now = waits.of_task(tx, row), tx.now
        first, said = found[0], wording.say(found[0], now, task.id)[0]
        short, in_chinese = wording.in_short(first, now), wording.lines(found, now, task.id, "zh")
        watched = watchdog.build(tx, [], wording.say)
    status, check, view = task.describe(), inspecting.check(ws, task.id), inbox.inbox(ws)
    assert status["waits"] == check["waits"] and status["waits"][0]["reason"] == first.reason
    assert [each.why for each in inspecting.folded(ws)] == [short]
    texts = [inspecting.overview(ws, task.id).next_step, task.context()]
    report, watching = inspecting.report(ws, task.id), running.watchdog_text(ws, watched)
    if first.reason not in ("complete", "running", "partly_failed"):  # Its table shows these.
        assert said in report
    if first.rule.section == "needs_you" and not first.rule.is_fault:
        assert "## Needs you" in watching
    elif first.reason not in ("running", "caller") and not task.is_completed:
        assert said in watching
    assert all(said in each for each in texts) and in_chinese
    texts += [report, watching]

    needs = {each["reason"] for each in view["needs_you"]} - {"overrun"}
    assert needs == {each.reason for each in found if each.rule.section == "needs_you"}
    assert check["needs_attention"] == any(waits.REASONS[each].is_fault for each in needs)
    if first.rule.section and first.reason != "caller":
        assert first.reason in [each["reason"] for each in view[first.rule.section]]
    assert {each["reason"] for each in view["running"]} <= {each.reason for each in found}
    commands = re.findall(
        r"`(ltt [^`]+)`", " ".join([*texts, *in_chinese, *check["recommendations"]])
    )
    commands += [each[key] for each in view["needs_you"] for key in ("command", "other_command")]
    return found, {each for each in commands if each and each != "ltt up"}


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_all_views_agree_and_every_suggested_command_is_accepted(
    manager, make, clock, cli, work_dir, monkeypatch
):
    def request_only(workspace, request, *_):
        with catch_up.writing(workspace.store, request.task_id) as (tx, task):
            runs.request(tx, task, request)
        return "waiting"

    monkeypatch.setattr(running, "_run_flow", request_only)
    monkeypatch.setattr(control, "start", lambda *_: None)
    states, tried = set(), set()
    with closing(sqlite3.connect(work_dir / "ledger.db")) as ledger:
        for seed in range(70):
            history = History(seed, manager, make, clock)
            for _ in range(8):
                with manager._workspace.reading(history.task.id) as (tx, task):
                    state = (task.status, *sorted({w.reason for w in waits.of_task(tx, task)}))
                    state += (bool(task.run_id), bool(task.has_subtasks))
                if state not in states:
                    states.add(state)
                    found, commands = shown_by_each_view(manager._workspace, history.task)
                    tried |= {each.reason for each in found}
                    for command in sorted(commands):
                        with closing(sqlite3.connect(":memory:")) as saved:
                            ledger.backup(saved)
                            result = cli(*shlex.split(re.sub(r"[][]", "", command))[1:], code=None)
                            saved.backup(ledger)
                        assert not result.err.startswith("Error"), (seed, state, command)
                history.step()
            with manager._workspace.store.write() as tx:
                tx.delete(tasks.find(tx, history.task.id))
    # Two need a repository, and so are in tests/checkpoints. `cap` is in test_caps.py.
    assert tried == waits.REASONS.keys() - {"turn", "branch_ready", "cap"}


def test_each_reason_has_its_words_and_its_row_in_the_manual():
    manual = (REPOSITORY / "docs" / "reference" / "waits.md").read_text()
    assert (
        list(wording.WORDS) == list(waits.REASONS) == re.findall(r"(?m)^\| `(\w+)` \|", manual)[1:]
    )


def reasons(manager, task):
    """As `check` and the inbox give them."""
    checked = inspecting.check(manager._workspace, task.id)
    needs = [each["reason"] for each in manager.inbox()["needs_you"]]
    return checked["waits"][0]["reason"], checked["needs_attention"], needs


def test_a_goal_with_an_open_subtask_is_not_offered_for_a_report(manager, make):
    task = make([{"id": "a"}])
    manager.create_subtask(task.id, "Help")
    assert f"ltt done {task.id}" not in task.context()
    assert "waits for its subtasks" in task.context()


def test_a_scheduled_task_is_quiet_until_its_slot_and_stalled_if_its_caller_is(
    manager, make, clock
):
    task = make([{"id": "a"}, {"id": "b"}], schedule="0 0 1 1 *")
    task.done("a")
    clock.advance(2 * DAY)
    assert reasons(manager, task) == ("stalled", True, ["stalled"])
    manager.delete_task(task.id)
    stepped = make([{"id": "a"}, {"id": "b"}], name="b", schedule="0 0 1 1 *", per_slot="step")
    stepped.done("a")
    clock.advance(2 * DAY)
    assert reasons(manager, stepped) == ("caller", False, [])


def test_an_old_approval_is_no_fault(manager, make, clock):
    task = make([{"id": "a"}, {"id": "ok", "approval": True}])
    task.done("a")
    clock.advance(3 * DAY)
    assert reasons(manager, task) == ("approval", False, ["approval"])


def test_a_task_that_was_never_started_or_was_cancelled_needs_its_owner(manager, make, store):
    task = make([{"id": "a", "run": "true"}, {"id": "b", "run": "true"}])
    assert reasons(manager, task) == ("not_started", False, ["not_started"])
    with catch_up.writing(store, task.id) as (tx, row):
        runs.request(tx, row, runs.RunRequest(task.id))
        run = runs.begin(tx, row, os.getpid(), None, 60)
        starting.claim(tx, row, graph.find(tx, row, "a"), run, Rules((row.id, 1, 0)), {})
        runs.end(tx, row, "cancelled")
    assert reasons(manager, task) == ("stopped", False, ["stopped"])
    assert manager.inbox()["needs_you"][0]["command"] == f"ltt start {task.id}"
