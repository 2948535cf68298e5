"""Findings, and which of them still stand as conclusions.

A value decides first, then an explicit mark, a key and the judge.
Judging can be slow, so `judged` does it outside any transaction, and `record` settles the rest
against the ledger as it is by then.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import ColumnElement, Select, func, select

from long_term_task.ledger.db.models import Finding, Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import NotFoundError, RefusedError
from long_term_task.ledger.knowledge import judging, quotes, scopes
from long_term_task.ledger.knowledge.drafts import Draft, digest_of
from long_term_task.ledger.knowledge.judging import openings
from long_term_task.ledger.knowledge.judging.agent import Ask
from long_term_task.ledger.times import iso, iso_or_none
from long_term_task.ledger.types import FindingView, Mark

GONE = "gone"
"""The reason for a conclusion that a snapshot no longer has."""
_LISTING = "`ltt finding list {}` shows the conclusions."


def judged(
    store: Store,
    task_id: str,
    given: Sequence[Draft],
    env: Mapping[str, str],
    warn: Callable[[str], None] | None = None,
    ask: Ask | None = None,
) -> list[Draft]:
    """The drafts, with the judge's view of those that need one. `ask` runs an `agent` judge.

    Two keys name two things, so a finding with an unknown key is compared only with conclusions
    that have none, unless it calls itself a correction.
    """
    if not (unmarked := [each for each in given if each.mark is None]):
        return list(given)
    with store.read() as tx:
        task = tx.get_one(Task, task_id)
        columns = (Finding.number, Finding.text, Finding.key)
        rows = tx.execute(standing(task).with_only_columns(*columns)).all()
    keys = {row.key for row in rows if row.key}
    unmatched = [each for each in unmarked if each.key not in keys]
    keyed = {each: None for each in unmatched if each.key and not _announces_correction(each.text)}
    judge = task.spec.judge
    marked = {}
    for group, against, by in (
        ([each for each in unmatched if each not in keyed], rows, judge),
        (list(keyed), [row for row in rows if not row.key], "rules" if judge == "agent" else judge),
    ):
        if not (group and against):
            continue
        views = judging.compare(
            [row.text for row in against],
            [each.text for each in group],
            by,
            model=env.get("LTT_NLI_MODEL"),
            warn=warn,
            ask=ask,
        )
        for each, view in zip(group, views, strict=True):
            of = None if view.of is None else against[view.of].number
            marked[each] = replace(each, mark=view.mark, of=of, certain=view.certain)
    return [marked.get(each, each) for each in given]


def record(
    tx: Transaction,
    task: Task,
    given: Sequence[Draft],
    goal_id: str | None = None,
    *,
    by_agent: bool = False,
) -> list[Finding]:
    """Store the drafts and update the conclusions. Returns a finding for each, in order.

    An agent sees only some conclusions, so its "new" yields to the same key or the same words.
    """
    if not given:
        return []
    task.findings_clock += 1
    number = tx.scalar(select(func.max(Finding.number)).filter_by(task_id=task.id)) or 0
    # Confirmations go first: a conclusion that was just seen to hold is not retired on a guess.
    order = sorted(range(len(given)), key=lambda index: given[index].mark != "unchanged")
    recorded = {}
    giver = tx.scalar(select(Goal).filter_by(task_id=task.id, id=goal_id)) if goal_id else None
    of_item = scopes.of_goal(tx, task, giver)
    for index in order:
        each = given[index]
        scope = scopes.of_key(tx, task, giver, each.key) or of_item
        keyed = scopes.conclusion_for(tx, task, each.key, scope, goal_id) if each.key else None
        mark, of, certain = _settle(tx, task, each, keyed, by_agent)
        if of and mark == "corrected" and is_outweighed(each.proof.evidence, of):
            same = standing(task).filter_by(digest=each.digest, of=of.number, certain=False)
            doubt = _latest(tx, same)
            mark, of, certain = ("unchanged", doubt, True) if doubt else (mark, of, False)
        finding = recorded[index] = Finding(
            task_id=task.id,
            number=number + 1,
            text=each.text,
            digest=each.digest,
            key=each.key,
            value_json=each.value_json,
            source=each.source,
            mark=mark,
            of=of and of.number,
            certain=certain,
            status="standing",
            cycle=task.cycle,
            goal_id=goal_id,
            is_agents=giver and giver.kind in ("agent", "caller"),
            created_at=tx.now,
            added_tick=task.findings_clock,
            checked_tick=task.findings_clock,
            checked_at=tx.now,
            scope=scope or (of and of.scope),
            quote=each.quote,
            evidence=each.proof.evidence,
            passage=each.proof.passage and list(each.proof.passage),
            read_at=each.proof.read_at,
            page=each.proof.page,
        )
        if of and mark == "unchanged":
            is_kept = confirm(tx, task, of, finding)
            if each.mark == "unchanged" and each.is_explicit:
                _take_words(of, finding)
            if not is_kept:
                continue
        if of and mark == "corrected" and certain:
            retire(tx, task, of, finding)
        tx.add(finding)
        tx.log("finding_recorded", task=task.id, finding=id_of(finding.number), mark=mark)
        number += 1
    return [recorded[index] for index in range(len(given))]


def is_outweighed(evidence: str | None, old: Finding) -> bool:
    """What its source doesn't say never replaces what a source does."""
    return evidence == "not_found" and old.evidence == "quoted"


