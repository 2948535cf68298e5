"""Done needs a yes, and a stated failure always fails."""

import json
import os

import pytest

from long_term_task.handlers import statements
from long_term_task.handlers.answer import read_answer
from long_term_task.handlers.verdict import FailureWatch, declared_failure
from long_term_task.ledger.execution.endings import Failed, OverBudget
from tests.handlers.replay import answering, block, recorded, session_of

NO = '{"success": false, "error": "disk full"}'
WROTE = {"$LTT_OUTPUT": '{"result": 1}'}


@pytest.mark.parametrize(
    "said",
    [
        f"{NO}\nSorry about that.",
        f"I tried.\n{NO}",
        f"It ended as {NO}, sadly.",
        f"\ufeff{NO}\r\n",
        f'A 5" disk {{ and [ then {NO}',
        f"```json\n{NO}\n```\n```json\n{{}}\n```",
        f'{NO}\n{{"success": true}}',
        '{"success": "false", "error": "disk full"}',
        'So:\n{\n  "Error": "disk full",\n  "Success": 0\n}\nBye.',
        "{'success': False, 'error': 'disk full'}\nBye.",
        'So: {"success": false, "error": "disk full',
    ],
)
def test_agents_and_handlers_share_one_rule_for_a_stated_failure(said):
    assert "disk full" in read_answer(said).error
    assert "disk full" in declared_failure(said).error


@pytest.mark.parametrize(
    "said",
    [
        json.dumps({"success": True, "result": NO}),
        json.dumps({"success": True, "result": json.loads(NO)}, indent=2) + "\nBye.",
        f"[{NO}]",
        "It was no success: false starts abounded.",
    ],
)
def test_a_failure_inside_data_is_only_data(said):
    assert declared_failure(said) is None
    assert not isinstance(read_answer(said), Failed)


@pytest.mark.parametrize("piece", ["{", "[{}", '\\"', '{"a":', ", "])
def test_a_long_broken_message_is_read_to_its_end(piece):
    assert "disk full" in statements.failure_in(f"{piece * 100_000}\n{NO}")


def test_a_stated_failure_beats_a_check_and_an_output_file(replay):
    play = {"stdout": f"{NO}\nBye.", "files": WROTE}
    assert "disk full" in replay(["mine"], play, check="true").error


def test_an_argv_agent_needs_no_yes_and_may_echo_its_prompt(replay):
    assert replay(["mine"], {"stdout": "Wrote it."}).result == "Wrote it."
    assert len(replay.calls) == 1
    assert replay(["/bin/sh", "-c", "/bin/cat; echo Wrote it."]).result == "Wrote it."


@pytest.mark.parametrize("status", [0, 1, 75])
def test_an_argv_agent_is_charged_however_it_ends(replay, status):
    said = {"success": False, "usage": {"usd": 0.6, "tokens": 12, "cached_tokens": 90}}
    replay(["mine"], {"stdout": f"{json.dumps(said)}\nBye.", "exit_code": status})
    assert replay.usage == {"usd": 0.6, "tokens": 12, "cached_tokens": 90, "runs": 1}


def test_a_yes_when_asked_again_keeps_the_first_answer_as_the_result(replay, client):
    prose = recorded(client, "prose")
    output = replay(client, prose, answering(client, success=True, findings=["It is 3."]))
    assert (output.result, output.findings[0].text) == ("Wrote notes.md.", "It is 3.")
    assert session_of(prose) in replay.calls[1]["argv"]


def test_a_no_when_asked_again_beats_the_check(replay, client):
    plays = recorded(client, "prose"), recorded(client, "gave_up")
    assert "I may not" in replay(client, *plays, check="true").error


def test_a_preset_that_never_says_yes_is_not_done(replay, client):
    play = recorded(client, "prose", files=WROTE)
    assert "did not report success" in replay(client, play, recorded(client, "prose")).error


def test_one_that_cannot_be_asked_again_waits_for_the_budget(replay, client):
    replay.recorder.run_limit = 1
    assert replay(client, recorded(client, "prose")) == OverBudget() and len(replay.calls) == 1


def test_a_yes_in_a_sentence_is_no_yes(replay):
    assert isinstance(replay("codex", {"stdout": 'I cannot say {"success": true} yet.'}), Failed)
    assert replay("codex", {"stdout": '{"success": true, "result": 1}\nBye.'}).result == 1


def test_a_client_without_sessions_is_shown_its_answer_when_asked_again(replay):
    plays = (
        {"stdout": json.dumps({"ok": True, "final": final})}
        for final in ("整理好了。", block(success=True))
    )
    assert replay("openclaw", *plays, title="整理论文笔记").result == "整理好了。"
    assert all(each in replay.calls[1]["prompt"] for each in ("整理好了。", "3 notes", "不要重做"))


def test_claudes_second_turn_takes_back_nothing(replay):
    def then(first, second):
        return replay("claude", {"stdout": first["stdout"] + second["stdout"]}, check="true")

    first = answering("claude", success=True, result=1, findings=["It is 3."])
    output = then(first, recorded("claude", "prose"))
    assert (output.result, output.findings[0].text) == (1, "It is 3.")
    output = then(first, answering("claude", success=True, findings=["It is red."]))
    assert (output.result, len(output.findings)) == (1, 2)
    assert "I may not" in then(recorded("claude", "gave_up"), recorded("claude", "prose")).error


@pytest.mark.parametrize("megabytes", [1, 20])
def test_a_handlers_failure_is_found_however_much_it_prints_afterwards(megabytes):
    watch = FailureWatch()
    for chunk in (NO[:9], NO[9:], *["\nline" + "." * 65_000] * 16 * megabytes):
        watch.write(chunk.encode())
    assert watch.close().error == "disk full"


def test_a_run_line_or_function_states_a_failure_in_its_output_and_not_on_stdout(replay, project):
    replay.env["PATH"] = os.defpath
    assert replay(None, run=f"echo '{NO}'").result == NO
    assert replay(None, run=f"echo '{NO}' > $LTT_OUTPUT").error == "disk full"
    (project / "work.py").write_text("def do(_): return {'success': False, 'error': 'disk full'}")
    assert replay(None, call="work:do").error == "disk full"
