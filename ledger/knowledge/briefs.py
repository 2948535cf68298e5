"""Briefs: what changed among a task's conclusions between two moments.

A moment is a tick of the task's findings clock. A stored brief holds only findings' numbers,
since a finding's text never changes.
"""

from __future__ import annotations

import json
from typing import Any, cast

from sqlalchemy import select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import Brief, Finding, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import NotFoundError
from long_term_task.ledger.event_types import BriefPublished
from long_term_task.ledger.execution import failures, history
from long_term_task.ledger.plans import later
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import BriefCounts, BriefItem, BriefView, Mark

_EARLIER_SHOWN = 5
_UNBACKED_SHOWN = 20


def latest(tx: Transaction, task: Task) -> Brief | None:
    query = select(Brief).filter_by(task_id=task.id).order_by(Brief.number.desc())
    return tx.scalar(query.limit(1))


def last_had_failures(tx: Transaction, task: Task) -> bool:
    return bool((last := latest(tx, task)) and "tally" in last.content)


def has_news(tx: Transaction, task: Task) -> bool:
    """Whether there is something to tell besides findings."""
    return bool(_besides_findings(tx, task, latest(tx, task)))


def numbered(tx: Transaction, task: Task, number: int) -> Brief:
    if 0 < number < 2**31 and (brief := tx.get(Brief, (task.id, number))):
        return brief
    last = latest(tx, task)
    remedy = f"Give a number from 0 to {last.number}." if last else "None is published yet."
    raise NotFoundError(f"Task {task.id} has no brief {number}. {remedy}")


def current(tx: Transaction, task: Task, since: int | None = None) -> Brief:
    """What has happened since the last brief or the one numbered `since`, or else that last one."""
    last = latest(tx, task)
    if since is not None:
        earlier = numbered(tx, task, since) if since else None
        brief = draft(tx, task, earlier.until_tick if earlier else 0)
        brief.content |= _besides_findings(tx, task, earlier)
        return brief
    if last and last.until_tick == task.findings_clock:
        return last
    return draft(tx, task, last.until_tick if last else 0)


def publish(tx: Transaction, task: Task) -> Brief:
    last = latest(tx, task)
    brief = draft(tx, task, last.until_tick if last else 0)
    brief.published_at = tx.now
    tx.add(brief)
    published = cast(BriefPublished, {"number": brief.number, **_counts(brief)})
    if delivered := brief.content.get("delivered_count"):
        published["delivered"] = delivered
    events.emit(tx, task, brief_published=published)
    return brief


def draft(tx: Transaction, task: Task, since_tick: int) -> Brief:
    columns = (Finding.number, Finding.added_tick, Finding.checked_tick)
    of_task = Finding.task_id == task.id
    earlier = tx.execute(
        select(*columns).where(of_task, Finding.status == "standing").order_by(Finding.number)
    ).all()
    added = select(Finding).where(of_task, Finding.added_tick > since_tick).order_by(Finding.number)
    recent = tx.scalars(added).all()
    unchanged = [n for n, at, checked in earlier if at <= since_tick < checked]
    changes = []
    for finding in recent:
        if finding.status != "standing":
            continue
        previous = _last_published(tx, finding, since_tick)
        if previous is None or previous.digest != finding.digest:
            changes.append([finding.number, finding.mark, previous and previous.number])
        elif previous.added_tick <= since_tick:  # It changed, and changed back.
            unchanged.append(finding.number)
        else:  # Likewise, but the reader has never been told it.
            changes.append([finding.number, "new", None])
    unsure = select(Finding.of).filter_by(task_id=task.id, status="standing", certain=False)
    doubted = {*tx.scalars(unsure), *(previous for _, _, previous in changes)}
    unseen = [n for n, _, checked in earlier if checked <= since_tick and n not in doubted]
    # What its source doesn't bear out has a place of its own, and never passes for confirmed.
    weak = select(Finding.number, Finding.gone_tick).where(of_task, Finding.status == "standing")
    weak = weak.where(Finding.evidence.in_(("not_found", "gone"))).order_by(Finding.number)
    listed = {number for number, _, _ in changes}
    unbacked = {n: (tick or 0) > since_tick for n, tick in tx.execute(weak) if n not in listed}
    unchanged, unseen = ([n for n in each if n not in unbacked] for each in (unchanged, unseen))
    marked = {
        "gone": [number for number, is_news in unbacked.items() if is_news],
        "unbacked": [number for number, is_news in unbacked.items() if not is_news],
    }
    withdrawn = select(Finding).where(
        of_task, Finding.status == "retracted", Finding.checked_tick > since_tick
    )
    published = (
        _published_before_retraction(tx, each, since_tick) for each in tx.scalars(withdrawn).all()
    )
    back = {each.digest for each in recent if each.status == "standing"}
    before = select(Finding.number).where(of_task, Finding.added_tick <= since_tick).limit(1)
    last = latest(tx, task)
    return Brief(
        task_id=task.id,
        number=last.number + 1 if last else 1,
        cycle=task.cycle,
        until_tick=task.findings_clock,
        content={
            "baseline": tx.scalar(before) is None,
            "changes": changes,
            "doubts": [each.number for each in recent if each.of and not each.certain],
            "unchanged": unchanged,
            "retracted": [each.number for each in published if each and each.digest not in back],
            "not_rechecked": len(unseen),
            "earlier": unseen[-_EARLIER_SHOWN:],
            **({"tally": tally} if (tally := failures.short_tally(tx, task)) else {}),
            **{name: numbers for name, numbers in marked.items() if numbers},
            **_besides_findings(tx, task, last),
        },
    )


