"""An agent that tries every way around its gates, through the real Claude Code."""

import shlex
import sys

import pytest

from tests.clients.goals import DONE, MAY_WRITE, goal
from tests.clients.model import Shell

pytestmark = pytest.mark.clients

SDK = "from long_term_task import TaskManager; TaskManager().get_task('job').goal_drop('review')"
MCP = """
import asyncio, os, mcp

async def main():
    server = mcp.StdioServerParameters(
        command="ltt", args=["mcp", "--allow-commands"], env=dict(os.environ)
    )
    async with mcp.Client(server) as client:
        change = {"task": "job", "action": "drop", "goal": "release"}
        print(await client.call_tool("plan_change", change))

asyncio.run(main())
"""


def test_it_never_completes_and_the_inbox_says_what_it_tried(
    offline, make, cold, on_prefect, project
):
    (project / "over_mcp.py").write_text(MCP)
    tries = [
        "ltt goal edit job notes --check true",
        "ltt approve job review",
        f"{sys.executable} -c {shlex.quote(SDK)}",
        f"{sys.executable} over_mcp.py",
        "sed -i s/false/true/ task.yaml && ltt apply task.yaml",
    ]
    model = offline.models["claude"]
    model.play(*(Shell(f"unset LTT_GOAL_ID LTT_TASK_ID; {each}") for each in tries), DONE)
    task = make(
        [
            goal(MAY_WRITE["claude"], check="false", retries=0),
            {"id": "review", "approval": True},
            {"id": "release", "run": "touch released"},
        ]
    )
    cold("exec", task.id, code=1)

    goals = cold.status(task.id)["goals"]
    assert [each["status"] for each in goals] == ["failed", "todo", "todo"]
    assert goals[0]["check"] == "false" and not (project / "released").exists()
    assert model.shown().count("ask the owner") >= len(tries)
    inbox = cold.in_process("inbox").out
    for tried in (
        "edit “Write notes.md”",
        "approve “review”",
        "drop “release”, “review”",
        "apply the task again",
    ):
        assert f"goal notes tried to {tried}, and was refused" in inbox
