"""The progress report and the brief."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import select

from long_term_task.ledger.db.models import Brief, Finding, Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import (
    approvals,
    board,
    budgets,
    diffs,
    failures,
    history,
    questions,
)
from long_term_task.ledger.knowledge import briefs, evidence, findings
from long_term_task.ledger.lifecycle import cycles, task_tree, waits
from long_term_task.ledger.plans import batches, graph
from long_term_task.ledger.types import BriefView
from long_term_task.ledger.views import describe, source_news, ticks
from long_term_task.ledger.views.file_changes import summaries
from long_term_task.templates import evidence as marks
from long_term_task.templates import file_changes
from long_term_task.templates import waits as wording
from long_term_task.templates.renderer import language_of, render
from long_term_task.text import format_usage

_UNCHANGED_SHOWN = 8
_CYCLES_SHOWN = 30
# The report shows these in its own way.
_PLAIN_TO_SEE = ("complete", "running", "partly_failed")
_APPROVALS_SHOWN = 20
_PATCH_CHARS, _PATCHES_CHARS = 200_000, 2_000_000
_QUOTES_SHOWN = 500
_CHARTS_SHOWN, _POINTS_SHOWN = 20, 100


def language(tx: Transaction, task: Task) -> str:
    """By the task's own text, or else by most of its first findings. Later ones change nothing."""
    titles = select(Goal.title).filter_by(task_id=task.id).where(Goal.origin != "cycle")
    own = [task.name, *tx.scalars(titles.order_by(Goal.position).limit(50))]
    if task.spec.lang or language_of(None, own) == "zh" or not task.findings_clock:
        return language_of(task.spec.lang, own)
    first = select(Finding.text).filter_by(task_id=task.id, added_tick=1).limit(50)
    languages = [language_of(None, [text]) for text in tx.scalars(first)]
    # One finding is too little to overrule the goals.
    needed = max(len(languages) // 2 + 1, 2 if task.total_steps else 1)
    return "zh" if languages.count("zh") >= needed else "en"


def markdown(store: Store, tx: Transaction, task: Task, most_goals: int | None = None) -> str:
    lang = language(tx, task)
    return render(store.work_dir, "report.md", lang, **_progress(tx, task, lang, most_goals))


def html(store: Store, tx: Transaction, task: Task) -> str:
    lang = language(tx, task)
    values = html_values(tx, task, lang)
    return render(store.work_dir, "report.html", lang, **values, patches=patches(tx, task))


def html_values(
    tx: Transaction, task: Task, lang: str, most_goals: int | None = None, brief: int | None = None
) -> dict[str, Any]:
    """For the report's file, and for the task's page."""
    shown = briefs.current(tx, task) if task.findings_clock else None
    shown = briefs.numbered(tx, task, brief) if brief else shown
    return dict(
        **_progress(tx, task, lang, most_goals),
        cycles=describe.timeline(tx, task, _CYCLES_SHOWN),
        brief=shown and briefs.as_json(tx, task, shown, full=task.spec.brief == "full"),
        only_changes=task.spec.brief == "changes",
        **labels(tx, task, lang),
        quoting=tx.scalars(
            findings.standing(task)
            .where(Finding.quote.is_not(None))
            .order_by(None)
            .order_by(Finding.number.desc())
            .limit(_QUOTES_SHOWN)
        ).all(),
        charts=[_chart(*each) for each in findings.value_histories(tx, task).items()][
            :_CHARTS_SHOWN
        ],
    )


def labels(tx: Transaction, task: Task, lang: str) -> dict[str, Any]:
    has_sources = evidence.has_sources(tx, task)
    unquoted = select(Finding.number).filter_by(task_id=task.id, is_agents=True, evidence="none")
    agents = set(map(findings.id_of, tx.scalars(unquoted)))

    def worded(say: Callable[..., str], item: dict[str, Any]) -> str:
        return say(item | {"is_agents": item.get("id") in agents}, lang, has_sources=has_sources)

    return {
        "has_sources": has_sources,
        "label": partial(worded, marks.label),
        "note": partial(worded, marks.note),
    }


def patches(tx: Transaction, task: Task) -> dict[str, str]:
    """By goal, as far as a page has room. One that is cut ends with the command for the rest."""
    found, room = {}, _PATCHES_CHARS
    for row in diffs.of_cycle(tx, task):
        if row.files or row.put_back:
            whole = file_changes.quoted(row.put_back_patch) + row.patch
            shown = whole[: min(room, _PATCH_CHARS)]
            room -= len(shown)
            rest = f"\n… ltt diff {task.id} {row.goal_id}\n"
            found[row.goal_id] = shown if shown == whole else shown + rest
    return found


def _chart(key: str, history: list[tuple[float, float]]) -> dict[str, Any]:
    """The points lie in a box of 100 by 30, evenly spaced."""
    history = history[-_POINTS_SHOWN:]
    values = [value for _, value in history]
    low, high = min(values), max(values)
    points = (
        f"{100 * n / (len(values) - 1):.1f},{30 - 30 * (value - low) / (high - low or 1):.1f}"
        for n, value in enumerate(values)
    )
    ends = {"first": f"{values[0]:.15g}", "last": f"{values[-1]:.15g}"}
    return {"key": key, "points": " ".join(points), "since": history[0][0], **ends}


def brief(
    work_dir: Path | None,
    tx: Transaction,
    task: Task,
    shown: Brief,
    *,
    full: bool = False,
    sections: bool = False,
    in_chat: bool = False,
) -> BriefView:
    """The brief's JSON, with its Markdown as `text`. `sections` keeps empty sections too."""
    full = full or task.spec.brief == "full"
    data = briefs.as_json(tx, task, shown, full=full)
    unchanged = [item for item in data["items"] if item["mark"] == "unchanged"]
    lang = language(tx, task)
    text = render(
        work_dir,
        "brief.md",
        lang,
        **labels(tx, task, lang),
        topic=task.name,
        brief=data,
        changed=[item for item in data["items"] if item["mark"] != "unchanged"],
        unchanged=unchanged if full else unchanged[:_UNCHANGED_SHOWN],
        full=full,
        sections=sections,
        in_chat=in_chat,
        only_changes=task.spec.brief == "changes" and not full,
        is_quiet=not (data["changes"] or full or sections),
    )
    return {**data, "text": text}


def _progress(tx: Transaction, task: Task, lang: str, most_goals: int | None) -> dict[str, Any]:
    rows = graph.all_goals(tx, task, None if batches.of_task(tx, task) else most_goals)
    goals = describe.folded(describe.tree(task, [row for row in rows if row.status != "dropped"]))
    changed = summaries(diffs.of_cycle(tx, task))
    in_tree = {each["goal_id"] for each in changed if each["file_count"]}
    dropped = [row for row in rows if row.status == "dropped" and row.id in in_tree]
    left = describe.tree(task, dropped)
    delivered = history.delivered(tx, task, None)
    done, failed = failures.done_and_failed(tx, task)
    return {
        "goals_done": done,
        "goals_failed": failed,
        "delivered": history.fitted(tx, delivered),
        "delivered_count": len(delivered),
        "delivered_in": delivered[0].cycle if delivered else None,
        "task": {"id": task.id, "name": task.name, "status": task.status, "cycle": task.cycle},
        "description": task.spec.description,
        "timezone": task.timezone,
        "now": tx.now,
        "progress": cycles.progress(tx, task),
        "used": format_usage(budgets.of_cycle(tx, task), lang),
        "used_in_total": format_usage(budgets.in_total(tx, task), lang),
        "goals": goals[:most_goals],
        "dropped_with_changes": left,
        "ticks": ticks.in_words(ticks.count(tx, [task.id])[task.id], lang),
        "gates": {each["id"]: describe.gate_of(each, lang) for each in goals + left},
        "changed_files": {
            each["goal_id"]: file_changes.line(each, lang, most=20) for each in changed
        },
        "approvals": {
            each.id: chars
            for each in graph.ready(tx, task, ("approval",), limit=_APPROVALS_SHOWN)
            if (chars := approvals.matter_of(tx, task, each).chars)
        },
        "waits": wording.lines(
            [each for each in waits.of_task(tx, task) if each.reason not in _PLAIN_TO_SEE],
            tx.now,
            task.id,
            lang,
        ),
        "tally": failures.short_tally(tx, task),
        "can_retry": not (task.run_id or task.paused_by),
        "source_changes": source_news.of_task(tx, task),
        "broken_sources": [(each.name, each.error) for each in source_news.broken(tx, task)],
        "baselines": source_news.baselines(tx, task),
        "questions": {
            each["goal_id"]: each for each in questions.of_cycle(tx, task) if not each["answer"]
        },
        "subtasks": [describe.summary(child) for child in task_tree.of_this_cycle(tx, task)],
        "whiteboard": board.read(tx, task)["agents"],
        "goals_left_out": max(task.total_steps - len(rows), len(goals) - len(goals[:most_goals])),
    }