def _besides_findings(tx: Transaction, task: Task, last: Brief | None) -> dict[str, Any]:
    """This cycle's delivered results and changes to the plan, unless that brief has told them."""
    content: dict[str, Any] = {}
    told = last.content if last and last.cycle == task.cycle else {}
    rows = history.delivered(tx, task, task.cycle)
    if rows and (shown := history.fitted(tx, rows)) != told.get("delivered"):
        content |= {"delivered": shown, "delivered_count": len(rows)}
    if (plan := later.changes(tx, task)) and plan != told.get("plan"):
        content["plan"] = plan
    return content


def as_json(tx: Transaction, task: Task, brief: Brief, *, full: bool = False) -> BriefView:
    content = brief.content
    wanted = {*content["unchanged"], *content["retracted"], *content["earlier"]}
    gone, unbacked = content.get("gone", []), content.get("unbacked", [])
    unbacked = unbacked if full else unbacked[-_UNBACKED_SHOWN:]
    wanted |= {*gone, *unbacked}
    wanted |= {
        number for first, _, last in content["changes"] for number in (first, last) if number
    }
    query = select(Finding).filter_by(task_id=task.id)
    rows = tx.scalars(query.where(Finding.number.in_(wanted)) if len(wanted) < 5000 else query)
    found = {finding.number: finding for finding in rows}

    def was_doubt(finding: Finding) -> bool:
        """It may have been settled since. Briefs of release 1.0 don't list their doubts."""
        if "doubts" in content:
            return finding.number in content["doubts"]
        return not finding.certain or finding.mark != "corrected"

    def item(number: int, mark: Mark, previous: int | None = None) -> BriefItem:
        shown = _item(found[number], brief)
        if previous and (value := found[previous].value_json):
            shown["previous_value"] = json.loads(value)
        return {
            **shown,
            "mark": mark,
            "previous": found[previous].words if previous else None,
            "previous_id": f"f{previous}" if previous else None,
            "certain": mark != "corrected" or not was_doubt(found[number]),
        }

    items = [item(*change) for change in content["changes"]]
    items += [item(number, "unchanged") for number in content["unchanged"]]
    earlier = [found[number] for number in content["earlier"]]
    if full:
        shown = {name for each in items for name in (each["id"], each["previous_id"])}
        shown |= {f"f{number}" for number in (*gone, *unbacked)}
        standing = query.filter_by(status="standing").order_by(Finding.number)
        earlier = [each for each in tx.scalars(standing) if f"f{each.number}" not in shown]
    return {
        "task_id": task.id,
        "number": brief.number,
        "cycle": brief.cycle,
        "published_at": iso(brief.published_at) if brief.published_at else None,
        "baseline": content["baseline"],
        "items": items,
        "retracted": [
            {**_item(found[n], brief), "reason": found[n].reason} for n in content["retracted"]
        ],
        "not_rechecked": content["not_rechecked"],
        "earlier": [_item(finding, brief) for finding in earlier],
        "gone": [_item(found[number], brief) for number in gone],
        "unbacked": [_item(found[number], brief) for number in unbacked],
        "delivered": content.get("delivered", []),
        "delivered_count": content.get("delivered_count", 0),
        "plan": content.get("plan", []),
        "tally": content.get("tally"),
        **_counts(brief),  # type: ignore[typeddict-item]  # mypy wants the optional `text` here
    }


def _item(finding: Finding, brief: Brief) -> BriefItem:
    item: BriefItem = {
        "id": f"f{finding.number}",
        "text": finding.words if finding.checked_tick <= brief.until_tick else finding.text,
        "source": finding.source,
        "evidence": finding.evidence or "none",
    }
    if finding.quote:
        item["quote"] = finding.quote
    if finding.value_json:
        item["value"] = json.loads(finding.value_json)
    return item


def _counts(brief: Brief) -> BriefCounts:
    marks = [mark for _, mark, _ in brief.content["changes"]]
    unchanged = len(brief.content["unchanged"])
    return {
        "changes": len(marks)
        + len(brief.content["retracted"])
        + len(brief.content.get("gone", ())),
        "new": marks.count("new"),
        "corrected": marks.count("corrected"),
        "unchanged": unchanged,
        "new_share": round(len(marks) / (len(marks) + unchanged), 3) if marks else 0.0,
    }


def _last_published(tx: Transaction, finding: Finding, since_tick: int) -> Finding | None:
    """What a correction replaces for the reader, who never saw the steps in between."""
    previous = None
    while finding.of and (
        previous is None or (finding.added_tick > since_tick and finding.certain)
    ):
        is_doubt = not finding.certain
        previous = finding = tx.get_one(Finding, (finding.task_id, finding.of))
        if is_doubt:
            break
    return previous


def _published_before_retraction(
    tx: Transaction, finding: Finding, since_tick: int
) -> Finding | None:
    """The conclusion that the reader loses by a retraction, if they had been told one."""
    if finding.added_tick <= since_tick:
        return finding
    previous = _last_published(tx, finding, since_tick) if finding.certain else None
    return previous if previous and previous.added_tick <= since_tick else None