def is_repeat(tx: Transaction, task: Task, each: Draft, goal_id: str, since: float) -> bool:
    """Whether these words were given since then, and still stand or may have been this goal's."""
    for finding in tx.scalars(history(task).filter_by(digest=each.digest)).all():
        is_restatement = finding.status == "restated"
        meant = tx.get_one(Finding, (task.id, finding.of)) if is_restatement else finding
        # A confirmation in the same words leaves no record of which goal made it.
        is_own = finding.goal_id == goal_id or finding.cycle < task.cycle
        is_recent = meant.checked_at >= since and each.key in (None, finding.key, meant.key)
        if is_recent and (is_own or meant.status == "standing"):
            return True
    return False


def standing(task: Task) -> Select[Finding]:
    return select(Finding).filter_by(task_id=task.id, status="standing").order_by(Finding.number)


def words() -> ColumnElement[str]:
    """`Finding.words`, for a query."""
    return func.coalesce(Finding.newer_text, Finding.text).label("text")


def history(task: Task) -> Select[Finding]:
    return select(Finding).filter_by(task_id=task.id).order_by(Finding.number)


def value_histories(tx: Transaction, task: Task) -> dict[str, list[tuple[float, float]]]:
    """For each key that stands and has had several numbers: when it had which, oldest first."""
    valued = history(task).where(Finding.value_json.is_not(None), Finding.status != "restated")
    points: dict[str, list[tuple[float, float]]] = {}
    shown = set()
    for each in tx.scalars(valued):
        text = str(json.loads(each.value_json or ""))
        was_wrong = each.status == "retracted" and each.reason != GONE
        if each.key and not was_wrong and re.fullmatch(r"-?\d{1,15}(\.\d+)?", text):
            points.setdefault(each.key, []).append((each.created_at, float(text)))
            if each.status == "standing":
                shown.add(each.key)
                if each.checked_at > each.created_at and len(points[each.key]) > 1:
                    points[each.key].append((each.checked_at, float(text)))
    return {key: series for key, series in points.items() if key in shown and len(series) > 1}


def id_of(number: int) -> str:
    return f"f{number}"


def with_value(text: str, value_json: str | None) -> str:
    """A finding's words need not give its value."""
    value = str(json.loads(value_json or '""'))
    return text if value in text else f"{text} ({value})"


def as_json(tx: Transaction, finding: Finding) -> FindingView:
    """A confirmation goes by the id of the conclusion that it confirms."""
    of = tx.get(Finding, (finding.task_id, finding.of)) if finding.of else None
    confirms = of if finding.mark == "unchanged" else None
    return {
        "id": id_of((confirms or finding).number),
        "text": finding.words,
        "key": finding.key,
        "value": json.loads(finding.value_json or "null"),
        "source": finding.source,
        "quote": finding.quote,
        "evidence": finding.evidence or "none",
        "read_at": iso_or_none(finding.read_at),
        "mark": finding.mark,
        "of": id_of(of.number) if of else None,
        "previous": of.words if of and not confirms else None,
        "certain": finding.certain,
        "status": finding.status,
        "reason": finding.reason,
        "cycle": finding.cycle,
        "goal_id": finding.goal_id,
        "created_at": iso(finding.created_at),
        "checked_at": iso(finding.checked_at),
    }


def _settle(
    tx: Transaction, task: Task, each: Draft, keyed: Finding | None, by_agent: bool
) -> tuple[Mark, Finding | None, bool]:
    if keyed and keyed.value_json and each.value_json:
        return "unchanged" if keyed.digest == each.digest else "corrected", keyed, True
    if each.is_explicit and not (by_agent and each.of is None):
        return *_settle_as_marked(tx, task, each), True
    digest = digest_of(each.text)
    if keyed:
        return "unchanged" if digest_of(keyed.text) == digest else "corrected", keyed, True
    identical = standing(task).filter_by(digest=digest)
    if same := _latest(tx, identical.filter_by(key=None) if each.key else identical):
        return "unchanged", same, True
    if each.is_explicit:
        return "new", None, True
    of = tx.get(Finding, (task.id, each.of)) if each.of else None
    if of is None or each.mark is None:
        is_correction = each.mark == "corrected" or _announces_correction(each.text)
        return ("corrected" if is_correction else "new"), None, True
    if of.status != "standing":  # It was replaced or retracted during judging.
        return ("corrected", of, False) if each.mark == "corrected" else ("new", None, True)
    is_contested = each.mark == "corrected" and of.checked_tick == task.findings_clock
    return each.mark, of, each.certain and not is_contested


