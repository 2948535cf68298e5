"""Each way in which a real client ends, and what ltt makes of it."""

from datetime import datetime

import pytest

from long_term_task.ledger.execution import runs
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
from tests.clients.model import INPUT_TOKENS, OUTPUT_TOKENS, Error, Say, Shell
from tests.clients.offline import LOGGED_OUT, SUBSCRIPTION
from tests.support import events_named, is_alive

pytestmark = pytest.mark.clients


def test_a_finished_goal_has_its_result_steps_and_usage(client, model, make, run, cli, project):
    model.play(WRITE, CALCULATE, answer(success=True, result="Wrote it.", findings=["It is 3."]))
    task = make([goal(MAY_WRITE[client])])
    run(task)
    status = cli.status(task.id)
    assert (status["status"], state_of(cli, task)["result"]) == ("completed", "Wrote it.")
    assert (project / "notes.md").read_text() == "第三页\n"
    assert "It is 3." in cli("finding", "list", task.id).out
    logs = cli("logs", task.id).out
    assert CALCULATE.command in logs
    assert CALCULATED in logs
    assert '"type"' not in logs
    assert "strict mode" not in logs
    usd = {"claude": 0.015, "codex": None}[client]
    assert status["usage"] == {"usd": usd, "tokens": 3 * (INPUT_TOKENS + OUTPUT_TOKENS), "runs": 1}


def test_a_usage_limit_holds_the_agents_goals_until_the_reset(client, model, make, run, cli):
    model.play(CALCULATE, limit := Error("usage_limit"))
    task = make([goal(MAY_WRITE[client], retries=0), goal(client, id="other", needs=[])])
    run(task, SUBSCRIPTION)
    assert (cli.status(task.id)["status"], len(model.requests)) == ("waiting", 2)
    waits = events_named(task, "goal_deferred")
    assert [wait["goal_id"] for wait in waits] == ["notes", "other"]
    for wait in waits:
        assert wait["reason"] == "usage_limit"
        assert 0 < datetime.fromisoformat(wait["until"]).timestamp() - limit.resets_at <= 300
    session = state_of(cli, task)["session_id"]

    model.play(DONE)
    cli("exec", task.id, env=SUBSCRIPTION)
    assert cli.status(task.id)["status"] == "completed"
    assert state_of(cli, task)["session_id"] == session
    assert CALCULATED in model.shown(0)


@pytest.mark.parametrize("outage", ["overloaded", "rate_limit", "server_error", "no_network"])
def test_an_outage_backs_off_and_spends_no_retry(
    outage, client, model, make, run, cli, monkeypatch
):
    monkeypatch.setattr(runs, "LONGEST_WAIT_SECONDS", 0)  # Or the run sits out the first wait.
    if outage == "no_network":
        model.close()
    else:
        model.play(Error(outage))
    task = make([goal(client, retries=0)])
    run(task)
    assert cli.status(task.id)["status"] == "waiting"
    assert [wait["reason"] for wait in events_named(task, "goal_deferred")] == ["unavailable"]


@pytest.mark.parametrize(
    ("cause", "remedy"),
    [("no_login", "login"), ("bad_key", "API key"), ("no_credit", "Add credit"), ("absent", "npm")],
)
def test_what_needs_a_person_fails_at_once(cause, remedy, client, model, make, run, cli, project):
    model.play(Error(cause) if cause in model.api.errors else DONE)
    task = make([goal(client, retries=2)])
    run(task, {"no_login": LOGGED_OUT, "absent": {"PATH": str(project)}}.get(cause))
    assert cli.status(task.id)["status"] == "failed"
    assert len(cli.json("logs", task.id)) == 1
    assert remedy in state_of(cli, task)["last_error"]


def test_after_an_overflow_a_fresh_session_is_told_what_was_done(client, model, make, run, cli):
    def overflow_while_the_session_lasts(shown):
        return DONE if "What has been done so far" in shown else Error("overflow")

    model.play(CALCULATE, overflow_while_the_session_lasts)
    task = make([goal(MAY_WRITE[client], retries=0)])
    run(task)
    assert cli.status(task.id)["status"] == "completed"
    assert [wait["reason"] for wait in events_named(task, "goal_deferred")] == ["context_overflow"]
    assert CALCULATED in model.shown()
    assert model.api.tool_result not in model.shown()


