"""Each way in which a client ends, and the verdict that it gets."""

import json

import pytest

from long_term_task.ledger.execution.endings import SetBack
from tests.handlers.replay import codex_log, events_of, lines, recorded, unfinished


@pytest.mark.parametrize("name", ["success", "tool_call", "denied_success"])
def test_a_stated_success_is_done(replay, client, name):
    assert replay(client, recorded(client, name)).result == "Wrote notes.md."


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("usage_limit", "usage_limit"),
        ("rate_limit", "unavailable"),
        ("overloaded", "unavailable"),
        ("server_error", "unavailable"),
        ("overflow", "context_overflow"),
    ],
)
def test_what_is_not_the_goals_fault_is_a_setback(replay, client, name, reason):
    assert replay(client, recorded(client, name)).reason == reason


def test_claude_gives_a_limits_reset_in_its_stream(replay):
    play = recorded("claude", "usage_limit")
    limits = [each["rate_limit_info"] for each in events_of(play) if "rate_limit_info" in each]
    assert replay("claude", play).reset_at == limits[-1]["resetsAt"]


@pytest.mark.parametrize(("weekly", "reset_at"), [(40, 1000), (100, 9000)])
def test_codex_gives_a_limits_reset_in_its_log(replay, weekly, reset_at):
    windows = {
        "primary": {"used_percent": 100.0, "resets_at": 1000},
        "secondary": {"used_percent": weekly, "resets_at": 9000},
    }
    play = codex_log(recorded("codex", "usage_limit"), rate_limits=windows)
    assert replay("codex", play).reset_at == reset_at


def test_with_no_network_claude_gives_up_and_codex_is_stopped(replay):
    assert replay("claude", recorded("claude", "no_network")).reason == "unavailable"
    play = recorded("codex", "no_network", hangs=True)
    play["stdout"] += lines(events_of(play)[-1:]) * 2
    assert replay("codex", play).reason == "unavailable"


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("not_logged_in", "login"), ("bad_key", "login"), ("no_credit", "Add credit")],
)
def test_what_needs_a_person_is_final(replay, client, name, remedy):
    failure = replay(client, recorded(client, name))
    assert failure.is_final and remedy in failure.error


def test_claude_is_not_left_to_retry_a_refused_key(replay):
    init, retry = events_of(recorded("claude", "bad_key"))[:2]
    stdout = lines([init, *(retry | {"attempt": n} for n in (1, 2, 3))])
    assert replay("claude", {"stdout": stdout, "hangs": True}).is_final


@pytest.mark.parametrize("agent", ["claude", "codex", "openclaw", ["mine"]])
def test_a_missing_agent_is_final_and_costs_no_run(replay, tmp_path, agent):
    replay.env["PATH"] = str(tmp_path / "empty")
    failure = replay(agent)
    assert failure.is_final and "could not start" in failure.error and "Install it" in failure.error
    assert replay.usage["runs"] == 0


@pytest.mark.parametrize("name", ["denied", "denied_gave_up"])
def test_a_denial_names_the_tool_and_the_argument_that_allows_it(replay, client, name):
    failure = replay(client, recorded(client, name))
    named = {
        "claude": ["Bash (touch notes.md)", "--allowedTools Bash"],
        "codex": ["shell", "--sandbox workspace-write"],
    }
    assert all(each in failure.error for each in named[client]) and not failure.is_final


@pytest.mark.parametrize("name", ["denied", "empty"])
def test_a_denial_or_an_empty_answer_is_done_only_if_the_check_passes(replay, client, name):
    play = recorded(client, name)
    doubt = replay(client, play).error
    assert replay(client, play, check="false").error.startswith(f"{doubt}\nThe check exited")
    assert replay(client, play, check="true").findings == []


def test_an_agent_that_says_it_failed_is_believed_over_the_check(replay, client):
    assert "I may not" in replay(client, recorded(client, "gave_up"), check="true").error


def test_any_agents_empty_answer_is_not_done_unless_it_wrote_its_output(replay):
    assert "empty" in replay(["mine"], {"stdout": "\n"}).error
    assert replay(["mine"], {"files": {"$LTT_OUTPUT": '{"result": 1}'}}).result == 1


def test_a_file_that_quotes_an_error_is_not_an_error(replay, client):
    quoted = json.dumps(recorded(client, "usage_limit")["stdout"])[1:-1]
    play = recorded(client, "tool_call")
    play["stdout"] = play["stdout"].replace("第三页", quoted)
    assert replay(client, play).result == "Wrote notes.md."
    crashed = replay(client, {"stderr": "You've hit your usage limit.", "exit_code": 1})
    assert "status 1" in crashed.error and not crashed.is_final


def test_other_errors_are_ordinary_failures(replay):
    assert "error_max_turns" in replay("claude", recorded("claude", "max_turns")).error
    assert "Out of ink" in replay(["mine"], {"stdout": "Out of ink", "exit_code": 3}).error


def test_a_time_out_is_the_goals_failure_unless_the_client_was_retrying(replay):
    assert "timed out" in replay("claude", unfinished("claude"), timeout="1s").error
    retrying = {"stdout": lines(events_of(recorded("claude", "overloaded"))[:2]), "hangs": True}
    assert isinstance(replay("claude", retrying, timeout="2s"), SetBack)


@pytest.mark.parametrize("odd", [None, 3, "text", [None], {"content": 3, "usage": "?", "id": []}])
def test_events_of_an_unexpected_shape_are_passed_over(replay, client, odd):
    events = events_of(recorded(client, "tool_call"))
    bent = [dict.fromkeys(each, odd) | {"type": each["type"]} for each in events[:-1]]
    stdout = lines([*bent, {"type": odd}, *events])
    assert replay(client, {"stdout": stdout}).result == "Wrote notes.md."


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        ("⚠️ mock/m request failed (authentication failed, HTTP 401). Re-authenticate", True),
        ("⚠️ mock (m) returned a billing error — your API key has run out of credits", True),
        ("⚠️ mock/m request failed (provider overloaded, HTTP 529).", "unavailable"),
        ("⚠️ mock/m request failed (model not found, HTTP 404).", False),
    ],
)
def test_openclaws_error_is_read_from_its_own_message(replay, message, ending):
    error = {"message": message, "kind": "exception"}
    envelope = {"ok": False, "status": "error", "final": "HTTP 401", "error": error}
    outcome = replay("openclaw", {"stdout": json.dumps(envelope, indent=2), "exit_code": 1})
    assert (outcome.reason if isinstance(outcome, SetBack) else outcome.is_final) == ending
