"""Work that takes more than one run of a real client: resumes, fallbacks, budgets and verifiers."""

import re
import shutil

import pytest

from tests.clients.goals import (
    CALCULATE,
    CALCULATED,
    DONE,
    MAY_WRITE,
    WRITE,
    answer,
    goal,
    state_of,
)
from tests.clients.model import INPUT_TOKENS, OUTPUT_TOKENS, Answer, Error, Hang, Shell
from tests.clients.offline import SUBSCRIPTION
from tests.support import events_named, wait_for

pytestmark = pytest.mark.clients
REPLY_TOKENS = INPUT_TOKENS + OUTPUT_TOKENS
CLAUDE_REPLY_USD = 0.005


def test_after_sigkill_the_model_is_shown_its_tool_result(client, model, make, cold, on_prefect):
    model.play(CALCULATE, Hang())
    task = make([goal(MAY_WRITE[client])])
    process = cold.start("exec", task.id)
    wait_for(
        lambda: len(model.requests) == 2 and CALCULATED in cold.in_process("logs", task.id).out
    )
    session = wait_for(lambda: state_of(cold, task)["session_id"])
    process.kill()
    process.communicate()
    wait_for(lambda: cold.status(task.id)["status"] == "orphaned")

    model.play(DONE)
    cold("exec", task.id)
    assert cold.status(task.id)["status"] == "completed"
    assert state_of(cold, task)["session_id"] == session
    assert re.search(f"{model.api.tool_result}.*{CALCULATED}.*Carry on", model.shown())


def test_after_sigkill_the_shells_command_is_gone(client, model, make, cold, on_prefect, project):
    model.play(Shell("exec flock held sh -c 'touch began; sleep 600'"))
    task = make([goal(MAY_WRITE[client], check="flock --nonblock held true", retries=1)])
    process = cold.start("exec", task.id)
    wait_for((project / "began").exists)
    process.kill()
    process.communicate()
    model.play(DONE)
    cold("exec", task.id)
    assert cold.status(task.id)["status"] == "completed"


def test_cache_reads_are_counted_apart_also_after_a_resume(client, model, make, run, cli):
    model.api.cached_tokens = 100_000
    model.play(DONE, WRITE, DONE)
    task = make([goal(MAY_WRITE[client], check="cat notes.md")], budget={"tokens": 50_000})
    assert run(task) == "completed"
    usage = cli.status(task.id)["usage"]
    assert (usage["tokens"], usage["cached_tokens"]) == (3 * REPLY_TOKENS, 300_000)


def test_a_failed_check_resumes_the_session_and_counts_each_run_once(client, model, make, run, cli):
    model.play(CALCULATE, DONE, WRITE, DONE)
    task = make([goal(MAY_WRITE[client], check="cat notes.md")])
    run(task)
    status = cli.status(task.id)
    assert status["status"] == "completed"
    assert re.search(f"{model.api.tool_result}.*{CALCULATED}.*No such file", model.shown(2))
    usd = {"claude": 4 * CLAUDE_REPLY_USD, "codex": None}[client]
    assert status["usage"] == {"usd": usd, "tokens": 4 * REPLY_TOKENS, "runs": 2}


def test_a_lost_session_starts_afresh(client, model, offline, make, run, cli):
    model.play(CALCULATE, Error("usage_limit"))
    task = make([goal(MAY_WRITE[client], retries=0)])
    run(task, SUBSCRIPTION)
    lost = state_of(cli, task)["session_id"]
    shutil.rmtree(offline.home / {"claude": ".claude/projects", "codex": ".codex/sessions"}[client])

    model.play(DONE)
    cli("exec", task.id, env=SUBSCRIPTION)
    assert cli.status(task.id)["status"] == "completed"
    assert state_of(cli, task)["session_id"] not in (lost, None)
    assert CALCULATED in model.shown()


