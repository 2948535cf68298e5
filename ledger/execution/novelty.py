"""`only_new`: what is new in a goal's result, and when it has been dealt with.

A new item is `pending`, and is kept whole until a completed cycle has dealt with it. So it comes
again after a crash or a failure, even if its source no longer has it. A result that is no list is
compared with the last one that was dealt with, and has one row, which counts its failures.
"""

from __future__ import annotations

import json
from collections import Counter
from itertools import accumulate
from typing import Any

from sqlalchemy import Select, select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import SETTLED, Goal, SeenItem, Source, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import ItemGivenUp
from long_term_task.ledger.execution import (
    changes,
    comparison,
    earlier_readings,
    identities,
    sources,
)
from long_term_task.ledger.execution.changes import Change
from long_term_task.ledger.execution.comparison import Reading
from long_term_task.ledger.plans import batches, graph
from long_term_task.ledger.specs import kinds, spec
from long_term_task.log import ignoring
from long_term_task.text import label_of

_MOST_FAILED_CYCLES = 3
_WHOLE_VALUE = ""
_RECENT_ITEMS = 1000
_HAS_ONLY_NEW = Goal.settings["only_new"].as_string().is_not(None)


def keep_new(
    tx: Transaction, task: Task, goal: Goal, result: Any, reading: Reading | None = None
) -> Any:
    """Record how the source has changed, and cut a list down to what is to be worked on."""
    row = sources.visit(tx, task, goal)
    reading = reading or {"value": result, "form": "data", "memory": {}}
    is_selection = reading["form"] == "selection" and goal.settings["only_new"] is True
    last = sources.last_reading(tx, task, goal)
    if isinstance(result, list) and not is_selection:
        is_baseline = not row.latest_json and not _has_history(tx, task, row, of_items=True)
        if not (row.latest_json or is_baseline) and reading["form"] == "feed":
            _adopt_old_ids(tx, task, goal, result, reading)
        count = len(result)
        result, fresh = _new_items(tx, task, goal, result)
        if row.latest_json and not last:  # Another address or `select`, and no item in common.
            is_baseline = len(fresh) == count
        change = changes.of_additions(row, result, is_baseline=is_baseline)
        news = change | {"added": fresh}
        kept: Reading = {"value": [], "form": reading["form"], "memory": reading["memory"]}
    else:
        kept = reading.copy()
        if reading["form"] not in ("page", "selection") or goal.settings["only_new"] is not True:
            compared = identities.compared(goal.settings["only_new"], result)
            kept["view"] = comparison.view_of(compared)
        change = _compare(tx, task, goal, row, kept)
        news = change
        if last and "view" in last:  # The owner knows that one, even if no goal has dealt with it.
            news = changes.of_lines(row, comparison.diff(last["view"], kept["view"]))
        if is_selection:
            result, _ = _new_items(tx, task, goal, _added_texts(kept, change), again=True)
    sources.keep_reading(row, goal, kept)
    changes.keep(row, change)
    has_items = isinstance(result, list) and bool(result)
    row.has_news = has_items or bool(change["added"] or change["removed"])
    if not row.has_news and sources.settled_view(row, goal) is None:
        sources.settle(row)
    sources.note_working(tx, task, goal, row)
    if (news["added"] or news["removed"]) and not news["baseline"]:
        is_taken_up = row.has_news and _is_taken_up(tx, task, goal)
        changes.announce(tx, task, goal, news, is_taken_up=is_taken_up)
    return result


def recent_digests(tx: Transaction, task: Task, goal: Goal) -> list[str]:
    rows = _rows(task, sources.key_of(goal)).with_only_columns(SeenItem.digest)
    newest = rows.order_by(SeenItem.updated_at.desc(), SeenItem.position)
    return list(tx.scalars(newest.limit(_RECENT_ITEMS)))