def _settle_as_marked(tx: Transaction, task: Task, each: Draft) -> tuple[Mark, Finding | None]:
    """A correction of a finding that has been replaced goes to the conclusion that replaced it."""
    if each.of is None:
        return "new", None
    if each.mark == "unchanged":  # A successor says something else, so it can't stand in here.
        return "unchanged", standing_by_number(tx, task, each.of)
    of = by_number(tx, task, each.of)
    while successor := _successor(tx, task, of):
        if successor.status == "standing" and successor.digest == each.digest:
            return "unchanged", successor
        if successor.added_tick == task.findings_clock:  # One conclusion is being split in two.
            return "corrected", of
        of = successor
    return "corrected", standing_by_number(tx, task, of.number)


def _successor(tx: Transaction, task: Task, finding: Finding) -> Finding | None:
    if finding.status == "restated":
        return tx.get(Finding, (task.id, finding.of))
    if finding.status != "replaced":
        return None
    corrections = history(task).filter_by(mark="corrected", certain=True)
    # A doubt is replaced by the certain correction that says the same.
    same = corrections.filter_by(of=finding.of, digest=finding.digest)
    return _latest(tx, corrections.filter_by(of=finding.number)) or _latest(
        tx, same.where(Finding.number > finding.number)
    )


def _announces_correction(text: str) -> bool:
    return openings.opens_as_correction(text) or openings.opens_with_actually(text)


def confirm(tx: Transaction, task: Task, of: Finding, finding: Finding) -> bool:
    """True if the words are new. Those are kept, in case the judge has overlooked a change."""
    finding.status = "restated"
    if finding.evidence != "not_found":  # That confirms nothing.
        of.checked_tick, of.checked_at = task.findings_clock, tx.now
        of.scope = of.scope if of.key else finding.scope
        of.key, of.source = of.key or finding.key, of.source or finding.source
        of.checked_by = finding.goal_id or of.checked_by
        is_unquoted = of.evidence not in ("quoted", "gone")
        may_take_value = is_unquoted or _backs(of, finding) or _backs(finding, finding)
        if finding.value_json and not of.value_json and of.key == finding.key and may_take_value:
            of.value_json, of.digest = finding.value_json, finding.digest
        if _backs(finding, of):
            if is_unquoted and finding.words != of.words:  # The quote was given for these.
                of.newer_text = finding.words
            for name in ("source", "quote", "evidence", "passage", "read_at", "page", "gone_tick"):
                setattr(of, name, getattr(finding, name))
    said_before = history(task).filter_by(digest=finding.digest, of=of.number, status="restated")
    return finding.digest != of.digest and _latest(tx, said_before) is None


def _backs(quoting: Finding, claim: Finding) -> bool:
    value = json.loads(claim.value_json or "[]")
    quote = quoting.passage[1] if quoting.passage else ""
    return quoting.evidence == "quoted" and quotes.has_value(quote, value)


def _take_words(of: Finding, finding: Finding) -> None:
    """Words without a quote would pass for quoted, so they replace none that have one."""
    if finding.evidence != "not_found" and (of.quote == finding.quote or of.evidence != "quoted"):
        of.newer_text = None if finding.text == of.text else finding.text


def retire(tx: Transaction, task: Task, of: Finding, finding: Finding) -> None:
    """This also settles an earlier "possibly" that said the same, and inherits any other doubt."""
    finding.scope = (
        finding.scope if finding.key not in (None, of.key) else of.scope or finding.scope
    )
    finding.key = finding.key or of.key
    of.status = "replaced"
    rival = of.may_replace if of.certain else of.of
    is_about_it = (~Finding.certain & (Finding.of == of.number)) | (
        Finding.may_replace == of.number
    )
    for doubt in tx.scalars(standing(task).where(is_about_it, Finding.number != finding.number)):
        if doubt.digest == finding.digest:
            doubt.status = "replaced"
        else:
            rival = doubt.number
    if rival and rival != finding.number:
        finding.may_replace = rival


def _latest(tx: Transaction, query: Select[Finding]) -> Finding | None:
    # Sorted here: an ORDER BY would lead SQLite away from the index on the digest or the key.
    return max(tx.scalars(query.order_by(None)), key=lambda each: each.number, default=None)


def by_number(tx: Transaction, task: Task, number: int) -> Finding:
    if finding := tx.get(Finding, (task.id, number)):
        return finding
    raise NotFoundError(
        f"Task {task.id} has no finding {id_of(number)}. {_LISTING.format(task.id)}"
    )


def standing_by_number(tx: Transaction, task: Task, number: int) -> Finding:
    if (finding := by_number(tx, task, number)).status == "standing":
        return finding
    raise RefusedError(
        f"Finding {id_of(number)} has been {finding.status}. {_LISTING.format(task.id)}"
    )
