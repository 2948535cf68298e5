"""Whose word each finished goal is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import cast

from sqlalchemy import func, select

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import kinds
from long_term_task.ledger.types import Confirmation, Ticks

# Each kind's words in a tally, and beside one goal.
_WORDS = {
    "en": {
        "check": ("{} checked", "checked"),
        "verifier": ("{} verified", "verified"),
        "person": ("{} approved", "approved"),
        "agent": ("{} on the agent's word", "the agent's word"),
        "command": ("{} on the command's word", "the command's word"),
        "ticked": ("{} ticked in the file", "ticked in the file"),
        "skipped": ("{} skipped", "skipped"),
    },
    "zh": {
        "check": ("{} 个通过检查", "通过检查"),
        "verifier": ("{} 个通过验证", "通过验证"),
        "person": ("{} 个经人批准", "已批准"),
        "agent": ("{} 个仅凭智能体自述", "智能体自述"),
        "command": ("{} 个仅凭命令自报", "命令自报"),
        "ticked": ("{} 个在文件中勾选", "文件中勾选"),
        "skipped": ("{} 个已跳过", "已跳过"),
    },
}
_FRAMES = {"en": ("{} done: {}", ", ", "; "), "zh": ("完成 {} 个：{}", "，", "；")}
_COMMANDS = kinds.done_by("command")


def confirmation(kind: str, stored: Confirmation | None) -> Confirmation | None:
    """For a goal that was done. Only a person ever completes an approval."""
    return "person" if kind == "approval" else stored


def word_of(kind: str, stored: Confirmation | None, is_ticked: bool | None) -> str:
    """A key of `Ticks`, for a goal that was done. A caller is an agent in a conversation."""
    unconfirmed = "ticked" if is_ticked else "command" if kind in _COMMANDS else "agent"
    return confirmation(kind, stored) or unconfirmed


def count(tx: Transaction, task_ids: Collection[str]) -> Mapping[str, Ticks]:
    columns = (Goal.task_id, Goal.kind, Goal.confirmed_by, Goal.is_ticked)
    by = (*columns, Goal.result_json.is_not(None))
    query = select(*by, func.count()).filter_by(status="done", has_failed=None).group_by(*by)
    counts, ids = defaultdict[str, Counter[str]](Counter), list(task_ids)
    with_subtasks = set[str]()
    for portion in limits.in_portions(ids):
        some = query.where(Goal.task_id.in_(portion), Goal.kind != "batch")
        for task_id, kind, stored, is_ticked, was_done, goals in tx.execute(some):
            if kind != "group":
                word = word_of(kind, stored, is_ticked) if was_done else "skipped"
                counts[task_id][word] += goals
            elif was_done:
                with_subtasks.add(task_id)
    for task_id in with_subtasks:
        counts[task_id].update(_words_of_groups(tx, tx.get_one(Task, task_id)))
    return {each: cast(Ticks, {key: counts[each][key] for key in _WORDS["en"]}) for each in ids}


def _words_of_groups(tx: Transaction, task: Task) -> Iterator[str]:
    """A group with a result did work of its own, and then waited for the subtasks that it made."""
    query = select(Goal.settings, Goal.confirmed_by, Goal.is_ticked)
    done = query.filter_by(task_id=task.id, kind="group", status="done", has_failed=None)
    for settings, stored, is_ticked in tx.execute(done.where(Goal.result_json.is_not(None))):
        yield word_of(graph.own_kind(settings, task.spec), stored, is_ticked)


def in_words(ticks: Ticks, lang: str = "en") -> str:
    """Such as `7 done: 5 checked, 2 on the agent's word`. Empty if nothing is finished."""
    counts = cast(dict[str, int], dict(ticks))
    frame, comma, semicolon = _FRAMES[lang]
    parts = {key: _WORDS[lang][key][0].format(n) for key, n in counts.items() if n}
    skipped = parts.pop("skipped", "")
    done = parts and frame.format(sum(map(counts.__getitem__, parts)), comma.join(parts.values()))
    return semicolon.join(each for each in (done, skipped) if each)


def label(word: str, lang: str = "en") -> str:
    return _WORDS[lang][word][1]
