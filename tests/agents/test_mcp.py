import asyncio
import json
import os

import pytest
from mcp import Client, StdioServerParameters

from long_term_task.agents import server
from long_term_task.ledger.lifecycle import tasks
from tests.support import AWKWARD_TITLE, LTT


@pytest.fixture
def tool(manager):
    """Calls a tool through the official client, on a server in this process."""

    def call(name, /, *, refused=False, as_text=False, allow_commands=False, **arguments):
        async def ask():
            async with Client(
                server.build(manager._workspace, allow_commands=allow_commands)
            ) as client:
                return await client.call_tool(name, arguments)

        answer = asyncio.run(ask())
        assert answer.is_error == refused, answer.content
        text = answer.content[0].text
        return text if refused or as_text else json.loads(text)

    return call


def test_the_official_client_drives_a_task_from_creation_to_brief_over_stdio(project):
    async def drive():
        launch = StdioServerParameters(command=LTT, args=["mcp"], env=dict(os.environ))
        async with Client(launch) as client:

            async def call(tool, **arguments):
                answer = await client.call_tool(tool, arguments)
                assert not answer.is_error, answer.content
                return answer.content[0].text

            listed = await client.list_tools()
            assert len(listed.tools) <= 19
            assert len(json.dumps(listed.model_dump(by_alias=True, exclude_none=True))) < 16_000
            assert all(len(each.description) > 60 for each in listed.tools)

            await call("task_create", name="prices", goals=[AWKWARD_TITLE])
            await call("plan_change", task="prices", action="add", title="Compare")
            assert AWKWARD_TITLE in await call("context")
            (goal,) = json.loads(await call("goal_next", task="prices", claim=True, agent="a"))
            found = [{"text": "Acme charges 12 EUR.", "key": "acme"}]
            report = {"goal": goal["id"], "claim": goal["claim"], "findings": found}
            await call("goal_report", task="prices", result='{"rows": 3}', **report)
            await call("brief", task="prices", publish=True)
            await call("finding_add", task="prices", text="Acme charges 14 EUR.", key="acme")
            last = json.loads(await call("goal_report", task="prices", goal="Compare"))
            assert last["task_status"] == "completed"
            return await call("brief", task="prices")

    brief = asyncio.run(drive())
    assert "✏️" in brief and "14 EUR" in brief and "12 EUR" in brief


@pytest.mark.parametrize(
    "written",
    [
        {"goals": [{"title": "A", "run": "true"}]},
        {"goals": [{"title": "A", "goals": [{"title": "B", "Check": "true"}]}]},
        {"goals": ["A"], "settings": {"handler": "/bin/true"}},
        {"goals": ["A"], "settings": {"agent": ["true"]}},
        {"goals": ["A"], "settings": {"env": {"PATH": "."}}},
    ],
)
def test_commands_are_stored_only_when_allowed(tool, manager, written):
    assert "--allow-commands" in tool("task_create", name="job", refused=True, **written)
    assert manager.list_tasks() == []
    assert tool("task_create", name="job", allow_commands=True, **written)["name"] == "job"


def test_telling_counts_as_a_command(tool, make):
    task, told = make(["A"], agent=["true"]), {"task": "job", "action": "tell", "text": "Use tabs"}
    assert "--allow-commands" in tool("plan_change", refused=True, **told)
    assert "Use tabs" not in task.context()
    tool("plan_change", allow_commands=True, **told)
    assert "Use tabs" in task.context()


def test_a_goal_that_an_agent_would_be_given_counts_as_a_command(tool, make):
    task = make(["A"], agent=["true"])
    change = {"task": "job", "action": "add", "title": "B"}
    assert "--allow-commands" in tool("plan_change", refused=True, **change)
    tool("plan_change", allow_commands=True, **change)
    assert task.goals == ["A", "B"]


def test_an_approval_can_be_neither_given_nor_bypassed(tool, make):
    task = make([{"id": "ok", "approval": True}, "Send"])
    options = {"task": "job", "refused": True, "allow_commands": True}
    assert "approval" in tool("goal_report", goal="ok", **options)
    assert "approval" in tool("plan_change", action="drop", goal="ok", **options)
    assert "approval" in tool("plan_change", action="edit", goal="Send", needs=[], **options)
    assert [goal["id"] for goal in task.next()] == ["ok"]


