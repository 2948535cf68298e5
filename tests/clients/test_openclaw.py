"""The real OpenClaw, which takes too long to install and to start for CI."""

import json
import re
import shlex
import subprocess

import pytest

from tests.clients.conversation import DECLARE, advised, say, states
from tests.clients.goals import DONE, WRITE, goal, state_of
from tests.clients.model import INPUT_TOKENS, OUTPUT_TOKENS, Say, Shell
from tests.clients.offline import KEY

pytestmark = [pytest.mark.openclaw, pytest.mark.timeout(900)]
CONFIG = ".openclaw/openclaw.json"
TALK = ["openclaw", "agent", "--local", "--agent", "main", "--message"]
RESUMING = "Resuming previously interrupted task: Export"


@pytest.fixture
def model(offline, project):
    """OpenClaw speaks Anthropic's API, as Claude Code does."""
    model = offline.models["claude"]
    provider = {"baseUrl": model.url, "apiKey": KEY, "api": "anthropic-messages"}
    provider["models"] = [{"id": "model", "name": "Scripted", "contextWindow": 200_000}]
    defaults = {"model": {"primary": "scripted/model"}, "workspace": str(project)}
    config = {
        "models": {"providers": {"scripted": provider}},
        "agents": {"defaults": defaults | {"skipBootstrap": True}},
        "update": {"checkOnStart": False},
    }
    (offline.home / ".openclaw").mkdir()
    (offline.home / CONFIG).write_text(json.dumps(config))
    return model


def test_it_does_a_goal(model, make, cli, on_prefect, project):
    model.play(WRITE, DONE)
    task = make([goal("openclaw", retries=0)])
    cli("exec", task.id)
    status = cli.status(task.id)
    assert (status["status"], state_of(cli, task)["result"]) == ("completed", "Wrote it.")
    assert (project / "notes.md").read_text() == "第三页\n"
    assert status["usage"] == {"usd": None, "tokens": 2 * (INPUT_TOKENS + OUTPUT_TOKENS), "runs": 1}


def test_interrupted_work_comes_back(model, offline, cli, monkeypatch):
    monkeypatch.delenv("LTT_WORK_DIR")
    printed = cli("install", "openclaw").out
    for command in re.findall(r"Run: (.+)", printed):
        subprocess.run(shlex.split(command), stdin=subprocess.DEVNULL, check=True)
    path = offline.home / CONFIG
    config = json.loads(path.read_text())
    config["plugins"]["entries"]["ltt"]["hooks"] = {"allowConversationAccess": True}
    path.write_text(json.dumps(config))

    model.play(DECLARE, Say("One page is exported."))
    say(TALK, "Export the pages.")
    assert states(cli) == {"Export": "active"}

    model.play(Say("Four."), Say("Two pages are exported."))
    say(TALK, "What is 2 + 2?")
    assert RESUMING not in model.shown(0)
    assert RESUMING in model.shown(1)

    # After a turn that ran a command OpenClaw won't go on, so the work comes with the next message.
    model.play(Shell("date"), Say("It is Monday."))
    say(TALK, "What day is it?")
    model.play(advised(r"queue done --session \S+ --item"), Say("Page 3 is exported."))
    say(TALK, "Thank you.")
    assert RESUMING in model.shown(0).rpartition("It is Monday.")[2]
    assert states(cli) == {"Export": "done"}
