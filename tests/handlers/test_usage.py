"""What an attempt reports that it used, and how a budget stops it."""

import json

import pytest

from long_term_task.ledger.execution.endings import Failed, OverBudget
from tests.handlers.replay import (
    answering,
    codex_log,
    events_of,
    lines,
    recorded,
    session_of,
    unfinished,
)


def test_a_run_is_counted_at_its_start_and_an_unknown_cost_is_not_zero(replay, client):
    replay(client, recorded(client, "tool_call"))
    assert replay.recorder.usages[0] == {"usd": None, "tokens": None, "runs": 1}
    assert replay.usage == {
        "usd": {"claude": 0.01, "codex": None}[client],
        "tokens": 2100,
        "runs": 1,
    }


@pytest.mark.parametrize(("usd_before", "usd"), [(0.01, 0.005), (0, 0.015)])
def test_a_resumed_run_counts_only_what_was_not_yet_counted(replay, client, usd_before, usd):
    play = recorded(client, "resume")
    session = {"agent": client, "id": session_of(play), "tokens": 2100, "usd": usd_before}
    replay(client, play, assigned={"resume": session})
    assert replay.usage["tokens"] == 1050
    stored = replay.recorder.sessions[-1]
    if client == "claude":
        assert (replay.usage["usd"], stored["usd"]) == pytest.approx((usd, 0.015))
    else:
        assert stored["tokens"] == 3150


def test_a_message_in_several_blocks_is_counted_once(replay):
    init, step = events_of(recorded("claude", "tool_call"))[:2]
    replay("claude", {"stdout": lines([init, step, step]), "exit_code": 1})
    assert replay.usage == {"usd": None, "tokens": 1001, "runs": 1}


def test_a_spent_budget_stops_a_working_agent(replay, client):
    used = {"total_token_usage": {"input_tokens": 1000, "output_tokens": 1}}
    replay.recorder.token_limit = 1000
    play = codex_log(unfinished(client), info=used)
    assert replay(client, play, assigned={"tokens_left": 1000}) == OverBudget()
    assert replay.usage["tokens"] == 1001
    assert replay.recorder.sessions[-1]["id"] == session_of(play)


def test_a_complete_answer_is_kept_though_it_spent_the_budget(replay, client):
    replay.recorder.token_limit = 10
    output = replay(client, recorded(client, "success"), assigned={"tokens_left": 10})
    assert output.result == "Wrote notes.md."


def test_an_answer_that_met_claudes_cap_is_kept(replay):
    events = (
        events_of(recorded("claude", "success"))[:2] + events_of(recorded("claude", "budget"))[-1:]
    )
    play = {"stdout": lines(events), "exit_code": 1}
    assert replay("claude", play, assigned={"usd_left": 0.01}).result == "Wrote notes.md."


@pytest.mark.parametrize(
    ("own", "left", "cap", "ending"),
    [
        ("", 0.01, 0.01, OverBudget),
        ("--max-budget-usd 5", 0.01, 0.01, OverBudget),
        ("--max-budget-usd 0.01", 5, 0.01, Failed),
        ("--max-budget-usd 0.01", None, 0.01, Failed),
    ],
)
def test_claude_gets_the_lower_of_two_caps(replay, own, left, cap, ending):
    outcome = replay(f"claude {own}", recorded("claude", "budget"), assigned={"usd_left": left})
    name, value = replay.calls[0]["argv"][-2:]
    assert (name, float(value), type(outcome)) == ("--max-budget-usd", cap, ending)


def test_the_verifier_is_counted_and_gets_what_is_left(replay):
    plays = recorded("claude", "success"), answering("claude", passed=True)
    replay("claude", *plays, verify=True, assigned={"usd_left": 1})
    assert replay.usage == {"usd": 0.01, "tokens": 2100, "runs": 2}
    assert float(replay.calls[1]["argv"][-1]) == 0.995


@pytest.mark.parametrize("status", [0, 1, 75])
def test_a_command_may_give_its_usage_however_it_ends(replay, status):
    output = json.dumps({"usage": {"usd": 0.5, "tokens": 7}})
    replay(None, run=f"echo '{output}' > \"$LTT_OUTPUT\"; exit {status}")
    assert replay.recorder.usages == [{"usd": 0.5, "tokens": 7, "runs": 0}]


@pytest.mark.parametrize(
    "usage",
    [3, {"usd": -1}, {"usd": "1"}, {"usd": True}, {"usd": 1e99}, {"tokens": 1.5}, {"runs": 1}],
)
def test_a_bad_usage_is_refused(replay, usage):
    failure = replay(None, run=f"echo '{json.dumps({'usage': usage})}' > \"$LTT_OUTPUT\"")
    assert "Give dollars and whole tokens" in failure.error and not replay.recorder.usages


@pytest.mark.parametrize(
    ("returned", "is_output"),
    [
        ({"result": 1, "usage": {"tokens": 7}}, True),
        ({"usage": {"tokens": 7}}, False),
        ({"result": 1, "usage": {"prompt_tokens": 7}}, False),
        ({"result": 1, "usage": "daily"}, False),
    ],
)
def test_a_functions_own_usage_key_stays_a_part_of_its_result(replay, project, returned, is_output):
    (project / "steps.py").write_text(f"def go(_): return {returned}")
    assert replay(None, call="steps:go").result == (1 if is_output else returned)
    assert bool(replay.recorder.usages) == is_output