def _compare(tx: Transaction, task: Task, goal: Goal, row: Source, reading: Reading) -> Change:
    view, old = reading["view"], sources.settled_view(row, goal)
    if old is None and not row.latest_json and _has_history(tx, task, row):  # Of release 1.1.
        last = tx.get(SeenItem, (task.id, row.key, _WHOLE_VALUE))
        if last and last.item_json == _whole_digest(goal, reading["value"]):
            old = view
        elif reading["form"] in ("page", "selection"):
            old = earlier_readings.as_view(tx, task, goal, reading)
        elif goal.previous_json:
            before = json.loads(goal.previous_json)
            with ignoring("compare with the last result", InvalidInputError):
                old = comparison.view_of(identities.compared(goal.settings["only_new"], before))
        if old is not None:
            sources.keep_reading(row, goal, reading | {"view": old})
            sources.settle(row)
    if old is None:
        return changes.of_additions(row, comparison.lines_of(view), is_baseline=True)
    return changes.of_lines(row, comparison.diff(old, view))


def _adopt_old_ids(
    tx: Transaction, task: Task, goal: Goal, items: list[Any], reading: Reading
) -> None:
    """Release 1.1 knew an item by a shared guid, or without its date. One that it had is seen."""
    source, only_new = sources.key_of(goal), goal.settings["only_new"]
    old_ids = {each[4]: each[5] for each in reading["memory"].get("items", ())}
    for item in items:
        if isinstance(item, dict) and (old_id := old_ids.get(str(item.get("id")))):
            old, new = (
                identities.of_item(only_new, each) for each in (item | {"id": old_id}, item)
            )
            had = tx.get(SeenItem, (task.id, source, old))
            if had and not tx.get(SeenItem, (task.id, source, new)):
                key = {"task_id": task.id, "source": source, "digest": new}
                tx.add(SeenItem(**key, state="seen", position=0, updated_at=tx.now))


def _added_texts(reading: Reading, change: Change) -> list[str]:
    left, texts = Counter(change["added"]), []
    for text, line in zip(reading["value"], comparison.lines_of(reading["view"]), strict=True):
        if left[line]:
            left[line] -= 1
            texts.append(text)
    return texts


def _new_items(
    tx: Transaction, task: Task, goal: Goal, items: list[Any], *, again: bool = False
) -> tuple[list[Any], list[Any]]:
    """What is to be worked on, and those of `items` that were never seen, or count `again`.

    The work is what earlier cycles left undone, and then the new. What doesn't fit in one result,
    or in the goal's batches, stays pending for later cycles.
    """
    source = sources.key_of(goal)
    given: dict[str, Any] = {}
    for item in items:
        given.setdefault(identities.of_item(goal.settings["only_new"], item), item)
    digests, known = list(given), dict[str, SeenItem]()
    for asked in limits.in_portions(digests):
        some = SeenItem.digest.in_(asked)
        known |= {each.digest: each for each in tx.scalars(_rows(task, source).where(some))}
    rows = _pending(tx, task, source)
    fresh = [d for d in digests if d not in known or (again and known[d].state != "pending")]
    for digest in fresh:
        rows.append(known.get(digest) or SeenItem(task_id=task.id, source=source, digest=digest))
        rows[-1].state, rows[-1].failures = "pending", 0
    for position, row in enumerate(rows):
        row.position, row.updated_at = position, tx.now
        if row.digest in given:
            row.item_json = limits.require_json(given[row.digest], "An item")
            size, remedy = _size(row), "Keep less of it, as `select` does."
            limits.require_within(size, limits.RESULT_BYTES, "An item", "bytes (1 MiB)", remedy)
    tx.add_all(rows)
    fitting = sum(total <= limits.RESULT_BYTES for total in accumulate(map(_size, rows)))
    portion = rows[:fitting][: batches.room_for_items(tx, task, goal)]
    if left := len(rows) - len(portion):
        tx.log("items_held_back", task=task.id, goal=goal.id, items=left)
    return [json.loads(row.item_json or "null") for row in portion], [given[d] for d in fresh]


def _size(row: SeenItem) -> int:
    """With its share of the list's commas and brackets."""
    return len((row.item_json or "null").encode()) + 2


def is_nothing_new(tx: Transaction, task: Task, finished: Goal) -> bool:
    """Whether this goal and every other with `only_new` have run and found nothing."""
    if not finished.settings.get("only_new") or _has_news(tx, task, finished):
        return False
    # This runs after each of a thousand pages, so the plan is read only after the last.
    to_come = select(Goal.key).filter_by(task_id=task.id, status="todo").where(_HAS_ONLY_NEW)
    if tx.scalar(to_come.where(Goal.kind != "batch").limit(1)):
        return False
    goals = [goal for goal in graph.all_goals(tx, task) if goal.status != "dropped"]
    if any(goal.kind == "batch" and not goal.handed_in and _has_only_new(goal) for goal in goals):
        return False
    return _is_quiet(tx, task, goals)


