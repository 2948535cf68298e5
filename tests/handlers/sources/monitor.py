"""A task whose goals are run as the flow runs them, but without the seconds that Prefect takes."""

import json
import os
from datetime import UTC

from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.ledger.db.models import RUN_BY_LTT
from long_term_task.ledger.execution import attempts, endings, results, runs
from long_term_task.ledger.plans import graph
from long_term_task.starter import Starter
from tests.handlers.recorder import Recorded
from tests.ledger.execution.turns import on_goal, prompt_of
from tests.support import events_named


class Monitor:
    """A goal with the id `use` is the caller's, and notes what it is given."""

    def __init__(self, task):
        self.task, self.given, self.prompt = task, None, None
        self._workspace, self.store = task._workspace, task._workspace.store

    def cycle(self, error=None):
        """Returns the result of `look` that `use` was given, or None if that was not started."""
        self.given = self.prompt = None
        with self._workspace.writing(self.task.id) as (tx, task):
            runs.request(tx, task, runs.RunRequest(task.id, after_cycle=task.cycle))
            run_id = runs.begin(tx, task, os.getpid(), None, 10**9).id
        while self._run_a_goal(run_id):
            pass
        with self._workspace.writing(self.task.id) as (tx, task):
            runs.end(tx, task, runs.outcome_if_over(tx, task) or "waiting")
        if [each["id"] for each in self.task.next()] != ["use"]:
            return None
        self.given = json.loads(on_goal(self.task, "use", results.handler_input))
        self.prompt = prompt_of(self.task, "use")
        self.task.fail("use", error=error) if error else self.task.done("use")
        return self.given["results"].get("look")

    def change(self, goal_id="look"):
        change = self.given["changes"][goal_id]
        return change["removed"], change["added"]

    def events(self, name):
        return events_named(self.task, name)

    def _run_a_goal(self, run_id):
        with self._workspace.writing(self.task.id) as (tx, task):
            if not (task.intent and (ready := graph.ready(tx, task, RUN_BY_LTT, limit=1))):
                return False
            token = attempts.begin(tx, task, ready[0], run_id=run_id).token
            job = Job(self.store, tx, task, ready[0], Starter.this_process())
        with ProcessGroup() as group:
            ending = job.run(group, lambda _: None, Recorded())
        with self._workspace.writing(self.task.id) as (tx, task):
            endings.record(tx, task, attempts.require_open(tx, token), ending, UTC)
        return True
