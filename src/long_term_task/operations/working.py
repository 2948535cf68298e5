"""A report that a goal is done. On every route it passes through here, and so past the check."""

from __future__ import annotations

import json
from dataclasses import replace

from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import CheckFailedError, PausedError, RefusedError
from long_term_task.ledger.execution import attempts, claims
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.claims import Subject
from long_term_task.ledger.knowledge import findings
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.views import describe
from long_term_task.starter import Starter


def report_done(
    store: Store,
    starter: Starter,
    task_id: str,
    subject: Subject,
    output: Output,
    *,
    approving: bool = False,
    carry_on: bool = True,
) -> describe.Json:
    """Returns the goal. One that was `already_done` keeps its result, and takes new findings."""
    if approving and starter.env.get("LTT_GOAL_ID"):
        raise RefusedError(
            "An approval can't be given from inside a running goal. A person runs `ltt approve` "
            "in their own terminal."
        )
    result_json = attempts.encode_result(output.result)  # Refuse a bad one before a long check.
    if output.findings:
        with store.read() as tx:
            task_id = tasks.find(tx, task_id).id
        drafts = findings.judged(store, task_id, output.findings, starter.env, starter.warn)
        output = replace(output, findings=drafts)
    checked = None
    while True:
        with catch_up.writing(store, task_id) as (tx, task):
            goal = claims.find(tx, task, subject)
            claims.require_kind(task, goal, approving=approving)
            if (was_done := goal.status == "done") or goal.spec.check in (None, checked):
                recorded = (
                    claims.repeat(tx, task, goal, output)
                    if was_done
                    else claims.complete(tx, task, goal, output, carry_on=carry_on)
                )
                return describe.goal(task, goal) | {
                    "already_done": was_done,
                    "result_kept": output.result is None or goal.result == json.loads(result_json),
                    "findings": [findings.as_json(tx, finding) for finding in recorded],
                }
            if task.paused_by == "import":
                raise PausedError(
                    f"Task {task.id} was imported, and its check is a command. If you trust it, "
                    f"run `ltt resume {task.id}` first."
                )
            from long_term_task.handlers.job import Job

            job = Job(store, tx, task, goal, starter)
            subject, checked = replace(subject, goal=goal.id, cycle=task.cycle), goal.spec.check
        with starter.stop.watched():
            failure = job.check()
        if failure and starter.stop.reason:
            raise RefusedError("The check was interrupted, so the goal is not done. Report again.")
        if failure:
            with catch_up.writing(store, task.id) as (tx, task):
                claims.note_failed_check(tx, task, subject, failure.error)
            raise CheckFailedError(
                f"Goal {goal.title!r} is not done until `{checked}` passes. Fix that and report "
                f"again. {failure.error}"
            )
