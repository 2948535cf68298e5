"""Changing what stands after it was recorded: settling, retracting, and what a snapshot omits."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from sqlalchemy import Select, case, func, select, update
from sqlalchemy.orm import aliased

from long_term_task.ledger.db.models import Finding, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.knowledge import briefs, findings
from long_term_task.ledger.knowledge.drafts import Retraction, Revisions, Settlement, digest_of


def doubts(task: Task) -> Select[Finding, Finding]:
    """Each conclusion that may replace another that still stands, with that one. Newest first."""
    old, doubted = aliased(Finding), case((Finding.certain, Finding.may_replace), else_=Finding.of)
    return (
        select(Finding, old)
        .where(Finding.task_id == task.id, Finding.status == "standing")
        .join(old, (old.task_id == task.id) & (old.number == doubted))
        .where(old.status == "standing")
        .order_by(Finding.number.desc())
    )


def retract(tx: Transaction, task: Task, given: Sequence[Retraction]) -> list[Finding]:
    found = [findings.standing_by_number(tx, task, each.number) for each in given]
    task.findings_clock += bool(given)
    for finding, each in zip(found, given, strict=True):
        finding.status, finding.reason = "retracted", each.reason
        finding.checked_tick = task.findings_clock
        tx.log("finding_retracted", task=task.id, finding=findings.id_of(finding.number))
    return found


def settle(tx: Transaction, task: Task, given: Settlement) -> Finding:
    """Give a conclusion another mark. What it had wrongly replaced stands again."""
    finding = findings.standing_by_number(tx, task, given.number)
    if given.of == finding.number:
        raise InvalidInputError("A finding can't correct or confirm itself. Name the other one.")
    if _settle_second_link(tx, task, finding, given):
        return finding
    if (finding.mark, finding.of, finding.certain) == (given.mark, given.of, True):
        return finding
    last = briefs.latest(tx, task)
    was_published = last is not None and finding.added_tick <= last.until_tick
    task.findings_clock += 1
    is_own_mark = given.of is None or given.of != finding.may_replace
    if is_own_mark and (restored := _undo_correction(tx, task, finding)) and was_published:
        restored.added_tick = restored.checked_tick = task.findings_clock  # It is news again.
    of = findings.standing_by_number(tx, task, given.of) if given.of else None
    finding.mark, finding.of, finding.certain = given.mark, given.of, True
    if of and given.mark == "corrected":
        findings.retire(tx, task, of, finding)
        finding.added_tick = task.findings_clock  # So that the next brief shows the correction.
    elif of:
        findings.confirm(tx, task, of, finding)
        of_it = update(Finding).filter_by(task_id=task.id, of=finding.number, status="standing")
        tx.execute(of_it.filter_by(certain=False).values(of=of.number))
        if of.of == of.number:  # It was itself a doubt about this finding.
            of.mark, of.of, of.certain = "new", None, True
    finding.checked_tick = task.findings_clock
    tx.log("finding_settled", task=task.id, finding=findings.id_of(finding.number), mark=given.mark)
    return finding


def _settle_second_link(tx: Transaction, task: Task, finding: Finding, given: Settlement) -> bool:
    """For a correction that is not in question: an inherited doubt is meant, or it is by value."""
    if not (finding.certain and finding.mark == "corrected" and finding.of):
        return False
    rival = tx.get(Finding, (task.id, finding.may_replace)) if finding.may_replace else None
    is_doubt_meant = rival and rival.status == "standing" and given.of in (None, rival.number)
    has_its_key = finding.value_json and finding.key == findings.by_number(tx, task, finding.of).key
    if given.mark == "corrected" and given.of and given.of != finding.of:
        if not (is_doubt_meant or has_its_key):
            return False
        retract(tx, task, [Retraction(given.of, f"→ {findings.id_of(finding.number)}")])
    elif given.mark == "new" and is_doubt_meant:
        finding.may_replace = None
    else:
        return False
    tx.log("finding_settled", task=task.id, finding=findings.id_of(finding.number), mark=given.mark)
    return True


def apply(tx: Transaction, task: Task, given: Revisions) -> None:
    """For a goal's output, after its findings, which may have made some of this needless."""

    def stands(number: int) -> bool:
        return findings.by_number(tx, task, number).status == "standing"

    for each in given.settle:
        is_open = stands(each.number) and (each.of is None or stands(each.of))
        if is_open and not favours_not_found(tx, task, each):
            settle(tx, task, each)
    leaving = [each for each in given.retract if stands(each.number)]
    retract(tx, task, _without_contested(tx, task, leaving))