def test_mistakes_come_back_with_their_remedy(tool, make):
    task = make(["A"])
    assert "ltt list" in tool("goal_next", task="nothing", refused=True)
    assert "findings" in tool("goal_report", task="job", goal="A", finding="x", refused=True)
    assert "`title`" in tool("plan_change", task="job", action="add", refused=True)
    assert task.current_step == 0


def test_tasks_and_conclusions_can_be_managed(tool, make):
    make(["A", "B"])
    assert tool("goal_report", task="job", goal="A", error="No data")["last_error"] == "No data"
    assert tool("plan_change", task="job", action="drop", goal="B")["status"] == "dropped"
    assert tool("plan_change", task="job", action="reopen", goal="B")["status"] == "todo"
    finding = tool("finding_add", task="job", text="It rains.")
    assert tool("conclusions", task="job", retract=finding["id"]) == []
    assert tool("task_control", task="job", action="pause")["status"] == "paused"
    tool("task_control", task="job", action="delete")
    assert tool("task_status") == []
    tool("task_control", task="job", action="restore")
    assert [goal["title"] for goal in tool("task_status", task="job")["goals"]] == ["A", "B"]


def test_a_result_is_read_whole_in_pages(tool, make):
    task = make([{"id": "a"}, {"id": "b"}])
    task.done("a", result={"rows": 3})
    task.done("b", result="x" * 40_000 + "The end")
    assert tool("result", task="job", goal="a", cycle=1) == {"rows": 3}
    first = tool("result", task="job", goal="b", as_text=True)
    assert first == "x" * 40_000 + "\n[Go on with offset 40000.]"
    assert tool("result", task="job", goal="b", offset=40_000, as_text=True) == "The end"
    assert "nothing" in tool("result", task="job", goal="nothing", refused=True)


def test_search_finds_results_and_findings_in_all_tasks_or_one(tool, make):
    make([{"id": "a"}], name="shop").done("a", result="The kettle costs 20 EUR")
    make(["A"], name="news").finding_add("The kettle is recalled.")

    def found(text, **more):
        return sorted((hit["task_name"], hit["kind"]) for hit in tool("search", text=text, **more))

    assert found("kettle") == [("news", "finding"), ("shop", "result")]
    assert found("kettle", task="shop") == found("kettle costs") == [("shop", "result")]
    assert len(found("kettle", limit=1)) == 1 and found("toaster") == []


def test_interrupted_work_comes_back(tool):
    first = tool("queue_work", action="start", session="s", title="A", context="Page 3")["item"]
    tool("queue_work", action="start", session="s", title="B", context="Look")
    tool("queue_manage", action="cancel", item=first["id"])
    assert tool("queue_manage")["count"] == 0
    tool("queue_manage", action="restore", item=first["id"])
    assert tool("queue_work", action="done", session="s")["item"]["context"] == "Page 3"


def test_resuming_an_imported_task_counts_as_a_command(tool, make, store):
    task = make([{"title": "A", "run": "true"}])
    with store.write() as tx:
        tasks.find(tx, task.id).paused_by = "import"
    resume = {"task": "job", "action": "resume"}
    assert "ltt resume" in tool("task_control", refused=True, **resume)
    assert task.status == "paused"
    assert tool("task_control", allow_commands=True, **resume)["status"] == "idle"


@pytest.mark.parametrize("allow_commands", [False, True])
def test_every_tool_says_what_it_can_do(manager, allow_commands):
    listed = asyncio.run(
        server.build(manager._workspace, allow_commands=allow_commands).list_tools()
    )

    def having(hint):
        assert all(getattr(each.annotations, hint) is not None for each in listed)
        return {each.name for each in listed if getattr(each.annotations, hint)}

    commanding = {"goal_report", "task_control", "task_start", "plan_change"}
    commanding |= {"task_create"} if allow_commands else set()
    assert having("read_only_hint") == {
        "context",
        "diff",
        "inbox",
        "result",
        "search",
        "task_status",
    }
    assert having("destructive_hint") == commanding | {
        "conclusions",
        "finding_settle",
        "question_answer",
        "queue_work",
        "queue_manage",
    }
    assert having("open_world_hint") == commanding | {"brief", "finding_add", "question_answer"}


def test_parked_work_is_finished_by_its_id(tool, manager):
    parked, _ = (manager.queue.start("s", name, "step")["item"]["id"] for name in "AB")
    assert tool("queue_work", action="done", session="s", item=parked)["finished"]["title"] == "A"
