"""`only_new`: which items a goal has had before.

A new item is `pending`, and is kept whole until a completed cycle has dealt with it. So it comes
again after a crash or a failure, even if its source no longer has it. A result that is no list has
one row, with the digest of the last value that was dealt with.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from sqlalchemy import Select, select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import Goal, SeenItem, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import ItemGivenUp
from long_term_task.ledger.plans import batches, graph
from long_term_task.ledger.specs import kinds, spec
from long_term_task.log import ignoring
from long_term_task.text import label_of

_MOST_FAILED_CYCLES = 3
_WHOLE_VALUE = ""
_LOOKED_UP_AT_ONCE = 500


def keep_new(tx: Transaction, task: Task, goal: Goal, result: Any) -> Any:
    """Of a list: what earlier cycles left undone, and then the items never seen.

    What doesn't fit in one result, or in the goal's batches, stays pending for later cycles.
    """
    if not isinstance(result, list):
        _digest(_identity(goal, result, is_item=False))
        return result
    source = _source(goal)
    given: dict[str, Any] = {}
    for item in result:
        given.setdefault(_digest(_identity(goal, item)), item)
    digests, known = list(given), set[str]()
    for start in range(0, len(digests), _LOOKED_UP_AT_ONCE):
        some = SeenItem.digest.in_(digests[start : start + _LOOKED_UP_AT_ONCE])
        known.update(tx.scalars(_rows(task, source).where(some).with_only_columns(SeenItem.digest)))
    rows = _pending(tx, task, source)
    for digest in digests:
        if digest not in known:
            rows.append(SeenItem(task_id=task.id, source=source, digest=digest, state="pending"))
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
    return [json.loads(row.item_json or "null") for row in portion]


def _size(row: SeenItem) -> int:
    """With its share of the list's commas and brackets."""
    return len((row.item_json or "null").encode()) + 2


def is_nothing_new(tx: Transaction, task: Task, finished: Goal) -> bool:
    """Whether this goal and every other with `only_new` have run and found nothing."""
    if _has_news(tx, task, finished):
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
    return sorted(steps, key=lambda goal: goal.position) if _is_quiet(tx, task, steps) else []


def _is_quiet(tx: Transaction, task: Task, goals: list[Goal]) -> bool:
    return not _any_failed(goals) and not any(
        goal.status != "done" or not goal.result_json or _has_news(tx, task, goal)
        for goal in _watching(goals)
    )


def close_cycle(tx: Transaction, task: Task, *, is_complete: bool) -> None:
    """Mark what has been dealt with. A cycle that is left unfinished only counts its failures."""
    has_any = select(Goal.key).filter_by(task_id=task.id)
    if not tx.scalar(has_any.where(Goal.settings["only_new"].as_string().is_not(None)).limit(1)):
        return
    goals = graph.all_goals(tx, task)
    begun = {goal.item_id for goal in goals if goal.result_json or goal.has_failed}
    skipped = {g for g in goals if g.item_id == g.id and g.id not in begun and g.status == "done"}
    for source in _watching(goals):
        if source.status != "done" or not source.result_json:
            continue
        later = _fed_by(task, goals, source) if _any_failed(goals) or skipped else []
        failed = [goal for goal in later if goal.has_failed or goal.status == "failed"]
        if isinstance(source.result, list):
            left = [goal for goal in later if goal in skipped]
            _close_items(tx, task, source, later, failed, left, is_complete)
        elif _has_news(tx, task, source):
            _close_value(tx, task, source, failed, is_complete)


def _fed_by(task: Task, goals: list[Goal], source: Goal) -> list[Goal]:
    """What follows it, but for other sources that only read, and their own batches' items."""
    readers = (g for g in _watching(goals) if kinds.KINDS[g.kind].only_reads)
    others = {g.id for g in readers if not g.item_id} - {source.id}
    others |= {g.id for g in goals if g.kind == "batch" and str(g.settings["for_each"]) in others}
    return [
        goal
        for goal in graph.following(task, goals, source)
        if (goal.item_id.rpartition(".")[0] if goal.item_id else goal.id) not in others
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
    rows = {r.digest: r for r in _pending(tx, task, _source(source)) if r.position < portion}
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
) -> None:
    key = {"task_id": task.id, "source": _source(source), "digest": _WHOLE_VALUE}
    row = tx.get(SeenItem, key) or SeenItem(**key, state="seen", position=0, failures=0)
    row.updated_at = tx.now
    tx.add(row)
    if _count_failure(tx, task, source, row, failed[0].last_error) if failed else is_complete:
        digest = _digest(_identity(source, source.result, is_item=False))
        row.state, row.item_json, row.failures = "seen", json.dumps(digest), 0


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
    if isinstance(result := goal.result, list):
        return bool(result)
    last = tx.get(SeenItem, (task.id, _source(goal), _WHOLE_VALUE))
    digest = _digest(_identity(goal, result, is_item=False))
    return last is None or last.item_json != json.dumps(digest)


def _identity(goal: Goal, value: Any, *, is_item: bool = True) -> Any:
    if (path := goal.settings["only_new"]) is True:
        own = value.get("id") if is_item and isinstance(value, dict) else None
        return value if own in (None, "") else own
    import jmespath

    if (found := jmespath.search(path, value)) in (None, ""):
        raise InvalidInputError(
            f"`only_new: {path}` finds nothing in {json.dumps(value, ensure_ascii=False)[:200]}. "
            "Correct the path."
        )
    return found


def _traces(source: Goal, goal: Goal, rows: dict[str, SeenItem]) -> set[str]:
    """The digest of this goal's item, or else those of the items from which it may be made."""
    item = json.loads(goal.item_json or "null")
    with ignoring("take a batch's item for its source's", InvalidInputError):
        if (own := _digest(_identity(source, item))) in rows:
            return {own}
    return rows.keys() & map(_digest, _parts(item))


def _parts(value: Any) -> Iterator[Any]:
    """The value and all that is in it, one of which is the id of an item that was copied."""
    left = [value]
    while left:
        yield (part := left.pop())
        left += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()


def _digest(identity: Any) -> str:
    """The id 7 is the id "7", since an agent that copies one may write either."""
    text = identity if isinstance(identity, str) else json.dumps(identity, sort_keys=True)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _source(goal: Goal) -> str:
    """Inside a batch, each item has a history of its own, wherever it is in the list."""
    if not goal.item_id:
        return goal.id
    step = goal.item_id.rpartition(".")[0] + goal.id.removeprefix(goal.item_id)
    return f"{step}:{_digest(json.loads(goal.item_json or 'null'))}"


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
