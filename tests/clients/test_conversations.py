"""Interrupted work in the real clients, through the hooks that `ltt install` writes."""

import json
import re
import subprocess

import pytest

from tests.clients.conversation import DECLARE, advised, say, states
from tests.clients.model import Say, Shell

pytestmark = pytest.mark.clients
BEGIN = {
    "claude": ["claude", "--allowedTools", "Bash", "-p"],
    "codex": ["codex", "exec"],
}
CONTINUE = {
    "claude": [*BEGIN["claude"], "--continue"],
    "codex": ["codex", "exec", "resume", "--last"],
}


@pytest.fixture(autouse=True)
def installed(offline, cold, project, monkeypatch):
    monkeypatch.delenv("LTT_WORK_DIR")
    subprocess.run(["git", "init", "-q"], check=True)
    for harness in ("claude-code", "codex"):
        cold.in_process("install", harness)
    trust_in_codex(offline.codex_config, project)


def trust_in_codex(config, project):
    """What a person does at the prompt to trust the project, and then in /hooks."""
    with config.open("a") as file:
        file.write(f'[projects."{project}"]\ntrust_level = "trusted"\n')
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["codex", "app-server"], **pipes) as server:

        def call(method, **params):
            request = {"id": method, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            replies = map(json.loads, server.stdout)
            return next(reply["result"] for reply in replies if reply.get("id") == method)

        call("initialize", clientInfo={"name": "tests", "version": "1"})
        [listed] = call("hooks/list", cwds=[str(project)])["data"]
    with config.open("a") as file:
        for hook in listed["hooks"]:
            file.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


@pytest.mark.parametrize(("first", "second"), [("claude", "codex"), ("codex", "claude")])
def test_interrupted_work_comes_back_and_the_other_client_finishes_it(first, second, offline, cli):
    model = offline.models[first]
    model.play(DECLARE, Say("One page is exported."))
    say(BEGIN[first], "Export the pages.")
    model.play(Say("Four."), Say("Two pages are exported."))
    say(CONTINUE[first], "What is 2 + 2?")
    assert re.search("Four.*Resuming previously interrupted task: Export.*Page 3", model.shown(1))
    assert "blocking error" not in model.shown(1)
    assert states(cli) == {"Export": "queued"}

    model = offline.models[second]
    model.play(advised("queue pop"), finish, Say("Page 3 is exported."))
    say(BEGIN[second], "Finish what was interrupted.")
    assert "Page 3 is next" not in model.shown(0)
    assert "Page 3 is next" in model.shown(1)
    assert states(cli) == {"Export": "done"}


def finish(shown):
    session = re.findall(r"ltt session id: ([\w-]+)", shown)[-1]
    return Shell(f"ltt queue done --session {session}")
