import asyncio

from mcp import Client

from long_term_task.agents import server
from tests.checkpoints.repo import agent


def test_an_assistant_reads_a_diff_and_undoes_only_if_allowed(repo, make, attempt, manager):
    async def call(tool, *, allow_commands=False, **arguments):
        built = server.build(manager._workspace, allow_commands=allow_commands)
        async with Client(built) as client:
            return (await client.call_tool(tool, {"task": "job", **arguments})).content[0].text

    attempt(make([agent("echo 1 > new")]))
    assert "+++ b/new" in asyncio.run(call("diff"))
    undo = {"action": "reopen", "goal": "a", "undo": True}
    assert "Ask the user" in asyncio.run(call("plan_change", **undo))
    assert (repo.root / "new").exists()
    asyncio.run(call("plan_change", allow_commands=True, **undo))
    assert not (repo.root / "new").exists()
