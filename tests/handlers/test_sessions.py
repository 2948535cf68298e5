"""Storing an agent's session, and resuming it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from long_term_task.ledger.execution import results
from long_term_task.ledger.execution.endings import OverBudget, Stopped
from tests.handlers.replay import answering, recorded, session_of, unfinished
from tests.support import events_named, wait_for

NOTES = "> Bash fetch-page-2"


def earlier(client, session_id="abc-1", **more):
    session = {"agent": client, "id": session_id, "notes": NOTES, "tokens": 0}
    return {"resume": session, "done_so_far": NOTES} | more


def test_the_session_and_the_log_are_kept_while_the_agent_works(replay, client):
    play, sessions = unfinished(client), replay.recorder.sessions
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(replay, client, play)
        try:
            wait_for(lambda: sessions and "第三页 is next" in sessions[-1]["notes"])
            assert "第三页 is next" in replay.log and not attempt.done()
        finally:
            replay.starter.stop.request("cancelled")
    assert attempt.result() == Stopped()
    assert (sessions[0]["agent"], sessions[0]["id"]) == (client, None)
    assert sessions[-1]["id"] == session_of(play)


@pytest.mark.parametrize("was_taken_over", [False, True])
def test_a_resumed_session_is_told_only_what_it_missed(replay, client, was_taken_over):
    assigned = earlier(client, was_taken_over=was_taken_over)
    replay(client, recorded(client, "resume"), assigned=assigned, settings={"lang": "en"})
    (call,) = replay.calls
    assert "resume abc-1" in " ".join(call["argv"])
    assert "Carry on" in call["prompt"]
    assert (NOTES in call["prompt"]) == was_taken_over
    assert replay.recorder.sessions[0]["id"] == "abc-1"


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_session_is_told_where_the_earlier_results_are(replay, client, monkeypatch, is_resumed):
    monkeypatch.setattr(results, "has_any", lambda *_: True)
    replay(client, recorded(client, "resume"), assigned=earlier(client) if is_resumed else None)
    (call,) = replay.calls
    assert call["env"]["LTT_INPUT"] in call["prompt"]


def test_a_lost_session_is_replaced_in_the_same_attempt(replay, client):
    plays = recorded(client, "resume_failed"), recorded(client, "success")
    assert replay(client, *plays, assigned=earlier(client)).result == "Wrote notes.md."
    fresh = replay.calls[1]
    assert "abc-1" not in fresh["argv"] and NOTES in fresh["prompt"]
    assert replay.recorder.sessions[-1]["id"] == session_of(plays[1])
    assert replay.usage["runs"] == 2


def test_it_is_replaced_only_once_and_only_within_the_budget(replay, client):
    lost = recorded(client, "resume_failed")
    assert "found" in replay(client, lost, assigned=earlier(client)).error
    assert len(replay.calls) == 2
    replay.recorder.run_limit = 1
    assert replay(client, lost, assigned=earlier(client)) == OverBudget()
    assert len(replay.calls) == 3 and replay.recorder.sessions[-1]["id"] is None


@pytest.mark.parametrize("name", ["overloaded", "not_logged_in", "gave_up"])
def test_a_session_that_ends_badly_for_another_reason_is_kept(replay, client, name):
    replay(client, recorded(client, name), assigned=earlier(client))
    assert len(replay.calls) == 1 and replay.recorder.sessions[-1]["id"]


@pytest.mark.parametrize(
    "agent",
    [
        "claude --resume own",
        "claude --continue",
        "claude --no-session-persistence",
        "codex resume --last",
        "codex --ephemeral",
    ],
)
def test_the_users_own_choice_of_session_stands(replay, agent):
    client = agent.split()[0]
    replay(agent, recorded(client, "success"), assigned=earlier(client))
    (call,) = replay.calls
    assert "abc-1" not in call["argv"] and NOTES in call["prompt"]


def test_a_limit_a_fallback_and_a_failed_check_each_reach_the_next_prompt(replay, make, run):
    check = '[ -e checked ] || { : > checked; echo "only $((1 + 1)) notes"; false; }'
    notes = {"title": "Notes", "agent": "claude", "check": check, "retry_delay": "0s"}
    task = make([{"title": "Fetch", "run": "echo paper-$((6 * 7))"}, notes], fallback="codex")
    done = answering("codex", success=True, result="written", findings=["X is 3."])
    replay.script(recorded("claude", "usage_limit"), done)
    assert run(task, replay.env) == "completed"
    first, fallback, resumed = replay.calls
    assert "paper-42" in first["prompt"] and "cat input.txt" not in first["prompt"]
    assert fallback["argv"][0] == "codex" and "cat input.txt" in fallback["prompt"]
    assert session_of(done) in resumed["argv"] and "only 2 notes" in resumed["prompt"]
    assert task.describe()["goals"][1]["result"] == "written"
    assert [each["text"] for each in task.finding_list()] == ["X is 3."]


def test_a_denial_still_counts_when_the_resumed_agent_only_repeats_itself(replay):
    replay("claude", recorded("claude", "denied"))
    assigned = {"resume": replay.recorder.sessions[-1]}
    assert "was denied" in replay("claude", recorded("claude", "prose"), assigned=assigned).error


def test_a_fallback_that_cannot_work_leaves_the_goal_waiting_for_its_agent(replay, make, run):
    task = make([{"title": "Notes", "agent": "claude"}], fallback="codex")
    replay.script(recorded("claude", "usage_limit"), recorded("codex", "not_logged_in"))
    assert run(task, replay.env) == "waiting"
    waited = events_named(task, "goal_deferred")[-1]
    assert waited["reason"] == "usage_limit" and "codex login" in waited["detail"]


def test_a_wrapper_that_writes_only_usage_does_not_finish_the_goal(replay):
    script = """echo '{"usage": {"tokens": 5}}' > "$LTT_OUTPUT"; echo '{"success": false}'"""
    assert "could not do it" in replay(["/bin/sh", "-c", script]).error
    assert replay.usage["tokens"] == 5