def favours_not_found(tx: Transaction, task: Task, given: Settlement) -> bool:
    """Whether a quoted conclusion would give way to one whose quote was not found."""
    if given.of is None:
        return False
    this, other = (findings.by_number(tx, task, n) for n in (given.number, given.of))
    staying, leaving = (this, other) if given.mark == "corrected" else (other, this)
    return findings.is_outweighed(staying.evidence, leaving)


def _without_contested(tx: Transaction, task: Task, given: list[Retraction]) -> list[Retraction]:
    """Were a quoted conclusion to go, a doubt whose quote was not found would take its place."""
    numbers = {each.number for each in given}
    contested = {
        old.number
        for new, old in (tx.execute(doubts(task)) if given else ())
        if new.number not in numbers and findings.is_outweighed(new.evidence, old)
    }
    return [each for each in given if each.number not in contested]


def retract_omitted(
    tx: Transaction, task: Task, goal_id: str, given: Sequence[Finding], since: float
) -> None:
    """Retract the keyed conclusions that a goal gave up to `since`, and that nobody has since."""
    keys = {each.key for each in given}
    confirmed = {each.of for each in given if each.mark == "unchanged"}
    own = findings.standing(task).where(
        Finding.key.is_not(None),
        func.coalesce(Finding.checked_by, Finding.goal_id) == goal_id,
        Finding.checked_at <= since,
    )
    gone = [
        Retraction(each.number, findings.GONE)
        for each in tx.scalars(own)
        if each.key not in keys and each.number not in confirmed and each not in given
    ]
    retract(tx, task, _without_contested(tx, task, gone))


def withdraw(tx: Transaction, task: Task, goal_ids: Collection[str]) -> list[str]:
    """Retract what these goals found in this cycle, and let what that had replaced stand again."""
    standing = findings.standing(task).filter_by(cycle=task.cycle)
    withdrawn = []
    while own := [each for each in tx.scalars(standing) if each.goal_id in goal_ids]:
        retract(tx, task, [Retraction(each.number, "The goal was undone.") for each in own])
        for each in own:
            withdrawn.append(findings.id_of(each.number))
            if restored := _undo_correction(tx, task, each):
                restored.added_tick = restored.checked_tick = task.findings_clock
    return withdrawn


def retract_with(tx: Transaction, task: Task, goals: Collection[Goal]) -> list[Finding]:
    """Retract what these goals and their items found in any cycle, unless others confirmed it."""
    since = {goal.id: goal.created_at for goal in goals}  # An earlier goal may have had the id.
    batches = tuple(f"{goal.id}." for goal in goals if goal.kind == "batch")

    def is_theirs(finding: Finding) -> bool:
        giver = finding.checked_by or finding.goal_id or ""
        return giver.startswith(batches) or finding.checked_at >= since.get(giver, math.inf)

    own = filter(is_theirs, tx.scalars(findings.standing(task)).all())
    return retract(tx, task, [Retraction(each.number, "Its goal was dropped.") for each in own])


def _undo_correction(tx: Transaction, task: Task, finding: Finding) -> Finding | None:
    """The conclusion that it had replaced, unless another correction has replaced that too."""
    if not (finding.mark == "corrected" and finding.certain and finding.of):
        return None
    old = findings.by_number(tx, task, finding.of)
    others = findings.history(task).filter_by(of=old.number, mark="corrected", certain=True)
    if old.status != "replaced" or tx.scalar(others.where(Finding.number != finding.number)):
        return None
    old.status = "standing"
    if finding.key == old.key:  # A key names one conclusion.
        finding.key = finding.value_json = None
        finding.digest = digest_of(finding.text)
    return old
