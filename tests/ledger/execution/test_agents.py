"""How long a goal waits for a limited or unavailable agent, and who tries it next."""

import pytest

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import agents, attempts
from tests.ledger.execution.turns import assignment, on_goal, set_back
from tests.ledger.helpers import goals, statuses
from tests.support import events_named

HOUR = 3600


@pytest.fixture
def task(clock, make):
    return make(goals("a"), agent="claude")


def has_to_wait(task):
    return on_goal(task, "a", agents.defer_if_none_is_free)


def test_a_limit_is_waited_out_until_a_minute_after_its_reset(task, clock):
    assert set_back(task, "usage_limit", clock.now + 2 * HOUR) == 2 * HOUR + 60
    (event,) = events_named(task, "goal_deferred")
    assert (event["reason"], event["until"][:16]) == ("usage_limit", "2026-01-05T02:01")
    (goal,) = task.describe()["goals"]
    assert (goal["deferred_for"], goal["session_id"]) == ("usage_limit", "claude-1")


@pytest.mark.parametrize("offset", [None, -HOUR, 400 * 24 * HOUR])
def test_a_limit_with_no_credible_reset_has_growing_pauses_and_never_fails(task, clock, offset):
    pauses = []
    for _ in range(12):
        pauses.append(set_back(task, "usage_limit", offset and clock.now + offset))
        clock.advance(pauses[-1])
    assert pauses == [300, 600, 1200, 2400, 4800, *[7200] * 7]
    assert events_named(task, "task_failed") == []


def test_an_outage_fails_the_goal_only_after_hours_of_tries(task, clock):
    began = clock.now
    while pause := set_back(task, "unavailable"):
        clock.advance(pause)
        assert clock.now - began < 7 * HOUR
    assert clock.now - began >= 6 * HOUR
    assert statuses(task) == {"a": "failed"}


def test_a_nights_sleep_between_two_tries_does_not_fail_the_goal(task, clock):
    set_back(task, "unavailable")
    clock.sleep(10 * HOUR)
    assert set_back(task, "unavailable") == 60


def test_other_goals_of_a_limited_agent_wait_too_and_other_agents_do_not(task, make, clock):
    set_back(task, "usage_limit", clock.now + HOUR)
    assert has_to_wait(make(goals("a"), name="same", agent="claude --model small"))
    assert not has_to_wait(make(goals("a"), name="other", agent="codex"))
    clock.advance(HOUR + 60)
    assert not has_to_wait(task)


def test_a_person_can_have_a_limited_agent_tried_at_once(task, clock):
    set_back(task, "usage_limit", clock.now + HOUR)
    on_goal(task, "a", lambda tx, row, _: agents.try_at_once(tx, row))
    assert not has_to_wait(task)
    assert task.describe()["goals"][0]["deferred_for"] is None


def test_the_fallback_carries_on_until_the_agent_is_free_and_each_keeps_its_session(clock, make):
    task = make(goals("a"), agent="claude", fallback="codex")
    assert set_back(task, "usage_limit", clock.now + HOUR) == 1
    second = assignment(task)
    assert (second.agent, second.resume, second.done_so_far) == ("codex", None, "claude did this")
    assert set_back(task, "usage_limit", clock.now + 3 * HOUR) == HOUR + 60
    clock.advance(HOUR + 60)
    third = assignment(task)
    assert (third.agent, third.resume["id"], third.was_taken_over) == ("claude", "claude-1", True)


def test_an_overflow_gets_a_fresh_session_but_not_for_ever(task):
    for _ in range(3):
        set_back(task, "context_overflow")
        assert (assignment(task).resume, assignment(task).done_so_far) == (None, "claude did this")
    assert events_named(task, "task_failed") == []
    set_back(task, "context_overflow")
    assert "Split the goal" in events_named(task, "task_failed")[0]["error"]


def test_outages_between_healthy_attempts_do_not_add_up(task, clock):
    def not_now(tx, row, goal):
        attempts.defer(tx, row, attempts.begin(tx, row, goal), tx.now, "requested")

    for _ in range(10):
        assert set_back(task, "unavailable") == 30
        on_goal(task, "a", not_now)
        clock.advance(24 * HOUR)


def test_a_fallback_must_not_share_its_agents_limit(make):
    with pytest.raises(InvalidInputError, match="would never run"):
        make(goals("a"), agent="claude", fallback="claude --model small")
    task = make(goals("a"), agent="claude", fallback="claude --settings other.json")
    set_back(task, "usage_limit")
    assert assignment(task).agent == "claude --settings other.json"
