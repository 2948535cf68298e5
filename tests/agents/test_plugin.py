"""The installed plugin, under Node, with the real `ltt hook`. OpenClaw's SDK is a stand-in."""

import json
import shutil
import subprocess

import pytest

from tests.agents.test_install import write
from tests.support import ltt_in

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")

GATEWAY = {
    "node_modules/openclaw/package.json": json.dumps(
        {"type": "module", "exports": {"./plugin-sdk/plugin-entry": "./entry.js"}}
    ),
    "node_modules/openclaw/entry.js": "export const definePluginEntry = (entry) => entry;",
    "gateway.mjs": """
        import plugin from "./.openclaw/ltt-plugin/index.js";
        const handlers = {};
        plugin.register({ on: (name, handler) => (handlers[name] = handler) });
        for (const [name, event, ctx] of JSON.parse(process.argv[2]))
          console.log(JSON.stringify((await handlers[name](event, ctx)) ?? null));
    """,
}
SESSION = {"sessionKey": "agent:main:main"}
STOP = ("before_agent_finalize", {"sessionId": "u1", "lastAssistantMessage": "Done."}, SESSION)


def message(text, message_id, **ctx):
    event = {"prompt": "History", "currentUserMessage": text, "currentUserMessageId": message_id}
    return ("before_prompt_build", event, SESSION | ctx)


@pytest.fixture
def gateway(project):
    write(project, GATEWAY)
    ltt_in(project, "install", "openclaw")

    def play(*calls):
        output = subprocess.check_output(["node", "gateway.mjs", json.dumps(calls)], text=True)
        return [json.loads(line) for line in output.splitlines()]

    return play


def test_only_a_persons_message_parks_work_and_it_comes_back_once(gateway, project):
    work = ["--title", "Export", "--context", "Page 3 is next."]
    ltt_in(project, "queue", "start", "--session", SESSION["sessionKey"], *work)
    first, heartbeat, interrupted, resumed, retried, stopped = gateway(
        message("A cron job ran", "m0", inputProvenance={"kind": "internal_system"}),
        message("[Tue 2026-09-15 09:40 UTC] [OpenClaw heartbeat poll]", "m1"),
        message("What time is it?", "m2"),
        STOP,
        message("What time is it?", "m2"),
        STOP,
    )
    assert "Page 3 is next." in first["prependContext"] and "parked" not in first["prependContext"]
    assert interrupted["prependContext"].startswith("ltt parked the unfinished work “Export”")
    assert resumed["action"] == "revise"
    assert resumed["reason"].startswith("Resuming previously interrupted task: Export")
    assert heartbeat is retried is stopped is None


def test_the_conversation_goes_on_when_ltt_is_gone(gateway, project):
    write(project, {".openclaw/ltt-plugin/command.json": json.dumps([str(project / "gone")])})
    assert gateway(message("Hello", "m1"), STOP, ("before_prompt_build", {})) == [None] * 3
