"""Random histories of a ledger and its queue, with the guarantees checked after every step.

Each rule says beforehand whether it will be refused, so a wrongful refusal fails too.
"""

import itertools
import os
from collections import Counter
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import delete, select

from long_term_task.ledger.db import models
from long_term_task.ledger.errors import InvalidInputError, LeaseLostError, RefusedError
from long_term_task.ledger.execution import attempts, runs
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.plans import graph
from long_term_task.ledger.resume import sessions
from tests.ledger import predictions

LEASE = 600
picks = st.integers(0, 11)
session_ids = st.sampled_from(["s1", "s2"])
CALLERS = [{"id": "a"}, {"id": "b", "goals": [{"id": "b1"}, {"id": "b2"}]}, {"id": "c"}]
MIXED = [{"id": "a", "run": "true"}, {"id": "b"}, {"id": "c", "approval": True, "needs": ["a"]}]


def pick(options, number):
    return options[number % len(options)]


@contextmanager
def refused_only_if(is_expected, refusal=RefusedError):
    try:
        yield
    except refusal as error:
        if not is_expected:
            raise AssertionError(f"wrongly refused: {error}") from error
    else:
        assert not is_expected, "wrongly accepted"


class Machine(RuleBasedStateMachine):
    def __init__(self, manager, make, clock):
        super().__init__()
        self.manager, self.make, self.clock = manager, make, clock
        self.store, self.queue = manager._workspace.store, manager.queue
        self.numbers = itertools.count()
        self.claims, self.runs = [], []
        self.deadlines = {}  # By an attempt's token.
        self.called_off = set()  # The tokens whose goals an edit has taken away.
        self.results = {}  # Acknowledged, by task, cycle and goal.
        self.items, self.taken = set(), set()
        with self.store.write() as tx:
            for table in (models.QueueItem, models.AgentSession, models.Task):
                tx.execute(delete(table))

    @initialize(
        goals=st.sampled_from([CALLERS, MIXED]),
        order=st.sampled_from(["free", "sequence"]),
        schedule=st.sampled_from(["hourly", "manual"]),
        unfinished=st.sampled_from(["resume", "restart"]),
    )
    def create(self, goals, **options):
        self.tasks = [self.make(goals, **options)]

    def goal(self, number):
        """One of all tasks' goals, with its task's status."""
        described = [(task, task.describe()) for task in self.tasks]
        return pick([(t, shown, goal) for t, shown in described for goal in shown["goals"]], number)

    def unfinished_subtasks(self, shown):
        ids = {each["id"] for each in shown["subtasks"]}
        below = [task for task in self.tasks if task.id in ids]
        return {task.id for task in below if not predictions.is_complete(task.describe())}

    def is_late(self, token):
        return self.clock.now > self.deadlines[token]

    def acknowledge(self, task, cycle, goal_id, result):
        assert (task.id, cycle, goal_id) not in self.results, "a finished goal was done again"
        self.results[task.id, cycle, goal_id] = result

    @rule(seconds=st.sampled_from([1, LEASE - 1, LEASE + 1, 3601, 86_400]))
    def time_passes(self, seconds):
        held = [attempt.token for _, attempt in self.runs if not self.is_late(attempt.token)]
        self.clock.advance(seconds)
        catch_up.catch_up_all(self.store)
        if any(map(self.is_late, held)):  # The executor lives here, so it has a last chance.
            self.clock.advance(runs.GRACE_SECONDS + 1)
            catch_up.catch_up_all(self.store)

    @rule(number=picks, then=st.sampled_from(["renew", "done", None, None]))
    def claim(self, number, then):
        task = pick(self.tasks, number)
        shown = task.describe()
        unfinished = self.unfinished_subtasks(shown)
        ready = [
            goal["id"]
            for goal in shown["goals"]
            if (goal["kind"], goal["status"]) == ("caller", "todo")
            and not predictions.must_wait(shown, goal, unfinished)
        ]
        given = task.next(claim=True, lease=f"{LEASE}s")
        assert [goal["id"] for goal in given] == ([] if shown["status"] == "paused" else ready[:1])
        for goal in given:
            assert task.status == "running"
            assert (task.id, shown["cycle"], goal["id"]) not in self.results
            self.claims.append((task, shown["cycle"], goal["id"], goal["claim"]))
            self.deadlines[goal["claim"]] = self.clock.now + LEASE
            if then:  # A short history would seldom come back to a claim that still holds.
                self.use_claim(number=len(self.claims) - 1, action=then)

    @precondition(lambda self: self.claims)
    @rule(number=picks, action=st.sampled_from(["done", "fail", "renew"]))
    def use_claim(self, number, action):
        task, cycle, goal_id, token = claim = pick(self.claims, number)
        result = next(self.numbers)
        self.claims.remove(claim)
        with refused_only_if(self.is_late(token) or token in self.called_off, LeaseLostError):
            if action == "done":
                task.done(claim=token, result=result)
                self.acknowledge(task, cycle, goal_id, result)
            elif action == "fail":
                task.fail(claim=token, error="It broke.")
            else:
                task.next(renew=token, lease=f"{LEASE}s")
                self.claims.append(claim)
                self.deadlines[token] = self.clock.now + LEASE

    @rule(number=picks, action=st.sampled_from(["done", "done", "fail", "approve"]))
    def report(self, number, action):
        task, shown, goal = self.goal(number)
        unfinished = self.unfinished_subtasks(shown)
        with refused_only_if(predictions.refuses_report(shown, goal, action, unfinished)):
            if action == "fail":
                task.fail(goal["id"], error="It broke.")
            elif action == "approve":
                task.approve(goal["id"])
            else:
                task.done(goal["id"], result := next(self.numbers))
                if goal["status"] != "done":
                    self.acknowledge(task, shown["cycle"], goal["id"], result)

    @rule()
    def executor_starts(self):
        """What the flow does in the ledger, up to the start of a handler."""
        is_held = any(not self.is_late(attempt.token) for _, attempt in self.runs)
        with (
            refused_only_if(is_held or self.tasks[0].status == "paused"),
            catch_up.writing(self.store, self.tasks[0].id) as (tx, task),
        ):
            runs.request(tx, task, runs.RunRequest(task.id))
            for goal in graph.ready(tx, task, models.RUN_BY_LTT, limit=1):
                run = runs.begin(tx, task, os.getpid(), None, LEASE)
                attempt = attempts.begin(tx, task, goal, run_id=run.id)
                self.runs.append((run, attempt))
                self.deadlines[attempt.token] = self.clock.now + LEASE

    @precondition(lambda self: self.runs)
    @rule(number=picks, succeeds=st.booleans())
    def executor_ends(self, number, succeeds):
        run, attempt = self.runs.pop(number % len(self.runs))
        with refused_only_if(self.is_late(attempt.token), LeaseLostError), self.store.write() as tx:
            task = runs.require_lease(tx, run)
            with refused_only_if(attempt.token in self.called_off, LeaseLostError):
                held = attempts.require_open(tx, attempt.token)
                if succeeds:
                    attempts.complete(tx, task, held, attempts.Output(result := next(self.numbers)))
                    self.acknowledge(task, attempt.cycle, attempt.goal_id, result)
                else:
                    attempts.fail(tx, task, held, "It broke.")
            runs.end(tx, task, runs.outcome_if_over(tx, task) or "shutdown")

    @rule(
        number=picks,
        other=picks,
        change=st.sampled_from(["add", "child", "needs", "move", "drop", "reopen"]),
    )
    def edit_plan(self, number, other, change):
        task, shown, goal = self.goal(number)
        other = pick(shown["goals"], other)
        goal_id, other_id = goal["id"], other["id"]
        with self.store.read() as tx:
            ids = select(models.Goal.id).filter_by(task_id=task.id, origin="cycle")
            leaving = set(tx.scalars(ids))
        is_refused = predictions.refuses_edit(shown, goal, change, other, leaving)
        with refused_only_if(is_refused, (RefusedError, InvalidInputError)):
            if change in ("add", "child"):
                parent = goal_id if change == "child" else None
                task.goal_add(f"goal {next(self.numbers)}", parent=parent)
            elif change == "needs":
                task.goal_edit(goal_id, needs=[other_id])
            elif change == "move":
                task.goal_edit(goal_id, parent=other_id)
            else:
                (task.goal_drop if change == "drop" else task.goal_reopen)(goal_id)
        if is_refused:
            assert task.describe() == shown, "a refused edit changed something"
            return
        self.note_called_off(task)
        if change == "reopen":
            for each in task.events()[-3:]:
                for reopened in each["data"].get("reopened", ()):
                    self.results.pop((task.id, shown["cycle"], reopened), None)

    def note_called_off(self, task):
        """An edit ends an attempt only by dropping its goal or making a group of it."""
        goals = task.describe()["goals"]
        gone = {
            (task.id, g["id"]) for g in goals if g["status"] == "dropped" or g["kind"] == "group"
        }
        held = [(each.id, goal_id, token) for each, _, goal_id, token in self.claims]
        held += [(each.task_id, each.goal_id, each.token) for _, each in self.runs]
        self.called_off |= {token for task_id, goal_id, token in held if (task_id, goal_id) in gone}

    @precondition(lambda self: len(self.tasks) < 3)
    @rule(number=picks)
    def split(self, number):
        parent = pick(self.tasks, number)
        with refused_only_if(predictions.is_complete(parent.describe())):
            self.tasks.append(self.manager.create_subtask(parent.id, f"part {next(self.numbers)}"))

    @rule(number=picks, stays_paused=st.booleans())
    def pause(self, number, stays_paused):
        task = pick(self.tasks, number)
        assert self.manager.pause_task(task.id)
        assert task.next(claim=True) == []
        if not stays_paused:
            assert self.manager.resume_task(task.id)

    @rule(number=picks, session=st.none() | session_ids, linked=st.booleans())
    def queue_work(self, number, session, linked):
        about = {"title": f"work {number % 4}", "context": "Carry on."}
        about["task"] = self.tasks[0].id if linked else None
        answer = self.queue.start(session, **about) if session else self.queue.add(**about)
        self.items.add(answer["item"]["id"])

    @rule(session=st.none() | session_ids)
    def pop(self, session):
        queued = self.queue.list()["items"]
        if item := self.queue.pop(session).get("item"):
            assert item["id"] in [each["id"] for each in queued]
            assert item["id"] not in self.taken, "an item was given out twice"
            if not session:
                self.taken.add(item["id"])
        # An item of no session is free for anyone, so nothing behind it may go first.
        free = [each for each in queued if not each["session"] and not each["deferred_until"]]
        for each in free:
            assert item
            assert (-item["priority"], item["created_at"]) <= (
                -each["priority"],
                each["created_at"],
            )

    @precondition(lambda self: self.items)
    @rule(number=picks, action=st.sampled_from(["cancel", "defer", "priority", "restore", "clear"]))
    def override(self, number, action):
        listed = pick(self.queue.list(all=True)["items"], number)
        item, is_over = listed["id"], listed["state"] not in ("queued", "active")
        args = {"defer": [item, "30m"], "priority": [item, number], "clear": []}.get(action, [item])
        with refused_only_if(is_over and action in ("defer", "priority")):
            getattr(self.queue, action)(*args)
        if action == "restore":
            self.taken.discard(item)

    @rule(session_id=session_ids, event=st.sampled_from(["message", "stop", "end", "done"]))
    def converse(self, session_id, event):
        if event == "done":
            self.queue.done(session_id)
            return
        with self.store.write() as tx:
            session = sessions.touch(tx, session_id)
            if event == "message":
                sessions.begin_turn(tx, session, None)
            elif event == "end":
                sessions.end(tx, session)
            elif not sessions.resume_before_stopping(tx, session):
                sessions.end_turn(tx, session)

    @invariant()
    def guarantees_hold(self):
        catch_up.catch_up_all(self.store)
        with self.store.write() as tx:
            self.check_queue(tx)
            for task in tx.scalars(select(models.Task)).all():
                goals = graph.all_goals(tx, task)
                self.check_attempts(tx, task, goals)
                self.check_events(tx, task)
                self.check_counts(tx, task, goals)
            tx.rollback()

    def check_queue(self, tx):
        items = tx.scalars(select(models.QueueItem)).all()
        assert {item.id for item in items} == self.items
        active = [item.session for item in items if item.state == "active"]
        assert len(active) == len(set(active))
        assert all(tx.get(models.AgentSession, each).live_until > tx.now for each in active)

    def check_attempts(self, tx, task, goals):
        made = tx.scalars(select(models.Attempt).filter_by(task_id=task.id)).all()
        in_progress = [goal.key for goal in goals if goal.status == "in_progress"]
        assert sorted(each.goal_key for each in made if not each.outcome) == sorted(in_progress)
        for goal in goals:
            if (key := (task.id, task.cycle, goal.id)) not in self.results:
                continue
            assert goal.result == self.results[key], "an acknowledged result was lost"
            if goal.status != "done":  # Only new work beneath it opens a finished goal again.
                assert goal.kind == "group"
                del self.results[key]

    def check_events(self, tx, task):
        sent = tx.scalars(select(models.Event).filter_by(task_id=task.id)).all()
        once = Counter(
            (event.name, event.data["cycle"], event.data.get("milestone_percent"))
            for event in sent
            if event.name in ("task_started", "task_completed", "progress_milestone")
        )
        assert set(once.values()) <= {1}
        assert not task.is_complete or ("task_completed", task.cycle, None) in once
        assert task.next_slot_at is None or task.paused_by or task.next_slot_at > tx.now

    def check_counts(self, tx, task, goals):
        statuses = Counter(goal.status for goal in goals)
        assert (task.total_steps, task.current_step, task.active_goals, task.failed_goals) == (
            len(goals) - statuses["dropped"],
            statuses["done"],
            statuses["in_progress"],
            statuses["failed"],
        )

        def readiness():
            live = [goal for goal in goals if goal.status != "dropped"]
            return {goal.id: (goal.status, goal.blockers, goal.open_children) for goal in live}

        stored = readiness()
        graph.link(tx, task, goals)
        assert stored == readiness()


@pytest.mark.parametrize(
    ("examples", "steps"),
    [(8, 25), pytest.param(40, 50, marks=[pytest.mark.slow, pytest.mark.extended])],
)
def test_no_history_breaks_a_guarantee(manager, make, clock, examples, steps):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(manager, make, clock), settings=chosen)
