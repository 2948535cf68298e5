"""The watchdog's report in words: what is open first, with subtasks folded into their parents."""

from __future__ import annotations

from pathlib import Path

from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import waits
from long_term_task.ledger.types import WatchdogReport
from long_term_task.ledger.views import health, needs
from long_term_task.ledger.views.roster import Roster
from long_term_task.templates import waits as wording_of
from long_term_task.templates.inbox import Wording, code_span, language
from long_term_task.templates.renderer import render


def text(work_dir: Path, tx: Transaction, data: WatchdogReport, timezone: str) -> str:
    roster, by_task = Roster(tx), waits.of_all(tx)
    tops = {
        each["id"]: roster.top(each["id"]).id for each in data["tasks"] if each["id"] in roster.rows
    }
    wording = Wording(language(tx), timezone, data["checked_at"])

    def worded(task_id: str, found: list[waits.Wait]) -> list[str]:
        return [" ".join(wording_of.say(w, tx.now, task_id, wording.lang)).strip() for w in found]

    tasks = []
    for each in data["tasks"]:
        found = by_task.get(each["id"], [])
        at_work = [w for w in found[:1] if w.rule.section != "needs_you" and w.reason != "running"]
        issues = worded(each["id"], health.faults(found))
        tasks.append({**each, "issues": issues, "waits": worded(each["id"], at_work)})
    # A listed task's faults stand under its own heading, and old items under the queue's.
    others = (
        w for top, each in by_task.items() for w in each if top not in tops or not w.rule.is_fault
    )
    asked = needs.find(tx, roster, others, wording_of.say)
    return render(
        work_dir,
        "watchdog.md",
        wording.lang,
        **{**data, "tasks": tasks},
        waits=wording.needs([each for each in asked if each["kind"] != "stale_queue_item"]),
        code=code_span,
        folded={task_id for task_id, top in tops.items() if top != task_id and top in tops},
        subtasks={top: roster.subtasks(top) for top in tops.values()},
    )
