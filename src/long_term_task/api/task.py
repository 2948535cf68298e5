"""One task."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from long_term_task.ledger import events, limits
from long_term_task.ledger.db import models
from long_term_task.ledger.db.store import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import attempts, board, claims
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.claims import Subject
from long_term_task.ledger.knowledge import briefs, findings
from long_term_task.ledger.knowledge.findings import drafts
from long_term_task.ledger.lifecycle import catch_up
from long_term_task.ledger.plans import edits, graph
from long_term_task.ledger.specs.spec import GoalSpec
from long_term_task.ledger.times import parse_duration
from long_term_task.ledger.views import describe, health, hints
from long_term_task.operations import followup, running, working
from long_term_task.operations.workspace import Workspace

if TYPE_CHECKING:
    import prefect

_Opened = AbstractContextManager[tuple[Transaction, models.Task]]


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
        return self._row().name

    @property
    def status(self) -> str:
        """idle, running, waiting, paused, completed, failed or orphaned."""
        return self._row().status

    @property
    def goals(self) -> list[str]:
        """The goals' titles, in plan order."""
        with self._reading() as (tx, task):
            return describe.titles(graph.all_goals(tx, task))

    @property
    def current_goal(self) -> str | None:
        """The title of the goal that the task is at."""
        with self._reading() as (tx, task):
            goal = graph.current(tx, task)
            return goal.title if goal else None

    @property
    def current_step(self) -> int:
        """How many goals are finished."""
        return self._row().current_step

    @property
    def total_steps(self) -> int:
        """How many goals there are, without the dropped ones."""
        return self._row().total_steps

    @property
    def progress_percent(self) -> float:
        """From 0 to 100."""
        return self._row().percent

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
        with self._reading() as (tx, task):
            return describe.config(task, graph.all_goals(tx, task))

    @property
    def state(self) -> dict[str, Any]:
        """The `state` of `ltt status --json`: status, retries, last error, events and subtasks."""
        with self._reading() as (tx, task):
            return describe.state(tx, task)

    @property
    def task_dir(self) -> Path:
        """The task's own folder in the work directory."""
        return self._workspace.store.make_task_dir(self.id)

    def describe(self) -> dict[str, Any]:
        """All that `ltt status` shows."""
        with self._reading() as (tx, task):
            return describe.status(tx, task)

    def check(self) -> dict[str, Any]:
        """Whether the task needs attention, and why."""
        with self._reading() as (tx, task):
            checked = health.check(tx, task)
        if checked["undelivered"]:  # A cron job that only checks is enough to retry them.
            self._workspace.courier.stand_in()
        return checked

    def board(self, agent: str | None = None, data: Any = None) -> dict[str, Any]:
        """The whiteboard, `{"agents": {…}}`. With `agent`, that one's entry is first replaced."""
        if (agent is None) != (data is None):
            raise InvalidInputError("To write to the whiteboard, give both an agent and its data.")
        with self._reading() if agent is None else self._writing() as (tx, task):
            if agent is not None:
                board.write(tx, task, agent, data)
            entries = board.read(tx, task)
        store = self._workspace.store
        if agent is None and entries["agents"] and store.url:  # Another machine may have written.
            followup.write_board(store, self.id)
        return entries

    def run(self, step: bool = False, *, again: bool = False) -> dict[str, Any]:
        """As `ltt exec`. A goal that fails raises nothing: `success` is false in the answer."""
        return running.execute(self._workspace, self.id, step=step, again=again)

    def to_flow(self) -> prefect.Flow[..., Any]:
        """The task as a Prefect flow, to call, nest or serve under your own Prefect settings."""
        from long_term_task.flows.task_flow import TaskFlow

        return TaskFlow(self._workspace.store, self.id, self.name)

    def next(
        self,
        *,
        claim: bool = False,
        agent: str | None = None,
        lease: str = "30m",
        renew: str | None = None,
    ) -> list[dict[str, Any]]:
        """The goals that are ready. `claim` takes one under a lease; `renew` extends a claim."""
        if not claim and renew is None:
            with self._reading() as (tx, task):
                return describe.ready(tx, task)
        if not (seconds := parse_duration(lease)):
            raise InvalidInputError("The lease is zero. Give a duration such as 30m.")
        agent = limits.require_title(agent, "The agent's name") if agent else None
        with self._writing() as (tx, task):
            attempt = (
                claims.renew(tx, task, renew, seconds)
                if renew is not None
                else claims.claim(tx, task, agent, seconds)
            )
            return [describe.claim(tx, task, attempt)] if attempt else []

    def done(
        self,
        goal: str | None = None,
        result: Any = None,
        findings: Sequence[str | Mapping[str, Any]] = (),
        *,
        claim: str | None = None,
        cycle: int | None = None,
    ) -> dict[str, Any]:
        """Report a goal done, by default the caller's next one. Its check must pass."""
        store, starter = self._workspace.store, self._workspace.starter
        output = Output(result, drafts(findings))
        return working.report_done(store, starter, self.id, Subject(goal, claim, cycle), output)

    def fail(
        self,
        goal: str | None = None,
        *,
        error: str,
        claim: str | None = None,
        cycle: int | None = None,
    ) -> dict[str, Any]:
        """Report a failed attempt at a goal, or say no to an approval."""
        with self._writing() as (tx, task):
            return describe.goal(task, claims.fail(tx, task, Subject(goal, claim, cycle), error))

    def approve(self, goal: str, *, cycle: int | None = None) -> dict[str, Any]:
        """A person's yes."""
        store, starter = self._workspace.store, self._workspace.starter
        subject = Subject(goal, cycle=cycle)
        return working.report_done(store, starter, self.id, subject, Output(), approving=True)

    def events(self, after: int = 0) -> list[dict[str, Any]]:
        """All events with an id above `after`, oldest first."""
        with self._reading() as (tx, task):
            return [events.as_json(event) for event in events.after(tx, task, after)]

    def get_recent_events(self, limit: int = 10) -> list[dict[str, Any]]:
        """The last events, oldest first."""
        with self._reading() as (tx, task):
            return events.recent(tx, task, limit)

    def logs(self, goal: str | None = None) -> list[dict[str, Any]]:
        """Each attempt's output, from the last cycle in which ltt ran the task or that goal."""
        from long_term_task.handlers import logs

        with self._reading() as (tx, task):
            made = attempts.latest_runs(tx, task, graph.find(tx, task, goal) if goal else None)
        return [
            describe.attempt(each) | {"output": logs.read(self._workspace.store, each)}
            for each in made
        ]

    def report(self, format: Literal["md", "html"] = "md") -> str:  # noqa: A002
        """The progress report, as Markdown or as one self-contained page."""
        from long_term_task.templates import report

        if format not in ("md", "html"):
            raise InvalidInputError(f"{format!r} is not a report format. Use md or html.")
        render = report.html if format == "html" else report.markdown
        with self._reading() as (tx, task):
            return render(self._workspace.store, tx, task)

    def goal_add(
        self,
        title: str,
        *,
        parent: str | None = None,
        needs: Sequence[str] | None = None,
        acceptance: str | None = None,
        reason: str | None = None,
    ) -> dict[str, Any]:
        """Add a goal behind its siblings."""
        entry = GoalSpec(title, acceptance=acceptance or None)
        with self._writing() as (tx, task):
            return describe.goal(task, edits.add(tx, task, entry, parent, needs, reason))

    def goal_edit(
        self,
        goal: str,
        *,
        title: str | None = None,
        parent: str | None = None,
        needs: Sequence[str] | None = None,
        acceptance: str | None = None,
        reason: str | None = None,
    ) -> dict[str, Any]:
        """Change what is given. `parent=""` moves the goal to the top."""
        return self._change_goal(
            edits.edit,
            goal,
            title=title,
            parent=parent,
            needs=needs,
            acceptance=acceptance,
            reason=reason,
        )

    def goal_drop(self, goal: str, *, reason: str | None = None) -> dict[str, Any]:
        """Take a goal and its children out of the plan."""
        return self._change_goal(edits.drop, goal, reason=reason)

    def goal_reopen(self, goal: str, *, reason: str | None = None) -> dict[str, Any]:
        """Make a done, failed or dropped goal open again."""
        return self._change_goal(edits.reopen, goal, reason=reason)

    def finding_add(
        self,
        text: str,
        *,
        key: str | None = None,
        source: str | None = None,
        new: bool = False,
        corrects: str | None = None,
        confirms: str | None = None,
    ) -> dict[str, Any]:
        """Record a finding. `corrects` and `confirms` take a conclusion's id."""
        marks = {"new": new, "corrects": corrects, "confirms": confirms}
        given = drafts({"text": text, "key": key, "source": source, **marks})
        store, starter = self._workspace.store, self._workspace.starter
        judged = findings.judged(store, self._row().id, given, starter.env, starter.warn)
        with self._writing() as (tx, task):
            (recorded,) = findings.record(tx, task, judged)
            return findings.as_json(tx, recorded)

    def finding_list(self, *, all: bool = False) -> list[dict[str, Any]]:  # noqa: A002
        """The conclusions. With `all`, also the findings that were replaced or withdrawn."""
        with self._reading() as (tx, task):
            listed = tx.scalars(findings.history(task) if all else findings.standing(task)).all()
            return [findings.as_json(tx, finding) for finding in listed]

    def finding_retract(self, finding_id: str, *, reason: str | None = None) -> dict[str, Any]:
        """Withdraw a conclusion."""
        with self._writing() as (tx, task):
            return findings.as_json(tx, findings.retract(tx, task, finding_id, reason))

    def brief(
        self, *, since: int | None = None, full: bool = False, publish: bool = False
    ) -> dict[str, Any]:
        """What has changed since the last brief, or else that brief. `text` is its Markdown."""
        from long_term_task.templates import report

        if publish and since is not None:
            raise InvalidInputError("A published brief follows the last one. Leave out `since`.")
        with self._writing() if publish else self._reading() as (tx, task):
            shown = briefs.publish(tx, task) if publish else briefs.current(tx, task, since)
            return report.brief(self._workspace.store.work_dir, tx, task, shown, full=full)

    def context(self, budget: int = 4000) -> str:
        """What an agent needs to carry on, in at most `budget` characters."""
        from long_term_task.templates import context

        with self._reading() as (tx, task):
            return str(context.build(self._workspace.store, tx, task, budget)["text"])

    def _change_goal(self, change: Callable[..., None], goal: str, **how: Any) -> dict[str, Any]:
        with self._writing() as (tx, task):
            changed = graph.find(tx, task, goal)
            change(tx, task, changed, **how)
            return describe.goal(task, changed)

    def _next_step(self) -> str:
        with self._reading() as (tx, task):
            return hints.next_step(tx, task)

    def _row(self) -> models.Task:
        with self._reading() as (_, task):
            return task

    def _reading(self) -> _Opened:
        return catch_up.reading(self._workspace.store, self.id, deleted=True)

    def _writing(self) -> _Opened:
        return catch_up.writing(self._workspace.store, self.id)
