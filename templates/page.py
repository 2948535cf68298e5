"""The owner's page over all tasks: the inbox, the list and search. `page_task` has one task's.

It uses only the built-in templates, since a goal can write to the work directory.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from long_term_task.ledger import page_address
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.inbox_types import InboxView, Need
from long_term_task.ledger.lifecycle import tasks, waits
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import SearchHit
from long_term_task.ledger.views import listing
from long_term_task.templates import evidence, inbox_words, matters, page_words
from long_term_task.templates.inbox import Wording
from long_term_task.templates.renderer import render

FILES = {
    name: Path(__file__).with_name(f"ltt-{name}") for name in ("page.css", "page.js", "icon.svg")
}
MATTERS_SHOWN = 20
_TASKS_SHOWN = 100
_T = TypeVar("_T")


@dataclass(frozen=True)
class Visit:
    """Who is looking, and at which state of the ledger."""

    lang: str
    timezone: str
    stamp: str
    now: float
    prefect_run_url: Callable[[str], str]

    @property
    def wording(self) -> Wording:
        return Wording(self.lang, self.timezone, iso(self.now))

    def render(self, layout: str, /, *, words_of: str = "report", **values: Any) -> str:
        """The file of the report or of the inbox sets its words, and then includes the layout."""
        wording = self.wording
        return render(
            None,
            f"{words_of}.html",
            self.lang,
            layout=f"page-{layout}.html.j2",
            live=self,
            say=inbox_words.WORDS[self.lang] | page_words.WORDS[self.lang],
            at=lambda moment: wording.at(moment if isinstance(moment, str) else iso(moment)),
            address_of=page_address.path,
            link_for=matters.link_for,
            **values,
        )


def inbox(tx: Transaction, visit: Visit, view: InboxView, since: str, number: int) -> str:
    needs, builder = view["needs_you"], matters.Builder(tx, visit.wording)
    shown, pager = paged(needs, number, MATTERS_SHOWN)
    page = visit.wording.page({**view, "needs_you": []})
    page.need_count = sum(1 + need["more"] for need in needs)
    rows = {s.key: [e.task_id for e in s.entries if e.task_id] for s in page.sections}
    ids = {*filter(None, map(_top_id, shown)), *rows.get("paused", ())}
    found = waits.of_tasks(tx, [task for each in ids if (task := tx.get(Task, each))])
    by_key = {
        (w.task.id, w.reason, w.goal and w.goal.id): w for each in found.values() for w in each
    }
    made = []
    for need in shown:
        if not (need["task_id"] and need["reason"] in waits.REASONS):
            made.append(builder.of_notice(need))
        elif wait := by_key.get((need["task_id"], need["reason"], need["goal_id"])):
            made.append(builder.of_wait(wait, need))
    buttons = {
        ("paused", w.task.id): builder.buttons([w])
        for w in by_key.values()
        if w.rule.section == "paused"
    }
    for task in filter(None, (tx.get(Task, each) for each in rows.get("under_way", ()))):
        buttons["under_way", task.id] = builder.pause_button(task)
    return visit.render(
        "inbox",
        words_of="inbox",
        words=inbox_words.WORDS[visit.lang],
        page=page,
        matters=made,
        pager=pager,
        buttons=buttons,
        since=since,
        has_tasks=bool(needs or tx.scalar(tasks.listed().limit(1))),
    )


def task_list(tx: Transaction, visit: Visit, status: str, number: int) -> str:
    builder = matters.Builder(tx, visit.wording)
    listed = listing.build(tx, None, lambda wait, _: builder.state(wait))
    chosen = [each for each in listed if status in ("", each.summary["status"])]
    shown, pager = paged(chosen, number, _TASKS_SHOWN)
    counts = Counter(each.summary["status"] for each in listed)
    return visit.render("tasks", rows=shown, pager=pager, counts=counts, status=status)


def search(visit: Visit, text: str, hits: list[SearchHit], most: int) -> str:
    wanted = re.compile(f"({'|'.join(map(re.escape, text.split()))})", re.IGNORECASE)
    return visit.render(
        "search",
        query=text,
        hits=[(hit, wanted.split(hit["excerpt"])) for hit in hits],
        has_more=len(hits) >= most,
        label=lambda hit: evidence.label(hit, visit.lang, has_sources=False),
    )


def paged(rows: Sequence[_T], number: int, size: int) -> tuple[Sequence[_T], tuple[int, int]]:
    """One page's rows, with its number and the last. A page past the end is the last."""
    last = max(-(-len(rows) // size), 1)
    number = min(max(number, 1), last)
    return rows[(number - 1) * size : number * size], (number, last)


def _top_id(need: Need) -> str | None:
    return need["top"]["task_id"] if need["top"] else need["task_id"]