def needless_steps(tx: Transaction, task: Task, finished: Goal) -> list[Goal]:
    """The goals of its item, if every one of them with `only_new` has found nothing."""
    if not (finished.item_id and finished.settings.get("only_new")):
        return []
    steps = list(tx.scalars(select(Goal).filter_by(task_id=task.id, item_id=finished.item_id)))
    if all(each.status in SETTLED for each in steps) or not _is_quiet(tx, task, steps):
        return []
    return sorted(steps, key=lambda goal: goal.position)


def _is_quiet(tx: Transaction, task: Task, goals: list[Goal]) -> bool:
    """A broken source that the cycle goes on without has no news, and is told of by itself."""
    if _any_failed(goals):
        broken = sources.passed_over(tx, task)
        left_out = {x for g in goals if g.id in broken for x in graph.with_descendants(g, goals)}
        goals = [goal for goal in goals if goal not in left_out or goal.result_json]
    return not _any_failed(goals) and not any(
        goal.status != "done" or not goal.result_json or _has_news(tx, task, goal)
        for goal in _watching(goals)
    )


def _is_taken_up(tx: Transaction, task: Task, source: Goal) -> bool:
    """Whether a later goal does more than fetch."""

    def does_work(goal: Goal) -> bool:
        if goal.kind == "batch":
            return not all(each.fetch or each.goals for each, _, _ in spec.walk([goal.spec]))
        return goal.kind != "group" and not kinds.KINDS[goal.kind].only_reads

    goals = [goal for goal in graph.all_goals(tx, task) if goal.status != "dropped"]
    return any(does_work(goal) for goal in _fed_by(task, goals, source) if not goal.handed_in)


def close_cycle(tx: Transaction, task: Task, *, is_complete: bool) -> None:
    """Mark what has been dealt with. A cycle that is left unfinished only counts its failures."""
    if not tx.scalar(select(Goal.key).filter_by(task_id=task.id).where(_HAS_ONLY_NEW).limit(1)):
        return
    goals = graph.all_goals(tx, task)
    begun = {goal.item_id for goal in goals if goal.result_json or goal.has_failed}
    skipped = {g for g in goals if g.item_id == g.id and g.id not in begun and g.status == "done"}
    has_failures = _any_failed(goals)
    broken = sources.passed_over(tx, task) if has_failures else set()
    for source in _watching(goals):
        if source.status != "done" or not source.result_json or not _has_news(tx, task, source):
            continue
        later = _fed_by(task, goals, source) if has_failures or skipped else []
        later = [goal for goal in later if broken.isdisjoint({goal.id, goal.item_id or goal.id})]
        failed = [goal for goal in later if goal.has_failed or goal.status == "failed"]
        if isinstance(source.result, list):
            left = [goal for goal in later if goal in skipped]
            _close_items(tx, task, source, later, failed, left, is_complete)
            is_settled = is_complete  # The items that failed are still pending.
        else:
            is_settled = _close_value(tx, task, source, failed, is_complete)
        if is_settled and (row := sources.find(tx, task, source)):
            sources.settle(row)


def _fed_by(task: Task, goals: list[Goal], source: Goal) -> list[Goal]:
    """What follows it, but for other sources that only read, and their own batches' items."""
    readers = (g for g in _watching(goals) if kinds.KINDS[g.kind].only_reads)
    others = {g.id for g in readers if not g.item_id} - {source.id}
    others |= {g.id for g in goals if g.kind == "batch" and str(g.settings["for_each"]) in others}
    return [
        goal
        for goal in graph.following(task, goals, source)
        if (graph.batch_id(goal) or goal.id) not in others
    ]


