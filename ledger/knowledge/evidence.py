"""What ltt has read of a task's sources, and whether a finding's quote is in it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from sqlalchemy import select

from long_term_task.ledger import limits, secrets
from long_term_task.ledger.db.models import Finding, Goal, Page, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution.comparison import Reading
from long_term_task.ledger.knowledge import quotes
from long_term_task.ledger.knowledge.drafts import Draft, Proof
from long_term_task.ledger.specs import spec

_WHAT_IS_READ = ("select", "ignore", "headers")
_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)")


@dataclass(frozen=True)
class Text:
    """Something that ltt has read."""

    words: str
    read_at: float
    page: str | None = None
    """The key of the page that could lose it. A list's item has none, since it may just leave."""


def has_sources(tx: Transaction, task: Task) -> bool:
    return bool(with_sources(tx, [task.id]))


def with_sources(tx: Transaction, task_ids: Collection[str]) -> set[str]:
    """Those of the tasks that list `sources`, or have a goal that fetches."""
    listing = select(Task.id).where(Task.settings["sources"].as_string().is_not(None))
    live = select(Goal).filter_by(item_id=None).where(Goal.status != "dropped")
    goals = tx.scalars(live.where(Goal.task_id.in_(task_ids), Goal.kind.in_(("fetch", "batch"))))
    fetching = {g.task_id for g in goals if any(each.fetch for each, _, _ in spec.walk([g.spec]))}
    return fetching | set(tx.scalars(listing.where(Task.id.in_(task_ids))))


def keep(
    tx: Transaction, task: Task, address: str, reading: Reading, goal: Goal | None = None
) -> Page:
    """Store a source's latest text, and mark the quotes that it has lost or has again."""
    address = _plain(address)
    parts = [address, *(goal and goal.settings.get(name) for name in _WHAT_IS_READ)]
    key = hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
    page = tx.get(Page, (task.id, key)) or Page(task_id=task.id, key=key, address=address)
    value = reading["value"]
    if reading["form"] == "selection":  # Only a 304 gives one that is empty.
        value = "\n".join(value) or json.loads(page.value_json or '""')
    elif isinstance(value, list) and goal and goal.settings.get("only_new"):
        # Items that are yet to be dealt with may have left the list, and a 304 gives none.
        listed = value or json.loads(page.value_json or "[]")
        value = [*listed, *(each for each in goal.result or () if each not in listed)]
    value_json = limits.storable(json.dumps(value, ensure_ascii=False))
    has_changed = page.value_json not in (None, value_json)
    page.value_json, page.read_at = value_json, tx.now
    if goal:
        page.goal_id, page.cycle = goal.id, task.cycle
    tx.add(page)
    if has_changed and task.findings_clock:
        _recheck(tx, task, page)
    return page


def texts_named(tx: Transaction, task: Task, source: str, item_id: str | None) -> list[Text]:
    """What the task's own goals fetched, by an address or a goal's id. In a batch, a step's too."""
    own = select(Page).filter_by(task_id=task.id).where(Page.goal_id.is_not(None))
    name = source.strip("[] ")
    pages = tx.scalars(own.filter_by(address=_plain(source))).all()
    for is_named in (
        Page.goal_id == f"{item_id}.{name}",
        Page.goal_id == name,
        Page.goal_id.startswith(f"{name}.", autoescape=True),
    ):
        if not pages:  # An item's id is another item's in another cycle.
            latest = tx.scalar(own.where(is_named).order_by(Page.cycle.desc()).limit(1))
            of_cycle = own.where(is_named).filter_by(cycle=latest and latest.cycle)
            pages = tx.scalars(of_cycle).all() if latest else []
    return [text for page in pages for text in texts_of(page)]


def items_linking(tx: Transaction, task: Task, source: str) -> list[Text]:
    """The items of fetched lists that have this address as their link."""
    address = source.partition("#")[0].rstrip("/")
    own = select(Page).filter_by(task_id=task.id).where(Page.goal_id.is_not(None))
    pages = tx.scalars(own.where(Page.value_json.contains(address, autoescape=True)))
    return [
        Text(_written(item), page.read_at)
        for page in pages
        for item in _items(json.loads(page.value_json))
        if isinstance(item, dict) and {address, f"{address}/"} & set(map(str, item.values()))
    ]


def texts_of(page: Page) -> list[Text]:
    value = json.loads(page.value_json)
    items = [Text(_written(each), page.read_at) for each in _items(value)]
    whole = [] if isinstance(value, list) else [Text(_written(value), page.read_at, page.key)]
    return items + whole


def proof_of(draft: Draft, texts: Iterable[Text]) -> Proof:
    """For a finding with a quote, whose source ltt has."""
    quote, read_at = draft.quote or "", None
    value = json.loads(draft.value_json or "[]")
    for text in texts:
        read_at = text.read_at
        if found := quotes.find(quote, text.words):
            # In the source's words, since the quote may write 1.5 as "1. 5".
            if not quotes.has_value(found.quote, value):
                return Proof("not_found", read_at, lacks_value=True)
            if quotes.is_trivial(found, has_value=bool(draft.value_json)):
                return Proof()
            return Proof("quoted", read_at, tuple(map(limits.storable, found)), text.page)
    return Proof("not_found", read_at)


def _recheck(tx: Transaction, task: Task, page: Page) -> None:
    words = _written(json.loads(page.value_json))
    cited = select(Finding).filter_by(task_id=task.id, status="standing", page=page.key)
    for finding in tx.scalars(cited).all():
        if found := quotes.find(finding.quote or "", words):
            finding.evidence, finding.read_at = "quoted", tx.now
            finding.passage, finding.gone_tick = list(found), None
        elif finding.evidence == "quoted":
            task.findings_clock += 1
            finding.evidence, finding.gone_tick = "gone", task.findings_clock
            tx.log("quote_gone", task=task.id, finding=f"f{finding.number}")


def _plain(address: str) -> str:
    """The same for the ways in which one address is written."""
    url = secrets.masked_address(address.strip().partition("#")[0])
    host, slash, path = url.split("://", 1)[-1].partition("/")
    return limits.storable(unquote(host.lower() + slash + path).rstrip("/"))[:500]


def _items(value: Any) -> Iterator[Any]:
    left = [value]
    while left:
        if isinstance(part := left.pop(), list):
            yield from part
        elif isinstance(part, dict):
            left += part.values()


def _written(value: Any) -> str:
    """JSON without its escapes, so that a quote can be from one text or from several fields."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), text)
