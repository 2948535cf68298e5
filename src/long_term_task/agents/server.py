"""The MCP server. A tool's docstring is all that a model learns of it, and costs it context."""

from __future__ import annotations

import inspect
import json
from typing import Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import ToolAnnotations

from long_term_task import __version__
from long_term_task.api.manager import TaskManager
from long_term_task.api.task import Task
from long_term_task.ledger.errors import InvalidInputError, LongTermTaskError, RefusedError
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import spec, taskfile

_INSTRUCTIONS = (
    "ltt keeps long work alive across conversations. `context` says what to do next. A `task` is "
    "an id or a name, and a `goal` an id or a title. Only a person can give an approval."
)
_ASK_THE_USER = "Ask the user to put it in a task file, or to use `ltt mcp --allow-commands`."
# Settings that neither run nor send anything. One that ltt gains later is refused until listed.
_INERT_SETTINGS = {
    "name", "description", "schedule", "timezone", "per_slot", "unfinished", "max_lateness",
    "report_every", "milestones", "order", "parallel", "lang", "brief", "judge", "estimate",
    "metadata",
}  # fmt: skip
_Entries = list[str | dict[str, Any]]


class _Server(MCPServer[Any]):
    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        """The SDK would ignore a misspelt argument, and hide the text of ltt's errors."""
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := sorted(arguments.keys() - known.keys())):
                raise ToolError(f"{name} has no {unknown[0]!r}. It takes: {', '.join(known)}.")
        try:
            return await super().call_tool(name, arguments, context)
        except UnexpectedToolError as error:
            if isinstance(error.__cause__, LongTermTaskError):
                raise ToolError(str(error.__cause__)) from None
            raise


