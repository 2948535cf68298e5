"""One task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from long_term_task.ledger.types import (
    AttemptView,
    BriefView,
    DiffView,
    EventView,
    FindingView,
    GoalView,
    Health,
    QuestionView,
    RunEnding,
    StoredResult,
    TaskState,
    TaskView,
    Whiteboard,
)
from long_term_task.operations import (
    briefing,
    inspecting,
    planning,
    results,
    running,
    steering,
    working,
)
from long_term_task.operations.workspace import Workspace

if TYPE_CHECKING:
    import prefect


class Task:
    """A task in the ledger. Get one from `TaskManager`; every read is fresh.

    A `goal` is a goal's id or unique title. Dictionaries are the JSON of the command that has
    the method's name.
    """

    def __init__(self, workspace: Workspace, task_id: str) -> None:
        self._workspace = workspace
        self.id = task_id

    def __repr__(self) -> str:
        return f"<Task {self.id}>"

    @property
    def name(self) -> str:
        """The task's name; its `id` is an attribute."""
        return self._overview.name

    @property
    def status(self) -> str:
        """idle, running, waiting, paused, completed, failed or orphaned."""
        return self._overview.status

    @property
    def goals(self) -> list[str]:
        """The goals' titles, in plan order."""
        return list(self.config["goals"])

    @property
    def current_goal(self) -> str | None:
        """The title of the goal that the task is at."""
        return self._overview.current_goal

    @property
    def current_step(self) -> int:
        """How many goals are finished."""
        return self._overview.current_step

    @property
    def total_steps(self) -> int:
        """How many goals there are, without the dropped ones."""
        return self._overview.total_steps

    @property
    def progress_percent(self) -> float:
        """From 0 to 100."""
        return self._overview.percent

    @property
    def is_completed(self) -> bool:
        """Whether `status` is completed."""
        return self.status == "completed"

    @property
    def is_running(self) -> bool:
        """Whether `status` is running."""
        return self.status == "running"

    @property
    def is_failed(self) -> bool:
        """Whether `status` is failed."""
        return self.status == "failed"

    @property
    def config(self) -> dict[str, Any]:
        """The task's settings, with secrets masked."""
        return inspecting.config(self._workspace, self.id)

    @property
    def state(self) -> TaskState:
        """The `state` of `ltt status --json`: status, retries, last error, events and subtasks."""
        return inspecting.state(self._workspace, self.id)

    @property
    def task_dir(self) -> Path:
        """The task's own folder in the work directory."""
        return inspecting.task_dir(self._workspace, self.id)

    def describe(self) -> TaskView:
        """All that `ltt status` shows."""
        return inspecting.status(self._workspace, self.id)

    def check(self) -> Health:
        """Whether the task needs attention, and why."""
        return inspecting.check(self._workspace, self.id)

    def board(self, agent: str | None = None, data: Any = None) -> Whiteboard:
        """The whiteboard, `{"agents": {…}}`. With `agent`, that one's entry is first replaced."""
        return working.whiteboard(self._workspace, self.id, agent, data)

    def run(self, step: bool = False, *, again: bool = False, failed: bool = False) -> RunEnding:
        """As `ltt exec`. A goal that fails raises nothing: `success` is false in the answer."""
        return running.execute(self._workspace, self.id, step=step, again=again, failed=failed)

    def to_flow(self) -> prefect.Flow[..., Any]:
        """The task as a Prefect flow, to call, nest or serve under your own Prefect settings."""
        from long_term_task.flows.task_flow import TaskFlow

        return TaskFlow(self._workspace, self.id, self.name)

    def next(
        self,
        *,
        claim: bool = False,
        agent: str | None = None,
        lease: str = "30m",
        renew: str | None = None,
    ) -> list[GoalView]:
        """The goals that are ready. `claim` takes one under a lease; `renew` extends a claim."""
        return working.next_goals(self._workspace, self.id, claim, agent, lease, renew)

    def done(
        self,
        goal: str | None = None,
        result: Any = None,
        findings: Sequence[str | Mapping[str, Any]] = (),
        *,
        claim: str | None = None,
        cycle: int | None = None,
    ) -> GoalView:
        """Report a goal done, by default the caller's next one. Its check must pass."""
        return working.done(self._workspace, self.id, goal, result, findings, claim, cycle)

    def fail(
        self,
        goal: str | None = None,
        *,
        error: str,
        claim: str | None = None,
        cycle: int | None = None,
        redo: str | None = None,
        seen: str | None = None,
    ) -> GoalView:
        """Report a failed attempt, or say no to an approval and have `redo` done again."""
        return working.fail(self._workspace, self.id, goal, error, claim, cycle, redo, seen)

    def approve(
        self,
        goal: str,
        *,
        cycle: int | None = None,
        note: str | None = None,
        seen: str | None = None,
    ) -> GoalView:
        """A person's yes, to what `seen` stands for if given. The note becomes its result."""
        return working.approve(self._workspace, self.id, goal, cycle, note, seen)

    def ask(
        self, goal: str, text: str, *, options: Sequence[str] = (), claim: str | None = None
    ) -> QuestionView:
        """Ask the task's owner a question. The goal waits for the answer."""
        return working.ask(self._workspace, self.id, goal, text, options, claim)

    def answer(self, question_id: str, text: str) -> QuestionView:
        """A person's answer to an open question."""
        return working.answer(self._workspace, self.id, question_id, text)

    def tell(self, text: str, goal: str | None = None) -> list[str]:
        """Instruct the task's agents, or one goal's. Returns the goals that were interrupted."""
        return steering.tell(self._workspace, self.id, text, goal)["interrupted"]

    def events(self, after: int = 0) -> list[EventView]:
        """All events with an id above `after`, oldest first."""
        return inspecting.events_after(self._workspace, self.id, after)

    def get_recent_events(self, limit: int = 10) -> list[EventView]:
        """The last events, oldest first."""
        return inspecting.recent_events(self._workspace, self.id, limit)

    def logs(self, goal: str | None = None) -> list[AttemptView]:
        """Each attempt's output, from the last cycle in which ltt ran the task or that goal."""
        return inspecting.logs(self._workspace, self.id, goal)

    def diff(
        self, goal: str | None = None, *, cycle: int | None = None, secrets: bool = False
    ) -> DiffView:
        """What a goal, or the cycle, changed in a git working tree: the files and the `patch`."""
        from long_term_task.operations import diffing

        return diffing.diff(self._workspace, self.id, goal, cycle, secrets=secrets)

    def result(self, goal: str | None = None, *, cycle: int | None = None) -> list[StoredResult]:
        """Whole results; by default what was last delivered, or else the latest cycle's."""
        return results.result(self._workspace, self.id, goal, cycle)

    def report(self, format: Literal["md", "html"] = "md") -> str:  # noqa: A002
        """The progress report, as Markdown or as one self-contained page."""
        return inspecting.report(self._workspace, self.id, format)

    def goal_add(
        self,
        title: str,
        *,
        parent: str | None = None,
        needs: Sequence[str] | None = None,
        acceptance: str | None = None,
        reason: str | None = None,
        check: str | None = None,
        run: str | None = None,
        agent: str | list[str] | None = None,
        approval: bool | None = None,
        before: str | None = None,
        after: str | None = None,
    ) -> GoalView:
        """Add a goal, by default behind its siblings."""
        return planning.add(
            self._workspace,
            self.id,
            title,
            reason,
            parent=parent,
            needs=needs,
            acceptance=acceptance,
            check=check,
            run=run,
            agent=agent,
            approval=approval,
            before=before,
            after=after,
        )

    def goal_edit(
        self,
        goal: str,
        *,
        title: str | None = None,
        parent: str | None = None,
        needs: Sequence[str] | None = None,
        acceptance: str | None = None,
        reason: str | None = None,
        check: str | None = None,
        run: str | None = None,
        agent: str | list[str] | None = None,
        approval: bool | None = None,
        before: str | None = None,
        after: str | None = None,
    ) -> GoalView:
        """Change what is given. An empty text removes it, so `parent=""` moves to the top."""
        return planning.edit(
            self._workspace,
            self.id,
            goal,
            reason,
            title=title,
            parent=parent,
            needs=needs,
            acceptance=acceptance,
            check=check,
            run=run,
            agent=agent,
            approval=approval,
            before=before,
            after=after,
        )

    def goal_drop(
        self, goal: str, *, reason: str | None = None, undo: bool = False, findings: bool = False
    ) -> GoalView:
        """Take a goal and its children out of the plan.

        `undo` reverts this cycle's files and findings. `findings` withdraws those of all cycles.
        """
        return planning.drop(self._workspace, self.id, goal, reason, undo=undo, findings=findings)

    def goal_reopen(self, goal: str, *, reason: str | None = None, undo: bool = False) -> GoalView:
        """Make a done, failed or dropped goal open again. `undo` reverts its files and findings."""
        return planning.reopen(self._workspace, self.id, goal, reason, undo=undo)

    def finding_add(
        self,
        text: str,
        *,
        key: str | None = None,
        value: Any = None,
        source: str | None = None,
        quote: str | None = None,
        new: bool = False,
        corrects: str | None = None,
        confirms: str | None = None,
    ) -> FindingView:
        """Record a finding. `corrects` and `confirms` take a conclusion's id."""
        marks = {"new": new, "corrects": corrects, "confirms": confirms}
        finding = {
            "text": text,
            "key": key,
            "value": value,
            "source": source,
            "quote": quote,
            **marks,
        }
        return briefing.add(self._workspace, self.id, finding)

    def finding_settle(
        self,
        finding_id: str,
        *,
        new: bool = False,
        corrects: str | None = None,
        confirms: str | None = None,
    ) -> FindingView:
        """Decide a doubt, or undo a wrong correction."""
        settlement = {"id": finding_id, "new": new, "corrects": corrects, "confirms": confirms}
        return briefing.settle(self._workspace, self.id, settlement)

    def finding_list(self, *, all: bool = False) -> list[FindingView]:  # noqa: A002
        """The conclusions. With `all`, also the findings that were replaced or withdrawn."""
        return briefing.conclusions(self._workspace, self.id, with_history=all)

    def finding_retract(self, finding_id: str, *, reason: str | None = None) -> FindingView:
        """Withdraw a conclusion."""
        return briefing.retract(self._workspace, self.id, [finding_id], reason)[0]

    def brief(
        self, *, since: int | None = None, full: bool = False, publish: bool = False
    ) -> BriefView:
        """What has changed since the last brief, or else that brief. `text` is its Markdown."""
        return briefing.brief(self._workspace, self.id, since, full, publish)

    def context(self, budget: int = 4000) -> str:
        """What an agent needs to carry on, in at most `budget` characters."""
        return inspecting.context(self._workspace, self.id, budget)["text"]

    @property
    def _overview(self) -> inspecting.Overview:
        return inspecting.overview(self._workspace, self.id)
