"""The MCP server. A tool's docstring is all that a model learns of it, and costs it context."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import ToolAnnotations

from long_term_task import __version__
from long_term_task.deployments import handover
from long_term_task.ledger.errors import InvalidInputError, LongTermTaskError
from long_term_task.operations import (
    briefing,
    creating,
    diffing,
    inbox,
    inspecting,
    managing,
    planning,
    results,
    steering,
    working,
)
from long_term_task.operations.resuming import Queue
from long_term_task.operations.workspace import Workspace

_INSTRUCTIONS = (
    "ltt keeps long work alive across conversations. `context` says what to do next. A `task` is "
    "an id or a name, and a `goal` an id or a title. Only a person can give an approval."
)
_GOAL_KEYS = (
    "id",
    "title",
    "status",
    "kind",
    "parent_id",
    "batch",
    "confirmed_by",
    "diff",
    "later",
)
_READING = ("context", "diff", "inbox", "result", "search", "task_status")
_PATCH_CHARS = 40_000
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


def build(workspace: Workspace, *, allow_commands: bool) -> MCPServer[Any]:
    server = _Server("ltt", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
    tools = _Tools(replace(workspace, user="trusted_agent" if allow_commands else "agent"))
    for name, tool in inspect.getmembers(tools, inspect.ismethod):
        if not name.startswith("_"):
            server.add_tool(
                tool,
                description=" ".join(str(tool.__doc__).split()),
                annotations=_annotations(name, allow_commands=allow_commands),
                structured_output=False,
            )
    return server


def _annotations(name: str, *, allow_commands: bool) -> ToolAnnotations:
    """Clients decide from these what needs an approval, so each is its tool's worst case."""
    # These run the user's stored commands, or let them run; task_create only if it can store one.
    runs_commands = name in ("goal_report", "question_answer", "task_control", "plan_change") or (
        name == "task_start" or (name == "task_create" and allow_commands)
    )
    return ToolAnnotations(
        read_only_hint=name in _READING,
        # These withdraw or overwrite something, where the rest only add.
        destructive_hint=runs_commands
        or name in ("conclusions", "finding_settle", "queue_work", "queue_manage"),
        idempotent_hint=name in (*_READING, "task_control", "conclusions"),
        # A published brief is sent out, and a cited page may be fetched.
        open_world_hint=runs_commands or name in ("brief", "finding_add"),
    )