def build(manager: TaskManager, *, allow_commands: bool) -> MCPServer[Any]:
    server = _Server("ltt", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
    tools = _Tools(manager, allow_commands)
    for name, tool in inspect.getmembers(tools, inspect.ismethod):
        if not name.startswith("_"):
            only_reads = name in ("context", "task_status")
            server.add_tool(
                tool,
                description=" ".join(str(tool.__doc__).split()),
                annotations=ToolAnnotations(read_only_hint=True) if only_reads else None,
                structured_output=False,
            )
    return server


class _Tools:
    def __init__(self, manager: TaskManager, allow_commands: bool) -> None:
        self._manager, self._allow_commands = manager, allow_commands

    def task_create(
        self, name: str, goals: _Entries, settings: dict[str, Any] | None = None
    ) -> str:
        """Create a task for work that is long or recurs. A goal is a title, or {title, id,
        acceptance, needs: [ids], goals: [children], approval: true}; goals follow each other.
        Settings: description, schedule (hourly, daily, weekly or a cron line), timezone,
        report_every (such as 30m), order (sequence or free), lang (en or zh). Commands (run, call,
        agent, check, handler, env) are refused unless the user has allowed them."""
        written = taskfile.parse_task({**(settings or {}), "name": name, "goals": goals})
        if not self._allow_commands:
            spec.require_no_commands(written.goals, _ASK_THE_USER)
            if active := sorted(spec.settings_of(written).keys() - _INERT_SETTINGS):
                raise RefusedError(f"This server can't store `{active[0]}`. {_ASK_THE_USER}")
        workspace = self._manager._workspace
        written.cwd = workspace.path(written.cwd or ".")
        with workspace.store.write() as tx:
            task = self._manager._add(tx, written)
        return _with_next_step(task, {"name": task.name})

    def task_status(self, task: str | None = None) -> str:
        """Without `task`, list the tasks. With it: its progress, issues, recent events and
        goals."""
        if not task:
            return _json(self._manager._summaries(None))
        found = self._manager._find(task)
        shown = ("id", "title", "status", "kind", "parent_id")
        goals = [{key: goal[key] for key in shown} for goal in found.describe()["goals"]]
        return _json(found.check() | {"goals": goals})

    def task_control(
        self, task: str, action: Literal["pause", "resume", "delete", "restore"]
    ) -> str:
        """Pause or resume a task, or delete it in a way that `restore` undoes. Use it when the
        user asks."""
        found = self._manager._find(task, deleted=action == "restore")
        if action == "resume" and not self._allow_commands and found._row().paused_by == "import":
            raise RefusedError(
                f"Task {found.id} was imported, and resuming it would let its commands run. Ask "
                f"the user to look it over and run `ltt resume {found.id}`."
            )
        getattr(self._manager, f"{action}_task")(found.id)
        status = "deleted" if action == "delete" else found.status
        return _json({"task_id": found.id, "status": status})

    def context(self, task: str | None = None, budget: int = 4000) -> str:
        """What you need to carry on, next action first, in at most `budget` characters. Call it
        when you pick work up, or after a compaction. Default: the task last worked on."""
        return str(self._manager._context(task, budget)["text"])

    def goal_next(
        self, task: str, claim: bool = False, agent: str | None = None, renew: str | None = None
    ) -> str:
        """The goals that are ready. If other agents share the task, `claim` takes one for 30
        minutes under your `agent` name and gives a token; `renew` takes that token to extend it."""
        return _json(self._manager._find(task).next(claim=claim, agent=agent, renew=renew))

    def goal_report(
        self,
        task: str,
        goal: str,
        result: str | None = None,
        findings: _Entries | None = None,
        error: str | None = None,
        claim: str | None = None,
        cycle: int | None = None,
    ) -> str:
        """Report a goal done, or with `error` a failed attempt. `result` is for later goals;
        `findings` (text, or {text, key, source}) are for the user's brief. The goal's check must
        pass. Pass `cycle` and any `claim` from goal_next. It can't give an approval."""
        found = self._manager._find(task)
        if error is None:
            reported = found.done(goal, result, findings or (), claim=claim, cycle=cycle)
        elif result or findings:
            raise InvalidInputError("A failure takes only `error`. Use finding_add for findings.")
        else:
            reported = found.fail(goal, error=error, claim=claim, cycle=cycle)
        return _with_next_step(found, reported)

    def plan_change(
        self,
        task: str,
        action: Literal["add", "edit", "drop", "reopen"],
        goal: str | None = None,
        title: str | None = None,
        acceptance: str | None = None,
        parent: str | None = None,
        needs: list[str] | None = None,
        reason: str | None = None,
    ) -> str:
        """Change the plan: add a goal with `title`, or edit, drop or reopen `goal`. `acceptance`
        says what done means, and `needs` lists the goals that come first. Give a `reason`."""
        found = self._manager._find(task)
        if action == "drop" or (action == "edit" and (parent, needs) != (None, None)):
            _require_no_approval(found)
        if not self._allow_commands and (title, acceptance) != (None, None):
            _require_no_worker(found, goal if action == "edit" else None)
        shape: dict[str, Any] = {"acceptance": acceptance, "parent": parent, "needs": needs}
        if action == "add":
            changed = found.goal_add(_needed(title, "title"), reason=reason, **shape)
        elif action == "edit":
            changed = found.goal_edit(_needed(goal, "goal"), title=title, reason=reason, **shape)
        else:
            change = found.goal_drop if action == "drop" else found.goal_reopen
            changed = change(_needed(goal, "goal"), reason=reason)
        return _with_next_step(found, changed)

    def finding_add(
        self,
        task: str,
        text: str,
        key: str | None = None,
        source: str | None = None,
        new: bool = False,
        corrects: str | None = None,
        confirms: str | None = None,
    ) -> str:
        """Record one fact, in one sentence, for the brief. `key` names what it is about, so that
        a later value is compared with it. If you know, mark it `new`, or give the id of the
        conclusion that it `corrects` or `confirms`."""
        return _json(
            self._manager._find(task).finding_add(
                text, key=key, source=source, new=new, corrects=corrects, confirms=confirms
            )
        )

    def conclusions(self, task: str, retract: str | None = None, reason: str | None = None) -> str:
        """List the task's standing conclusions with their ids, after withdrawing the one whose id
        is `retract`, if given."""
        found = self._manager._find(task)
        if retract:
            found.finding_retract(retract, reason=reason)
        return _json(found.finding_list())

    def brief(
        self, task: str, since: int | None = None, full: bool = False, publish: bool = False
    ) -> str:
        """The brief for the user, in Markdown: what is new, corrected or unchanged since the last
        one, or since brief number `since`. `full` lists every conclusion. `publish` numbers and
        sends it, as completing a task's last goal does by itself."""
        return str(self._manager._find(task).brief(since=since, full=full, publish=publish)["text"])

    def queue_work(
        self,
        action: Literal["start", "done", "add", "pop"],
        session: str = "",
        title: str = "",
        context: str = "",
        acceptance: str = "",
        task: str | None = None,
    ) -> str:
        """Keep work safe from interruptions. start: declare or update this session's active work,
        with `title` and `context` (what was done, and the exact next step); any other is parked.
        done: finish it and get the next parked item. add: queue work for later. pop: take the next
        queued item. `session` is the ltt session id that you were told, or else one you keep."""
        queue = self._manager.queue
        if action == "add":
            return _json(queue.add(title, context, acceptance, session=session, task=task))
        session = _needed(session, "session")
        if action == "start":
            return _json(queue.start(session, title, context, acceptance, task))
        return _json(queue.done(session) if action == "done" else queue.pop(session))

    def queue_manage(
        self,
        action: Literal["list", "list_all", "cancel", "defer", "priority", "restore"] = "list",
        item: str | None = None,
        until: str = "tomorrow",
        priority: int = 1,
    ) -> str:
        """List the resume queue (list_all: also active and removed items), or apply the user's
        explicit wish to the id `item`: cancel it, defer it `until` (2h, tomorrow or an ISO time),
        set its `priority` (higher first, normally 0) or restore it."""
        queue = self._manager.queue
        if action in ("list", "list_all"):
            return _json(queue.list(action == "list_all"))
        item = _needed(item, "item")
        if action == "defer":
            return _json(queue.defer(item, until))
        if action == "priority":
            return _json(queue.priority(item, priority))
        return _json(queue.cancel(item) if action == "cancel" else queue.restore(item))


def _require_no_approval(task: Task) -> None:
    """Dropping or reordering goals can lead around an approval, which is as good as giving it."""
    for goal in task.describe()["goals"]:
        if goal["kind"] == "approval" and goal["status"] != "dropped":
            raise RefusedError(
                f"Goal {goal['id']} is an approval, so this server won't drop or reorder the "
                "task's goals. Ask the user to do it with `ltt goal`."
            )


def _require_no_worker(task: Task, goal: str | None) -> None:
    """The words of a goal that an agent or a handler does are that program's orders."""
    with task._reading() as (tx, row):
        if row.spec.agent or row.spec.handler or (goal and graph.find(tx, row, goal).spec.agent):
            raise RefusedError(
                f"ltt would hand this text to a program, so it counts as a command. {_ASK_THE_USER}"
            )


def _needed(value: str | None, name: str) -> str:
    if not value:
        raise InvalidInputError(f"This action needs `{name}`. Give it.")
    return value


def _with_next_step(task: Task, data: dict[str, Any]) -> str:
    return _json(data | {"task_id": task.id, "task_status": task.status, "next": task._next_step()})


def _json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False)
