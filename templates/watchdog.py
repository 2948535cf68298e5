"""The watchdog's report in words: what is open first, with subtasks folded into their parents."""

from __future__ import annotations

from pathlib import Path

from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.inbox_types import Need
from long_term_task.ledger.types import WatchdogReport
from long_term_task.ledger.views import inbox
from long_term_task.ledger.views.roster import Roster
from long_term_task.templates.inbox import Wording, code_span, language
from long_term_task.templates.renderer import render


def text(work_dir: Path, tx: Transaction, data: WatchdogReport, timezone: str) -> str:
    roster = Roster(tx)
    tops = {
        each["id"]: roster.top(each["id"]).id for each in data["tasks"] if each["id"] in roster.rows
    }
    needs, _ = inbox.open_matters(tx, roster)
    wording = Wording(language(tx), timezone, data["checked_at"])
    return render(
        work_dir,
        "watchdog.md",
        wording.lang,
        **data,
        waits=wording.needs([each for each in needs if not _is_told_below(each)]),
        code=code_span,
        folded={task_id for task_id, top in tops.items() if top != task_id and top in tops},
        subtasks={top: roster.subtasks(top) for top in tops.values()},
    )


def _is_told_below(need: Need) -> bool:
    """Among a top-level task's `issues`, or under the queue."""
    if need["kind"] in ("approval", "question", "undelivered") or "tally" in need:
        return False
    return need["kind"] == "failed" or not need["top"]