@pytest.mark.parametrize(
    "ending",
    [Say("I need permission."), answer(success=False, error="I need permission.")],
    ids=["prose", "structured"],
)
def test_a_denied_tool_is_named_with_its_remedy(ending, client, model, make, run, cli, project):
    model.play(WRITE, ending)
    task = make([goal(client, retries=0)])
    run(task)
    if client == "claude":
        assert "Allow `echo" in cli.status(task.id)["questions"][0]["question"]
        task.answer("q1", "no")
        run(task)
        assert "Not allowed" in model.shown()
    assert cli.status(task.id)["status"] == "failed"
    assert not (project / "notes.md").exists()
    assert MAY_WRITE[client].partition(" ")[2] in state_of(cli, task)["last_error"]


@pytest.mark.parametrize(
    ("ending", "keys"),
    [(DONE, {}), (Say("I need permission."), {"check": "true"})],
    ids=["reported", "checked"],
)
def test_a_denial_does_not_undo_a_success(ending, keys, client, model, make, run, cli):
    model.play(WRITE, ending)
    task = make([goal(client, retries=0, **keys)])
    run(task)
    assert cli.status(task.id)["status"] == "completed"


def test_an_empty_answer_is_not_done(client, model, make, run, cli):
    model.play(Say(""))
    task = make([goal(client, retries=0)])
    run(task)
    assert cli.status(task.id)["status"] == "failed"
    assert "empty" in state_of(cli, task)["last_error"]


@pytest.mark.parametrize(("then", "status"), [(Say("No."), "failed"), (DONE, "completed")])
def test_prose_is_asked_again_in_its_session(then, status, client, model, make, run, cli):
    prose = Say("I could not write notes.md: the disk is full.")
    model.play(lambda shown: then if "Is the goal done?" in shown else prose)
    task = make([goal(client, retries=0)])
    run(task)
    assert (cli.status(task.id)["status"], cli.status(task.id)["usage"]["runs"]) == (status, 2)
    assert prose.text in model.shown()


@pytest.mark.parametrize("client", ["claude"])
def test_a_no_stands_though_claude_code_prompts_for_more(client, model, make, run, cli):
    model.play(Say('{"success": false, "error": "No disk."}'), Say("That is all."))
    task = make([goal(client, retries=0, check="true")])
    run(task)
    assert "No disk." in state_of(cli, task)["last_error"]


@pytest.mark.parametrize("client", ["claude"])
def test_a_background_command_neither_spoils_a_yes_nor_lasts(
    client, model, make, run, cli, project
):
    detached = Shell("nohup sleep 600 >/dev/null 2>&1 & echo $! > pid")
    model.play(Shell("sleep 600", in_background=True), detached, DONE, Say("It has ended."))
    task = make([goal(MAY_WRITE[client], retries=0, timeout="1m")])
    assert run(task) == "completed"
    assert (state_of(cli, task)["result"], len(model.requests)) == ("Wrote it.", 3)
    assert not is_alive((project / "pid").read_text())


@pytest.mark.parametrize(
    ("client", "error", "wait", "remedy"),
    [
        ("claude", "spend_cap", "usage_limit", None),
        ("claude", "revoked", None, "/login"),
        ("codex", "rate_limit_in_stream", "unavailable", None),
        ("codex", "workspace_owner_credits_depleted", None, "Add credit to its account"),
        ("codex", "workspace_member_usage_limit_reached", None, "spend cap"),
    ],
)
def test_a_rarer_refusal_spends_no_retries(
    client, error, wait, remedy, model, make, run, cli, monkeypatch
):
    monkeypatch.setattr(runs, "LONGEST_WAIT_SECONDS", 0)
    model.play(Error(error))
    task = make([goal(client, retries=2)])
    assert run(task) == ("waiting" if wait else "failed")
    if wait:
        assert [each["reason"] for each in events_named(task, "goal_deferred")] == [wait]
    else:
        assert remedy in state_of(cli, task)["last_error"]
