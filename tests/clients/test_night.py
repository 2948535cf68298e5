"""A night's work with the real Claude Code, from the conversation that hands it over."""

import re
import shlex
import subprocess

import pytest

from tests.clients.conversation import say
from tests.clients.goals import DONE, answer, goal
from tests.clients.model import Hang, Say, Shell
from tests.support import wait_for

pytestmark = pytest.mark.clients
TAG = 'git tag "v1(rc)" -m "fix(export): the first"'


@pytest.fixture
def client():
    return "claude"


def git(*words):
    return subprocess.check_output(["git", *words], text=True)


def test_a_conversation_hands_over_work_that_is_then_steered(model, own, project):
    (project / "Makefile").write_text("test:\n\tcat round5 > checked\n")
    git("init", "-q")
    git("config", "user.name", "Owner")
    git("config", "user.email", "owner@example.org")
    git("add", "Makefile")
    git("commit", "-qm", "Begin")
    own.in_process("install", "claude-code")

    def follow_the_skill(shown):
        """The coding recipe and the closing command, as the client showed them to the model."""
        text = shown.replace("\\n", "\n")
        recipe = re.search(r"(?s)```yaml\n(.*?)    verify: true\n", text)[1]
        recipe = re.sub(r"runs: \d+", "runs: 12", recipe)
        command = re.search(r"(?m)^\S*ltt start task.yaml$", text)[0]
        return Shell(f"printf %s {shlex.quote(recipe)} > task.yaml && {command}")

    # The service's agent asks the same model, so it waits until the conversation has ended.
    def converse(shown):
        return Hang() if "You are doing one goal" in shown else Say("It is started.")

    model.play(follow_the_skill, converse)
    say(["claude", "--allowedTools", "Bash", "-p"], "/long-term-task Add CSV export while I sleep")
    wait_for(lambda: "You are doing one goal" in str(model.requests))
    assert "Budget: " in str(model.requests)

    def state():
        return own.status("csv-export")

    session = wait_for(lambda: state()["goals"][0]["session_id"])
    steps = []
    for number in range(1, 6):
        notes = {"continue": f"Round {number} is written."}
        steps += [Shell(f"echo row{number} > round{number}"), answer(success=False, **notes)]
    gave_up = answer(success=False, error="I may not tag.")
    # Unlike `play`, this leaves the open request hanging, so only `tell` can end it.
    model.steps, model.requests = (*steps, Shell("make test"), Shell(TAG), gave_up), []
    own.in_process("tell", "csv-export", "Use semicolons")
    (question,) = wait_for(lambda: state()["questions"], timeout=300, pause=0.5)
    assert re.search("You are doing one goal.*Carry on.*Use semicolons", model.shown(0))
    assert session in model.requests[0]["metadata"]["user_id"]
    for text in ("Round 5 is written.", "+row1", "+row5", "Use semicolons"):
        assert model.shown(10).count(text) == 1
    assert (project / "checked").exists() and not git("tag")
    assert question["question"].startswith(f"Allow `{TAG}`?")

    model.play(Shell(TAG), DONE)
    own.in_process("answer", "csv-export", question["id"], "yes")
    wait_for(lambda: state()["status"] == "completed", timeout=300, pause=0.5)
    assert git("tag") == "v1(rc)\n" and "I may not tag" in model.shown(0)
    happened = [each["event"] for each in own.in_process("--json", "events", "csv-export").json]
    assert happened.count("goal_continued") == 5 and "task_failed" not in happened


def test_the_check_is_allowed_beside_the_users_own_settings(model, make, run, project):
    model.play(Shell("touch other"), Shell("touch checked"), DONE)
    task = make([goal("claude --settings {} --allowedTools WebSearch", check="touch checked")])
    assert run(task) == "completed"
    assert len(re.findall('"is_error": true', model.shown())) == 1
    assert not (project / "other").exists()
