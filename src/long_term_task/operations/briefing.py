"""Findings and briefs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.knowledge import briefs, findings
from long_term_task.ledger.knowledge.findings import Draft
from long_term_task.ledger.types import BriefView, FindingView
from long_term_task.operations.workspace import Workspace


def add(ws: Workspace, task_id: str, finding: Mapping[str, Any]) -> FindingView:
    """`finding` has `text`, and any of key, source, new, corrects and confirms."""
    drafts = judge(ws, task_id, [findings.draft(finding)])
    with ws.writing(task_id) as (tx, task):
        return findings.as_json(tx, *findings.record(tx, task, drafts))


def judge(ws: Workspace, task_id: str, drafts: Sequence[Draft]) -> list[Draft]:
    """Call it outside any transaction, as a judge can be slow."""
    return findings.judged(ws.store, task_id, drafts, ws.starter.env, ws.starter.warn)


def conclusions(ws: Workspace, task_id: str, *, with_history: bool = False) -> list[FindingView]:
    with ws.reading(task_id) as (tx, task):
        query = findings.history(task) if with_history else findings.standing(task)
        return [findings.as_json(tx, finding) for finding in tx.scalars(query).all()]


def retract(ws: Workspace, task_id: str, finding_id: str, reason: str | None) -> FindingView:
    with ws.writing(task_id) as (tx, task):
        return findings.as_json(tx, findings.retract(tx, task, finding_id, reason))


def brief(
    ws: Workspace, task_id: str, since: int | None = None, full: bool = False, publish: bool = False
) -> BriefView:
    from long_term_task.templates import report

    if publish and since is not None:
        raise InvalidInputError("A published brief follows the last one. Leave out `since`.")
    with ws.writing(task_id) if publish else ws.reading(task_id) as (tx, task):
        shown = briefs.publish(tx, task) if publish else briefs.current(tx, task, since)
        return report.brief(ws.work_dir, tx, task, shown, full=full)
