"""`verify`: a fresh, read-only session after the check."""

import pytest

from long_term_task.ledger.execution.endings import Failed, OverBudget
from tests.handlers.replay import answering, recorded


@pytest.mark.parametrize(
    ("agent", "ending"),
    [
        (
            "claude --dangerously-skip-permissions --model=small --allowedTools Bash --resume own",
            "--model small --tools Read,Grep,Glob --strict-mcp-config --permission-mode default",
        ),
        (
            "codex --yolo -m small -c sandbox_mode=x -c model_provider=p --add-dir up resume own",
            "--skip-git-repo-check -m small -c model_provider=p --sandbox read-only --json",
        ),
    ],
)
def test_it_keeps_the_model_but_no_permission_or_session(replay, agent, ending):
    client = agent.split()[0]
    plays = recorded(client, "tool_call"), answering(client, passed=True, feedback="")
    assert replay(agent, *plays, verify=True).result == "Wrote notes.md."
    call = replay.calls[1]
    assert ending in " ".join(call["argv"])
    assert not {"--dangerously-skip-permissions", "Bash", "--yolo", "up", "own"} & set(call["argv"])
    assert "3 notes" in call["prompt"] and "Wrote notes.md." in call["prompt"]
    assert "cat input.txt" in replay.recorder.sessions[-1]["notes"]  # Still the worker's.


def test_its_no_is_the_failure_also_of_a_callers_report(replay, client):
    no = answering(client, passed=False, feedback="Two notes are missing.")
    failure = Failed("The verifier said no: Two notes are missing.")
    assert replay(None, no, run="true", verify=client) == failure
    assert replay.job(None, verify=client).check(replay.recorder) == failure


@pytest.mark.parametrize("name", ["usage_limit", "not_logged_in", "overflow", "empty", "success"])
def test_its_own_failure_is_neither_a_pass_nor_the_goals_fault(replay, client, name):
    ending = replay(None, recorded(client, name), run="true", verify=client)
    assert ending.reason == "verifier_failed"


def test_it_does_not_start_after_a_failed_check_or_beyond_the_budget(replay):
    play = recorded("claude", "success")
    assert "The check exited" in replay("claude", play, verify=True, check="false").error
    replay.recorder.run_limit = 1
    assert replay("claude", play, verify=True) == OverBudget()
    assert len(replay.calls) == 2


def test_finished_work_is_not_done_again_while_it_awaits_its_verifier(replay, make, run, project):
    output = '{"result": 7, "findings": ["It was sent."], "goals": ["Tidy up"]}'
    send = f"echo x >> sent; echo '{output}' > $LTT_OUTPUT"
    task = make([{"id": "send", "run": send, "verify": "claude"}])
    yes = answering("claude", passed=True, feedback="")
    replay.script(recorded("claude", "not_logged_in"), recorded("claude", "usage_limit"), yes)
    for _ in range(3):
        run(task, replay.env)
    assert (project / "sent").read_text() == "x\n"
    assert [(g["title"], g["result"]) for g in task.describe()["goals"]] == [
        ("send", 7),
        ("Tidy up", None),
    ]
    assert [each["text"] for each in task.finding_list()] == ["It was sent."]