class _Tools:
    def __init__(self, workspace: Workspace) -> None:
        self._ws = workspace

    def task_create(
        self, name: str, goals: _Entries, settings: dict[str, Any] | None = None
    ) -> str:
        """Create a task for work that is long or recurs. A goal is a title, or {title, id,
        acceptance, needs: [ids], goals: [children], approval: true}; goals follow each other.
        Settings: description, schedule (hourly, daily, weekly or a cron line), timezone,
        report_every (such as 30m), order (sequence or free), lang (en or zh). Commands (run, call,
        fetch, agent, check, handler, env) are refused unless the user has allowed them."""
        written = {**(settings or {}), "name": name, "goals": goals}
        task_id = creating.create_from_mapping(self._ws, written)
        return self._with_next_step(task_id, {"name": inspecting.overview(self._ws, task_id).name})

    def task_start(self, task: str, agent: str | None = None, check: str | None = None) -> str:
        """Have ltt's service do a task, also after this conversation ends. If the user has
        allowed commands, `task` may be a plan's file, `agent` (claude or codex) edits the working
        tree, and the shell line `check` must pass for each of its goals."""
        started = handover.start(self._ws, task, agent, check)
        return self._with_next_step(started["task_id"], started)

    def task_status(self, task: str | None = None) -> str:
        """Without `task`, list the tasks. With it: its progress, issues, recent events and
        goals."""
        if not task:
            return _json(inspecting.summaries(self._ws))
        task_id, shown = self._find(task), _GOAL_KEYS
        goals = [
            {key: value for key, value in goal.items() if key in shown}
            for goal in inspecting.for_people(inspecting.status(self._ws, task_id)["goals"])
        ]
        return _json({**inspecting.check(self._ws, task_id), "goals": goals})

    def task_control(
        self, task: str, action: Literal["pause", "resume", "delete", "restore"], now: bool = False
    ) -> str:
        """Pause or resume a task, or delete it in a way that `restore` undoes. Use it when the
        user asks. `now` makes a pause stop the running goal too."""
        task_id = inspecting.find(self._ws, task, deleted=action == "restore")
        if action == "pause":
            managing.pause(self._ws, task_id, now=now)
        else:
            getattr(managing, action)(self._ws, task_id)
        status = "deleted" if action == "delete" else inspecting.overview(self._ws, task_id).status
        return _json({"task_id": task_id, "status": status})

    def context(self, task: str | None = None, budget: int = 4000) -> str:
        """What you need to carry on, next action first, in at most `budget` characters. Call it
        when you pick work up, or after a compaction. Default: the task last worked on."""
        return inspecting.context(self._ws, task and self._find(task), budget)["text"]

    def goal_next(
        self, task: str, claim: bool = False, agent: str | None = None, renew: str | None = None
    ) -> str:
        """The goals that are ready. If other agents share the task, `claim` takes one for 30
        minutes under your `agent` name and gives a token; `renew` takes that token to extend it."""
        return _json(working.next_goals(self._ws, self._find(task), claim, agent, renew=renew))

    def goal_report(
        self,
        task: str,
        goal: str,
        result: str | None = None,
        findings: _Entries | None = None,
        error: str | None = None,
        claim: str | None = None,
        cycle: int | None = None,
        ask: str | None = None,
    ) -> str:
        """Report a goal done, or with `error` a failed attempt. `result` is for later goals;
        `findings` (text, or {text, key, source, quote}) are for the brief. The goal's check must
        pass. Pass `cycle` and any `claim` from goal_next. It can't give an approval. Or `ask` the
        absent owner a question, if a wrong guess would be costly; the goal then waits."""
        task_id = self._find(task)
        if ask:
            if result or findings or error:
                raise InvalidInputError("A question takes only `ask`. Report the rest apart.")
            return self._with_next_step(
                task_id, working.ask(self._ws, task_id, goal, ask, (), claim)
            )
        if error is None:
            reported = working.done(self._ws, task_id, goal, result, findings, claim, cycle)
        elif result or findings:
            raise InvalidInputError("A failure takes only `error`. Use finding_add for findings.")
        else:
            reported = working.fail(self._ws, task_id, goal, error, claim, cycle)
        return self._with_next_step(task_id, reported)

    def diff(
        self, task: str, goal: str | None = None, cycle: int | None = None, stat: bool = False
    ) -> str:
        """The patch of what a goal, or the cycle, changed in git. `stat` only lists the files."""
        view = diffing.as_json(diffing.diff(self._ws, self._find(task), goal, cycle, stat=stat))
        text = diffing.as_text(view, stat=stat) or "No file was changed."
        cut = "\n[Cut short. Ask for one goal, or run `ltt diff`.]"
        return text if len(text) <= _PATCH_CHARS else text[:_PATCH_CHARS] + cut

    def result(
        self, task: str, goal: str | None = None, cycle: int | None = None, offset: int = 0
    ) -> str:
        """Whole results, also a batch's or an earlier cycle's. Default: the latest."""
        text = results.as_text(results.result(self._ws, self._find(task), goal, cycle))
        end = max(offset, 0) + _PATCH_CHARS
        return text[end - _PATCH_CHARS : end] + f"\n[Go on with offset {end}.]" * (end < len(text))

    def search(self, text: str, task: str | None = None, limit: int = 20) -> str:
        """Results and findings that have every word, in all tasks, newest first."""
        return _json(results.search(self._ws, text, task and self._find(task), limit))

    def inbox(self, since: str | None = None) -> str:
        """Over all tasks: what needs the user, what changed, what runs, what is due and the cost.
        `since` is a duration such as 3d; default 24h."""
        return _json(inbox.inbox(self._ws, since))

    def question_answer(self, task: str, question_id: str, text: str) -> str:
        """Pass on the user's own answer to an open question. Never answer in their place."""
        task_id = self._find(task)
        return self._with_next_step(task_id, working.answer(self._ws, task_id, question_id, text))

    def plan_change(
        self,
        task: str,
        action: Literal["add", "edit", "drop", "reopen", "tell"],
        goal: str | None = None,
        title: str | None = None,
        acceptance: str | None = None,
        parent: str | None = None,
        needs: list[str] | None = None,
        reason: str | None = None,
        before: str | None = None,
        undo: bool = False,
        text: str | None = None,
    ) -> str:
        """Change the plan: add a goal with `title`, or edit, drop or reopen `goal`. `acceptance`
        says what done means, `needs` lists the goals that come first, and `before` names one
        that must wait for this. Give a `reason`. `undo` also reverts a dropped or reopened
        goal's files. tell: pass the user's own `text` to the task's agents, or `goal`'s."""
        task_id = self._find(task)
        if action == "tell":
            told = steering.tell(self._ws, task_id, _needed(text, "text"), goal)
            return self._with_next_step(task_id, told)
        shape = {"parent": parent, "needs": needs, "acceptance": acceptance, "before": before}
        if action == "add":
            changed = planning.add(self._ws, task_id, _needed(title, "title"), reason, **shape)
        elif action == "edit":
            changed = planning.edit(
                self._ws, task_id, _needed(goal, "goal"), reason, title=title, **shape
            )
        else:
            change = getattr(planning, action)
            changed = change(self._ws, task_id, _needed(goal, "goal"), reason, undo=undo)
        return self._with_next_step(task_id, changed)

    def finding_add(
        self,
        task: str,
        text: str,
        key: str | None = None,
        source: str | None = None,
        new: bool = False,
        corrects: str | None = None,
        confirms: str | None = None,
        value: str | float | None = None,
        quote: str | None = None,
    ) -> str:
        """Record one fact, in one sentence, for the brief. `key` names what it is about, so that
        a later finding is compared with it, by `value` alone if both have one. If you know, mark it
        `new`, or give the id of the conclusion that it `corrects` or `confirms`. `quote` is
        the `source`'s exact words, which ltt checks."""
        marks = {"new": new, "corrects": corrects, "confirms": confirms}
        finding = {
            "text": text,
            "key": key,
            "value": value,
            "source": source,
            "quote": quote,
            **marks,
        }
        added = briefing.add(self._ws, self._find(task), finding)
        doubt = f"It may replace {added['of']}. Both stand until you call finding_settle."
        return _json({**added, "next": doubt} if added["of"] and not added["certain"] else added)

    def finding_settle(
        self,
        task: str,
        finding: str,
        new: bool = False,
        corrects: str | None = None,
        confirms: str | None = None,
    ) -> str:
        """Decide a doubt about the id `finding`, or undo a wrong correction: it is `new`, or it
        `corrects` or `confirms` that other id."""
        settlement = {"id": finding, "new": new, "corrects": corrects, "confirms": confirms}
        return _json(briefing.settle(self._ws, self._find(task), settlement))

    def conclusions(
        self, task: str, retract: str | list[str] | None = None, reason: str | None = None
    ) -> str:
        """List the task's standing conclusions with their ids, after withdrawing the id or ids in
        `retract`, if given."""
        if retract:
            ids = [retract] if isinstance(retract, str) else retract
            briefing.retract(self._ws, self._find(task), ids, reason)
        return _json(briefing.conclusions(self._ws, self._find(task)))

    def brief(
        self, task: str, since: int | None = None, full: bool = False, publish: bool = False
    ) -> str:
        """The brief for the user, in Markdown: what is new, corrected or unchanged since the last
        one, or since brief number `since`. `full` lists every conclusion. `publish` numbers and
        sends it, as completing a task's last goal does by itself."""
        return briefing.brief(self._ws, self._find(task), since, full, publish)["text"]

    def queue_work(
        self,
        action: Literal["start", "done", "add", "pop"],
        session: str = "",
        title: str = "",
        context: str = "",
        acceptance: str = "",
        task: str | None = None,
        item: str | None = None,
    ) -> str:
        """Keep work safe from interruptions. start: declare or update this session's active work,
        with `title` and `context` (what was done, and the exact next step); any other is parked.
        done: finish it, or the parked work whose id is `item`, and get the next parked item. add:
        queue work for later. pop: take the next queued item.
        `session` is the ltt session id that you were told, or else one you keep."""
        queue = Queue(self._ws)
        if action == "add":
            return _json(queue.add(title, context, acceptance, session=session, task=task))
        session = _needed(session, "session")
        if action == "start":
            return _json(queue.start(session, title, context, acceptance, task))
        return _json(queue.done(session, item) if action == "done" else queue.pop(session))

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
        queue = Queue(self._ws)
        if action in ("list", "list_all"):
            return _json(queue.list(action == "list_all"))
        item = _needed(item, "item")
        if action == "defer":
            return _json(queue.defer(item, until))
        if action == "priority":
            return _json(queue.priority(item, priority))
        return _json(queue.cancel(item) if action == "cancel" else queue.restore(item))

    def _find(self, task: str) -> str:
        return inspecting.find(self._ws, task)

    def _with_next_step(self, task_id: str, data: Mapping[str, object]) -> str:
        task = inspecting.overview(self._ws, task_id)
        return _json(
            {**data, "task_id": task_id, "task_status": task.status, "next": task.next_step}
        )


def _needed(value: str | None, name: str) -> str:
    if not value:
        raise InvalidInputError(f"This action needs `{name}`. Give it.")
    return value


def _json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False)