def _close_items(
    tx: Transaction,
    task: Task,
    source: Goal,
    later: list[Goal],
    failed: list[Goal],
    skipped: list[Goal],
    is_complete: bool,
) -> None:
    """A failure that can't be traced counts against all items with no work of their own."""
    portion = len(source.result)
    rows = {r.digest: r for r in _pending(tx, task, sources.key_of(source)) if r.position < portion}
    errors: dict[str, str | None] = {}
    untraced = None
    for goal in failed:
        traced = _traces(source, goal, rows)
        errors |= dict.fromkeys(traced, goal.last_error)
        untraced = untraced or (None if traced else goal)
    items = (goal for goal in later if untraced and goal.item_id == goal.id)
    worked_on = {digest for goal in items for digest in _traces(source, goal, rows)}
    not_begun = {digest for goal in skipped for digest in _traces(source, goal, rows)}
    for digest, row in rows.items():
        if digest in errors:
            _count_failure(tx, task, source, row, errors[digest])
        elif untraced and digest not in worked_on:
            _count_failure(tx, task, source, row, untraced.last_error)
        elif is_complete and digest not in not_begun:
            row.state, row.item_json = "seen", None


def _close_value(
    tx: Transaction, task: Task, source: Goal, failed: list[Goal], is_complete: bool
) -> bool:
    """True if the value has been dealt with, or given up on."""
    key = {"task_id": task.id, "source": sources.key_of(source), "digest": _WHOLE_VALUE}
    row = tx.get(SeenItem, key) or SeenItem(**key, state="seen", position=0, failures=0)
    row.updated_at = tx.now
    tx.add(row)
    if _count_failure(tx, task, source, row, failed[0].last_error) if failed else is_complete:
        row.state, row.item_json, row.failures = "seen", _whole_digest(source, source.result), 0
        return True
    return False


def _count_failure(
    tx: Transaction, task: Task, source: Goal, row: SeenItem, error: str | None
) -> bool:
    """Once a cycle, however often that is completed. True if ltt gives up on the item."""
    row.failures += row.failed_cycle != task.cycle
    row.failed_cycle = task.cycle
    if row.failures < _MOST_FAILED_CYCLES:
        return False
    row.state = "given_up"
    item = json.loads(row.item_json or "null") if row.digest else source.result
    data: ItemGivenUp = {
        "goal_id": source.id,
        "title": source.title,
        "item": label_of(item),
        "error": error or "",
    }
    events.emit(tx, task, item_given_up=data)
    return True


def _has_news(tx: Transaction, task: Task, goal: Goal) -> bool:
    if row := sources.find(tx, task, goal):
        return row.has_news
    return goal.result_json != "[]"  # Release 1.1 did it, in a cycle that is still open.


def _has_history(tx: Transaction, task: Task, row: Source, *, of_items: bool = False) -> bool:
    """Release 1.1 read some feeds as one value, so it knows none of their items."""
    digests = _rows(task, row.key).with_only_columns(SeenItem.digest)
    digests = digests.where(SeenItem.digest != _WHOLE_VALUE) if of_items else digests
    return tx.scalar(digests.limit(1)) is not None


def _whole_digest(goal: Goal, value: Any) -> str:
    return json.dumps(identities.digest(identities.compared(goal.settings["only_new"], value)))


def _traces(source: Goal, goal: Goal, rows: dict[str, SeenItem]) -> set[str]:
    """The digest of this goal's item, or else those of the items from which it may be made."""
    item = sources.item_of(goal)
    with ignoring("take a batch's item for its source's", InvalidInputError):
        if (own := identities.of_item(source.settings["only_new"], item)) in rows:
            return {own}
    return rows.keys() & map(identities.digest, identities.parts_of(item))


def _watching(goals: list[Goal]) -> list[Goal]:
    return [goal for goal in goals if goal.kind != "batch" and goal.settings.get("only_new")]


def _has_only_new(batch: Goal) -> bool:
    return any(each.only_new for each, _, _ in spec.walk([batch.spec]))


def _any_failed(goals: list[Goal]) -> bool:
    return any(goal.has_failed or goal.status == "failed" for goal in goals)


def _rows(task: Task, source: str) -> Select[SeenItem]:
    return select(SeenItem).filter_by(task_id=task.id, source=source)


def _pending(tx: Transaction, task: Task, source: str) -> list[SeenItem]:
    return sorted(
        tx.scalars(_rows(task, source).filter_by(state="pending")), key=lambda row: row.position
    )
