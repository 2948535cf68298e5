import os

import pytest

from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.ledger.db.models import Attempt, Task
from long_term_task.ledger.execution import attempts, endings, runs, starting, trees, turns
from long_term_task.ledger.plans import graph
from long_term_task.operations.recording import AttemptRecorder
from long_term_task.starter import Starter
from tests.checkpoints.repo import Repo

LINES = "".join(f"line {n}\n" for n in range(1, 21))


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def repo(project):
    ignored = "task.yaml\n.env\n__pycache__/\n"
    return Repo(
        project, {"app.py": LINES, "tests/test_a.py": "assert f()\n", ".gitignore": ignored}
    )


@pytest.fixture
def attempt(manager, store, project):
    """attempt(task, goal) makes one attempt as a flow would, but without Prefect's start-up."""

    def attempt(task, goal_id="a"):
        starter = Starter(str(project), os.environ, os.getpid())
        with store.write() as tx:
            row = tx.get_one(Task, task.id)
            runs.request(tx, row, runs.RunRequest(task.id))
            run, goal = runs.begin(tx, row, os.getpid(), None, 600), graph.find(tx, row, goal_id)
            rules = trees.rules_of(tx, row, goal, store.work_dir, starter.cwd)
            claimed = starting.claim(tx, row, goal, run, rules, {})
            assert isinstance(claimed, Attempt)
            job = Job(store, tx, row, goal, starter)
        with ProcessGroup() as group:
            recorder = AttemptRecorder.of_task(manager._workspace, task.id, claimed.token)
            ending = job.run(group, lambda _: None, recorder)
        with store.write() as tx:
            row = tx.get_one(Task, task.id)
            ended = endings.record(tx, row, attempts.require_open(tx, claimed.token), ending, None)
            turns.leave(tx, run, goal.key)
            runs.end(tx, row, "waiting")
        return ended.message or ended.outcome

    return attempt
