"""A source's change in words: for a person word by word, and for an agent as a diff."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import select

from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import changes, comparison
from long_term_task.ledger.execution.changes import Change
from long_term_task.text import shorten, text_or_json

_PROMPT_CHARS, _LEAST_CHARS = 36_000, 600
_LINE_CHARS, _CONTEXT_CHARS = 1500, 200


def in_words(runs: Sequence[Sequence[str]]) -> str:
    """Such as `Pro costs [$20 → $25] a month`, or `+ A new line`."""
    if len(runs) == 1:
        return {"added": "+ ", "removed": "− "}.get(runs[0][0], "") + " ".join(runs[0][1].split())
    text, kinds = "", [None, *(kind for kind, _ in runs), None]
    for before, (kind, words), after in zip(kinds, runs, kinds[2:], strict=False):
        if kind == "removed":
            text += f"[{words} → " if after == "added" else f"[− {words.strip()}] "
        elif kind == "added":
            text += f"{words}]" if before == "removed" else f" [+ {words.strip()}] "
        else:
            text += words
    return " ".join(text.split())


def for_prompt(tx: Transaction, task: Task, goal: Goal, whole: set[str]) -> dict[str, Any] | None:
    """The prompt has the results of the goals in `whole`. An item is shown only its own change."""
    seen = changes.seen_by(tx, task, goal)
    if goal.item_id:
        own = select(Goal.id).filter_by(task_id=task.id, item_id=goal.item_id)
        steps = {each.removeprefix(f"{goal.item_id}.") for each in tx.scalars(own)}
        seen = {goal_id: change for goal_id, change in seen.items() if goal_id in steps}
        whole = {each.removeprefix(f"{goal.item_id}.") for each in whole}
    changed = {k: change for k, change in seen.items() if change["added"] or change["removed"]}
    if not changed:
        return None
    share = max(_PROMPT_CHARS // len(changed), _LEAST_CHARS)
    in_order = sorted(changed.items(), key=lambda each: each[1]["baseline"])
    shown = in_order[: _PROMPT_CHARS // share]

    def section(goal_id: str, change: Change) -> dict[str, Any]:
        lines = () if goal_id in whole and "diff" not in change else _lines(change)
        return {"id": goal_id, **change, **_fitted(lines, min(share, _PROMPT_CHARS // 3))}

    return {
        "sources": [section(*each) for each in shown],
        "left_out": len(changed) - len(shown),
        "unchanged": len(seen) - len(changed),
        "has_diffs": any("diff" in each for each in changed.values()),
    }


def without_news(tx: Transaction, task: Task, goal: Goal) -> set[str]:
    """The ids of the goals whose results would bury the changes: unchanged sources, and batches."""
    seen = changes.seen_by(tx, task, None)
    quiet = {k for k, change in seen.items() if not (change["added"] or change["removed"])}
    of_items = select(Goal.id, Goal.item_id).filter_by(task_id=task.id).where(Goal.item_id > "")
    items = {name: item for name, item in tx.execute(of_items) if name in seen} if seen else {}
    batches = {name.rpartition(".")[0] for name, item in items.items() if name == item}
    return quiet | batches | {name for name, item in items.items() if item != goal.item_id}


def _lines(change: Change) -> Iterable[str]:
    if "diff" not in change:
        for each in change["added"]:
            yield f"+ {shorten(text_or_json(each), _LINE_CHARS)}"
        return
    is_long = any(len(text) > _LINE_CHARS for sign, text in change["diff"] if sign in "+-")
    if is_long:  # Cut short, two long lines would look the same.
        yield from (f"~ {in_words(runs)}" for runs in comparison.by_word(change["diff"]))
    for sign, text in change["diff"]:
        length = _LINE_CHARS if sign in "+-" else _CONTEXT_CHARS
        shown = text if len(text) <= length else f"{text[:length]}…"
        yield f"{sign} {' / '.join(shown.splitlines())}".rstrip()


def _fitted(lines: Iterable[str], room: int) -> dict[str, Any]:
    kept, left_out = [], 0
    for line in lines:
        if room > 0:
            kept.append(line if len(line) <= room else f"{line[: max(room, _CONTEXT_CHARS)]}…")
        left_out += room <= 0
        room -= len(line) + 1
    return {"lines": kept, "lines_left_out": left_out}
