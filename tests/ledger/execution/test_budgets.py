"""What a cycle has used, and the pause at its budget."""

import pytest

from long_term_task.ledger.db.models import Event
from long_term_task.templates import message
from tests.ledger.execution.turns import assignment, set_back, spend
from tests.ledger.helpers import goals
from tests.support import events_named


def messages(task, name):
    ids = [each["id"] for each in task.events() if each["event"] == name]
    with task._workspace.reading(task.id) as (tx, _):
        return [message.build(task._workspace.store, tx, tx.get(Event, each)) for each in ids]


def test_an_unknown_cost_is_not_zero(make):
    task = make(goals("a"), agent="codex")
    assert task.describe()["usage"] == {"usd": None, "tokens": None, "runs": 0}
    spend(task, tokens=1200)
    assert task.describe()["usage"] == {"usd": None, "tokens": 1200, "runs": 1}
    assert "- Used in this cycle: 1,200 tokens, 1 agent run\n" in task.report()


@pytest.mark.parametrize(
    ("kind", "limit", "each"), [("usd", 5, 0.5), ("tokens", 1000, 100), ("runs", 10, 1)]
)
def test_a_task_is_warned_once_and_paused_at_the_limit(make, kind, limit, each):
    task = make(goals("a"), agent="claude", budget={kind: limit})
    seen = []
    for _ in range(10):
        spend(task, **{kind: each})
        seen.append((len(events_named(task, "budget_warning")), task.describe()["status"]))
    assert seen == [*[(0, "idle")] * 7, (1, "idle"), (1, "idle"), (1, "paused")]
    (event,) = events_named(task, "budget_exceeded")
    assert (event["kind"], event["used"], event["limit"]) == (kind, limit, limit)


def test_work_stops_at_a_limit_of_money_but_the_last_allowed_run_finishes(make):
    assert spend(make(goals("a"), name="runs", agent="claude", budget={"runs": 1}))
    assert not spend(make(goals("a"), name="usd", agent="claude", budget={"usd": 1}), usd=1)


def test_a_raised_budget_goes_on_in_the_same_session(make, manager, clock):
    task = make(goals("a"), agent="claude", budget={"usd": 1})
    clock.advance(set_back(task, "unavailable"))
    spend(task, usd=1.5)
    make(goals("a"), agent="claude", budget={"usd": 4})
    manager.resume_task(task.id)
    assert task.describe()["status"] != "paused"
    assert (assignment(task).resume["id"], assignment(task).usd_left) == ("claude-1", 2.5)


def test_a_subtask_spends_its_parents_budget(make, manager):
    parent = make(goals("a"), agent="claude", budget={"tokens": 100})
    child = manager.create_subtask(parent.id, "part")
    assert not spend(child, tokens=150)
    assert parent.describe()["usage"]["tokens"] == 150
    assert [each.describe()["status"] for each in (parent, child)] == ["paused"] * 2


@pytest.mark.parametrize(
    ("lang", "amounts", "wait"),
    [
        ("en", "used $5.25 of $5.00", "job: at a usage limit until 2026-01-05 00:05+00:00"),
        ("zh", "已用 $5.25，上限为 $5.00", "job：用量已达上限，2026-01-05 00:05+00:00 继续"),
    ],
)
def test_a_message_says_how_much_or_how_long(make, clock, lang, amounts, wait):
    task = make(goals("a"), agent="claude", budget={"usd": 5}, lang=lang, timezone="UTC")
    set_back(task, "usage_limit")
    spend(task, usd=5.25)
    ((_, body),) = messages(task, "budget_exceeded")
    assert amounts in body
    assert f"ltt resume {task.id}" in body
    assert messages(task, "goal_deferred") == [(wait, "a\nIt said no.")]
