"""Findings and briefs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from long_term_task.ledger.errors import InvalidInputError, RefusedError
from long_term_task.ledger.execution import agents, attempts, budgets, caps
from long_term_task.ledger.knowledge import briefs, drafts, findings, revising
from long_term_task.ledger.knowledge.drafts import Draft
from long_term_task.ledger.knowledge.judging.agent import JudgeError
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import BriefView, FindingView
from long_term_task.operations import trust
from long_term_task.operations.masking import masked
from long_term_task.operations.recording import AttemptRecorder
from long_term_task.operations.workspace import Workspace


def add(ws: Workspace, task_id: str, finding: Mapping[str, Any]) -> FindingView:
    """`finding` has `text`, and any of key, value, source, quote, new, corrects and confirms."""
    given = judge(ws, task_id, [drafts.draft(masked(ws, finding))])
    with ws.writing(task_id) as (tx, task):
        return findings.as_json(tx, *findings.record(tx, task, given))


def judge(ws: Workspace, task_id: str, given: Sequence[Draft]) -> list[Draft]:
    """Call it outside any transaction, as a judge and a cited page can be slow."""
    if any(each.quote for each in given):
        from long_term_task.handlers.citations import Citations

        starter = ws.starter
        with ws.reading(task_id) as (_, task):
            env = {**starter.env, **task.spec.env}
        given = Citations(ws.store, task_id, env, starter.stop, starter.warn).checked(given)
    ask = partial(_ask_agent, ws, task_id)
    return findings.judged(ws.store, task_id, given, ws.starter.env, ws.starter.warn, ask)


def _ask_agent(ws: Workspace, task_id: str, prompt: str) -> dict[str, Any]:
    from long_term_task.handlers import environment, judge
    from long_term_task.handlers.meter import Meter

    with ws.writing(task_id) as (tx, task):
        chosen, settings = agents.judge_for(tx, task, ws.starter.env), task.spec
        if not budgets.has_room(tx, task) or caps.reached(tx):
            raise JudgeError("The budget is spent.")
        if not (goals := graph.all_goals(tx, task, limit=1)):
            raise JudgeError("The task has no goal on which to count its use.")
        token = attempts.add_check(tx, task, goals[0]).token
        left = budgets.left(tx, task, "usd"), budgets.left(tx, task, "tokens")
        env = environment.without_chats(tx, ws.starter.env)
    meter = Meter(AttemptRecorder.of_task(ws, task_id, token).usage, *left)
    starter = replace(ws.starter, cwd=settings.cwd or ws.starter.cwd, env=env)
    return judge.ask_outside_a_goal(starter, settings.env, meter, chosen, prompt)


def conclusions(ws: Workspace, task_id: str, *, with_history: bool = False) -> list[FindingView]:
    with ws.reading(task_id) as (tx, task):
        query = findings.history(task) if with_history else findings.standing(task)
        return [findings.as_json(tx, finding) for finding in tx.scalars(query).all()]


def retract(
    ws: Workspace, task_id: str, finding_ids: Sequence[str], reason: str | None
) -> list[FindingView]:
    """All of them, or none if one doesn't stand."""
    given = drafts.retractions([{"id": each, "reason": reason} for each in finding_ids])
    with ws.writing(task_id) as (tx, task):
        return [findings.as_json(tx, each) for each in revising.retract(tx, task, given)]


def settle(ws: Workspace, task_id: str, settlement: Mapping[str, Any]) -> FindingView:
    """`settlement` has the finding's `id`, and one of new, corrects and confirms."""
    given = drafts.settlement(settlement)
    with ws.writing(task_id) as (tx, task):
        is_agent = ws.user != "person" or trust.insider(ws, tx)
        if is_agent and revising.favours_not_found(tx, task, given):
            raise RefusedError(
                "A finding whose quote was not found can't take a quoted one's place. Add it again "
                "with the source's exact words, or ask the user to run `ltt finding settle`."
            )
        return findings.as_json(tx, revising.settle(tx, task, given))


def brief(
    ws: Workspace, task_id: str, since: int | None = None, full: bool = False, publish: bool = False
) -> BriefView:
    from long_term_task.templates import report

    if publish and since is not None:
        raise InvalidInputError("A published brief follows the last one. Leave out `since`.")
    with ws.writing(task_id) if publish else ws.reading(task_id) as (tx, task):
        shown = briefs.publish(tx, task) if publish else briefs.current(tx, task, since)
        return report.brief(ws.work_dir, tx, task, shown, full=full)