def test_codex_carries_on_when_claude_is_limited(offline, make, run, cli, project):
    claude, codex = offline.models["claude"], offline.models["codex"]
    claude.play(CALCULATE, Error("usage_limit"))
    codex.play(WRITE, DONE)
    task = make([goal(MAY_WRITE["claude"], retries=0)], fallback=MAY_WRITE["codex"])
    run(task, SUBSCRIPTION)
    status = cli.status(task.id)
    assert (status["status"], status["usage"]["runs"]) == ("completed", 2)
    assert CALCULATED in codex.shown(0)
    assert (project / "notes.md").exists()


@pytest.mark.parametrize(
    ("client", "kind", "per_reply"),
    [
        ("claude", "usd", CLAUDE_REPLY_USD),
        ("claude", "tokens", REPLY_TOKENS),
        ("codex", "tokens", REPLY_TOKENS),
    ],
)
def test_a_budget_stops_a_loop_which_goes_on_once_it_is_raised(
    client, kind, per_reply, model, make, run, cli
):
    model.play(CALCULATE, Shell("sleep 0.2"))
    goals = [goal(MAY_WRITE[client], retries=0, timeout="1m")]
    task = make(goals, budget={kind: 5 * per_reply})
    run(task)
    status = cli.status(task.id)
    assert status["status"] == "paused"
    assert status["usage"][kind] >= 5 * per_reply
    for event in ("budget_warning", "budget_exceeded"):
        assert [each["kind"] for each in events_named(task, event)] == [kind]
    session = state_of(cli, task)["session_id"]

    # Less is added than was spent, which a client that counts from the session's start would miss.
    model.play(Shell("true"), DONE)
    make(goals, budget={kind: status["usage"][kind] + 4 * per_reply})
    cli("resume", task.id)
    run(task)
    assert cli.status(task.id)["status"] == "completed"
    assert state_of(cli, task)["session_id"] == session
    assert re.search(f"{model.api.tool_result}.*{CALCULATED}.*Carry on", model.shown())


def test_a_verifiers_no_is_feedback_and_its_yes_completes(client, model, make, run, cli, project):
    no = Answer({"passed": False, "feedback": "Page three is missing."})
    yes = Answer({"passed": True, "feedback": ""})
    model.play(CALCULATE, DONE, Shell("touch by-verifier"), no, WRITE, DONE, yes)
    task = make([goal(MAY_WRITE[client], verify=True, acceptance="It has three pages.")])
    run(task)
    status = cli.status(task.id)
    assert (status["status"], status["usage"]["runs"]) == ("completed", 4)
    assert "It has three pages." in model.shown(2)
    assert CALCULATED not in model.shown(2) + model.shown(6)
    assert not (project / "by-verifier").exists()
    assert re.search(f"{CALCULATED}.*Page three is missing", model.shown(4))


def test_an_answer_reaches_the_session_that_asked_across_a_restart(client, model, make, own):
    asking = answer(success=False, ask={"question": "Which page?", "options": ["2", "3"]})
    model.play(CALCULATE, asking)
    task = make([goal(MAY_WRITE[client], retries=0)])
    own("up")
    own("exec", task.id)
    session = state_of(own, task)["session_id"]
    own("down")
    own("up")
    model.play(DONE)
    own.in_process("answer", task.id, "q1", "第三页")
    wait_for(lambda: task.is_completed)
    assert state_of(own, task)["session_id"] == session
    assert re.search(f"{model.api.tool_result}.*{CALCULATED}.*Which page.*第三页", model.shown())
    assert "has been answered" in own.in_process("answer", task.id, "q1", "2", code=1).err


def test_the_judge_can_run_nothing_and_its_verdict_counts(client, model, make, run, cli, project):
    verdict = {"finding": "n1", "reason": "Later.", "verdict": "corrects", "of": "c1"}
    found = answer(success=True, findings=["最新版本是 2.6。"])
    model.play(found, CALCULATE, Answer({"verdicts": [verdict]}))
    task = make([goal(MAY_WRITE[client])], judge="agent")
    task.finding_add("The latest release is 2.4.")
    run(task)
    assert [each["text"] for each in task.finding_list()] == ["最新版本是 2.6。"]
    assert "2.4" in model.shown(1) and CALCULATED not in model.shown(2)
    assert cli.status(task.id)["usage"]["runs"] == 2
