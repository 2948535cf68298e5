"""Storing the settings for all tasks, and running goals on the ledger alone."""

import json
import os
from datetime import UTC

from long_term_task.ledger.db.models import RUN_BY_LTT, Attempt
from long_term_task.ledger.execution import attempts, budgets, endings, runs, starting
from long_term_task.ledger.execution.trees import Rules
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.plans import graph
from long_term_task.operations import configuring

AGENT = ["true"]


def configure(manager, **settings):
    file = manager._workspace.work_dir / "config.yaml"
    file.write_text(json.dumps({"timezone": "UTC", **settings}))
    return configuring.apply(manager._workspace, str(file))


def begin(store, task_id, *, is_wake_up=False):
    """Starts a run and claims its first goal, as an executor does. None if nothing may start."""
    with catch_up.writing(store, task_id) as (tx, task):
        runs.request(tx, task, runs.RunRequest(task_id, is_wake_up=is_wake_up))
        run = runs.begin(tx, task, os.getpid(), None, 86_400)
        for goal in graph.ready(tx, task, RUN_BY_LTT):
            claimed = starting.claim(tx, task, goal, run, Rules((task_id, task.cycle, 0)), {})
            if isinstance(claimed, Attempt):
                return claimed.token
        runs.end(tx, task, runs.outcome_if_over(tx, task))
    return None


def finish(store, task_id, token, usd=None, tokens=None, ending=None):
    with catch_up.writing(store, task_id) as (tx, task):
        attempt = attempts.require_open(tx, token)
        used = {"usd": usd, "tokens": tokens, "runs": attempt.agent_runs or 0}
        budgets.record(tx, task, attempt, used)
        endings.record(tx, task, attempt, ending or attempts.Output("ok"), UTC)
        runs.end(tx, task, runs.outcome_if_over(tx, task) or "shutdown")


def work(task, **outcome):
    """One goal. Returns whether it started."""
    store = task._workspace.store
    if token := begin(store, task.id):
        finish(store, task.id, token, **outcome)
    return bool(token)
