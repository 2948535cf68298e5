"""The tables. Times are epoch seconds. A change here needs a migration."""

from __future__ import annotations

import json
from typing import Any, ClassVar, Literal

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Integer, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from long_term_task.ledger.processes import Identity
from long_term_task.ledger.specs import kinds
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec, goal_from
from long_term_task.ledger.types import (
    ChangedFile,
    Confirmation,
    Evidence,
    GoalStatus,
    Kind,
    Mark,
    TaskStatus,
    WaitingFor,
)
from long_term_task.text import label_of

Intent = Literal["step", "end"]
Pause = Literal["user", "interrupt", "parent", "import", "budget", "failing"]
About = Literal["added_goals", "deferrals", "rounds", "permission"]
QueueState = Literal["queued", "active", "popped", "done", "cancelled", "cleared"]

RUN_BY_LTT = kinds.done_by("command", "agent")
DONE_BY_OTHERS = kinds.done_by("caller", "person")
SETTLED = ("done", "dropped")

# The setting that says which event was the last one sent to Prefect.
MIRRORED_EVENT = "mirrored_event"

# SQLite numbers rows by itself only in a column declared INTEGER.
SERIAL = BigInteger().with_variant(Integer, "sqlite")


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        dict[str, Any]: JSON,
        Identity: JSON,
    }


def task_key(**options: Any) -> Mapped[Any]:
    return mapped_column(ForeignKey("ltt_tasks.id", ondelete="CASCADE"), **options)


def added_column(*column_type: Any) -> Mapped[Any]:
    """A column that exports of an earlier format lack."""
    return mapped_column(*column_type, info={"is_added": True})


class Setting(Base):
    """A fact about the ledger as a whole, such as its id."""

    __tablename__ = "ltt_settings"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class Task(Base):
    __tablename__ = "ltt_tasks"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(index=True)
    settings: Mapped[dict[str, Any]]
    created_at: Mapped[float]
    deleted_at: Mapped[float | None]
    paused_by: Mapped[Pause | None] = mapped_column(Text)
    cycle: Mapped[int] = mapped_column(default=0)

    # How far someone asked ltt to go. Unattended runs fulfil this and nothing more.
    intent: Mapped[Intent | None] = mapped_column(Text, index=True)
    run_id: Mapped[int | None] = mapped_column(BigInteger, index=True)
    orphaned: Mapped[bool] = mapped_column(default=False)
    waiting_for: Mapped[WaitingFor | None] = mapped_column(Text)
    report_due_at: Mapped[float | None] = mapped_column(index=True)
    # Since when it has waited for one of the places for unattended agents.
    queued_at: Mapped[float | None] = added_column()

    # The interpreter that it was made with.
    python: Mapped[str | None] = added_column()
    # The absolute path of the task file that it belongs to.
    file: Mapped[str | None] = added_column()
    # The `agent` and `check` that `ltt start` was given. They go before the file's.
    overrides: Mapped[dict[str, Any] | None] = added_column()
    # The PATH and virtual environment of whoever last ran `ltt start`. Empty means unset.
    shell: Mapped[dict[str, Any] | None] = added_column()
    # While its schedule is one that was set in Prefect: the time zone that it had before.
    applied_timezone: Mapped[str | None] = added_column()
    # When a pause with a time-out ends.
    paused_until: Mapped[float | None] = added_column()
    # With `worktree`: its branch's `name` and `repository`, and whether it `has_news` to merge.
    branch: Mapped[dict[str, Any] | None] = added_column(JSON(none_as_null=True))

    # A subtask belongs to one goal of its parent, in one cycle.
    parent_id: Mapped[str | None] = mapped_column(
        ForeignKey("ltt_tasks.id", ondelete="CASCADE"), index=True
    )
    parent_cycle: Mapped[int | None]
    parent_goal_key: Mapped[int | None] = mapped_column(BigInteger)
    has_subtasks: Mapped[bool] = mapped_column(default=False)
    has_batches: Mapped[bool | None] = added_column()

    next_slot_at: Mapped[float | None] = mapped_column(index=True)
    # A slot that has come, and that nothing has run yet.
    due_slot_at: Mapped[float | None] = mapped_column(index=True)
    deployment: Mapped[str | None]
    deployment_id: Mapped[str | None]

    # Counts of goals, kept by `plans/graph.py` so that no command has to count them.
    total_steps: Mapped[int] = mapped_column(default=0)
    current_step: Mapped[int] = mapped_column(default=0)
    active_goals: Mapped[int] = mapped_column(default=0, index=True)
    failed_goals: Mapped[int] = mapped_column(default=0)

    # Ticks each time findings are recorded or withdrawn. A brief covers a span of ticks.
    findings_clock: Mapped[int] = mapped_column(default=0)

    # It has failed for good since it last completed a cycle, and people have been told.
    is_failing: Mapped[bool] = mapped_column(default=False)
    retry_count: Mapped[int] = mapped_column(default=0)
    last_error: Mapped[str | None]
    last_end: Mapped[float | None]

    @property
    def spec(self) -> TaskSpec:
        return TaskSpec(name=self.name, **self.settings)

    @property
    def timezone(self) -> str:
        return str(self.settings.get("timezone") or "UTC")

    @property
    def is_complete(self) -> bool:
        return self.current_step >= self.total_steps

    @property
    def is_running(self) -> bool:
        return self.run_id is not None or self.active_goals > 0

    @property
    def is_queued(self) -> bool:
        return bool(self.queued_at and self.intent and not self.paused_by)

    @property
    def percent(self) -> float:
        return 100 * self.current_step / self.total_steps if self.total_steps else 100.0

    @property
    def status(self) -> TaskStatus:
        if self.paused_by:
            return "paused"
        if self.is_complete:
            return "completed"
        if self.is_queued and not self.active_goals:
            return "waiting"
        if self.is_running:
            return "running"
        if self.failed_goals:
            return "failed"
        if self.orphaned:
            return "orphaned"
        return "waiting" if self.waiting_for else "idle"


class Cycle(Base):
    """One pass through a task's plan."""

    __tablename__ = "ltt_cycles"

    task_id: Mapped[str] = task_key(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    opened_at: Mapped[float]
    started_at: Mapped[float | None]
    progress_at: Mapped[float | None]
    completed_at: Mapped[float | None]
    milestone: Mapped[int] = mapped_column(default=0)
    # The limits for which `budget_warning` has been sent.
    warned_limits: Mapped[dict[str, Any] | None] = added_column()
    # How many goals agents have added since the owner last agreed to go on.
    added_goals: Mapped[int | None] = added_column()


class Slot(Base):
    """What became of one moment at which the schedule was due."""

    __tablename__ = "ltt_slots"

    task_id: Mapped[str] = task_key(primary_key=True)
    due_at: Mapped[float] = mapped_column(primary_key=True)
    outcome: Mapped[Literal["ran", "merged", "skipped"]] = mapped_column(Text)
    reason: Mapped[str | None]
    cycle: Mapped[int | None]


class Goal(Base):
    """A node of the plan, with its state in the current cycle."""

    __tablename__ = "ltt_goals"
    __table_args__ = (
        Index(None, "id", "task_id", unique=True),
        Index(None, "task_id", "position"),
        Index(None, "task_id", "parent_id"),
        Index(None, "task_id", "kind"),
        Index(None, "task_id", "item_id"),
        Index(None, "has_failed", "task_id"),
        Index("ix_ltt_goals_ready", "task_id", "status", "blockers", "open_children", "position"),
        # A key is never given out twice, since idempotency keys are made from it.
        {"sqlite_autoincrement": True},
    )

    key: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    task_id: Mapped[str] = task_key()
    id: Mapped[str]
    parent_id: Mapped[str | None]
    position: Mapped[float]
    title: Mapped[str]
    settings: Mapped[dict[str, Any]]
    revision: Mapped[int] = mapped_column(default=1)
    # `apply` owns the goals of the file and leaves added ones; a cycle's goals end with it.
    origin: Mapped[Literal["file", "added", "cycle"]] = mapped_column(Text)
    created_at: Mapped[float]
    updated_at: Mapped[float]

    # The keys that its item in a checklist has. Its others were set with `goal edit`.
    written_keys: Mapped[list[str] | None] = added_column(JSON)
    # Its box is ticked in a checklist, so it counts as done in every cycle.
    is_ticked: Mapped[bool | None] = added_column()
    # It was dropped when it was done, and counts as dropped from the next cycle on.
    is_leaving: Mapped[bool | None] = added_column()
    # It was planned for the next cycle, and counts as dropped until then.
    is_coming: Mapped[bool | None] = added_column()
    # The id of a goal that it was put before or after. Unlike `needs`, `apply` keeps this.
    comes_before: Mapped[str | None] = added_column()
    comes_after: Mapped[str | None] = added_column()
    # The id of the goal whose work added it, directly or through other added goals.
    added_by: Mapped[str | None] = added_column()
    # In a batch: the id of its item's own goal, and the item.
    item_id: Mapped[str | None] = added_column()
    item_json: Mapped[str | None] = added_column()

    # Derived from the plan's shape by `graph.link`.
    kind: Mapped[Kind] = mapped_column(Text, default="caller")
    # The settings that it takes from its task.
    defaults: Mapped[dict[str, Any] | None] = added_column()
    blockers: Mapped[int] = mapped_column(default=0)
    # Its unfinished children and subtasks.
    open_children: Mapped[int] = mapped_column(default=0)

    status: Mapped[GoalStatus] = mapped_column(Text, default="todo")
    # Who established that it is done. None is the word of whoever did it.
    confirmed_by: Mapped[Confirmation | None] = added_column(Text)
    # For an approval that was given: the token of what was approved.
    approved: Mapped[str | None] = added_column()
    # Changes when its diff does.
    diff_digest: Mapped[str | None] = added_column()
    # Its own work is done, and it is only waiting for the subtasks or the items that it made.
    handed_in: Mapped[bool] = mapped_column(default=False)
    # It failed for good, and counts as done because of `on_failure: continue`. Never False.
    has_failed: Mapped[bool | None] = added_column()
    # `goal_ready` has been emitted for it.
    announced: Mapped[bool] = mapped_column(default=False)
    run_count: Mapped[int] = mapped_column(default=0)
    attempts: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
    retry_at: Mapped[float | None]
    # Why it waits until `retry_at`, if that is not a failure's backoff.
    deferred_for: Mapped[str | None] = added_column()
    # The number of the question whose answer it waits for.
    question: Mapped[int | None] = added_column()
    last_error: Mapped[str | None]
    usual_seconds: Mapped[float | None]

    # JSON text, so that a handler's input is put together without parsing every result.
    result_json: Mapped[str | None]
    previous_json: Mapped[str | None] = mapped_column(deferred=True)

    @property
    def settings_in_force(self) -> dict[str, Any]:
        return self.settings | (self.defaults or {})

    @property
    def spec(self) -> GoalSpec:
        return goal_from({**self.settings_in_force, "title": self.title, "id": self.id})

    @property
    def own_spec(self) -> GoalSpec:
        """Without the task's defaults: what an edit starts from."""
        return goal_from({**self.settings, "title": self.title, "id": self.id})

    @property
    def has_gate(self) -> bool:
        return any(map(self.settings_in_force.get, ("check", "verify", "approval", "protect")))

    @property
    def item_label(self) -> str:
        return label_of(json.loads(self.item_json or "null"))

    @property
    def result(self) -> Any:
        return json.loads(self.result_json or "null")

    @property
    def result_text(self) -> str:
        result = self.result
        return (
            "" if result is None else result if isinstance(result, str) else str(self.result_json)
        )


class Dependency(Base):
    """An unfinished goal that another waits for, through `needs` or the task's order."""

    __tablename__ = "ltt_waits"

    task_id: Mapped[str] = task_key(primary_key=True)
    needed_id: Mapped[str] = mapped_column(primary_key=True)
    goal_id: Mapped[str] = mapped_column(primary_key=True)


class Run(Base):
    """An executor's lease on a task, which covers all the attempts that it makes."""

    __tablename__ = "ltt_runs"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    task_id: Mapped[str] = task_key(index=True)
    flow_run_id: Mapped[str | None] = mapped_column(index=True)
    # The process that asked for the run and the one that does it. If either dies, it is lost.
    starter: Mapped[Identity]
    executor: Mapped[Identity]
    started_at: Mapped[float]
    lease_until: Mapped[float]
    # The same deadline on the executor's monotonic clock, which stands still during a sleep.
    renew_by: Mapped[float | None] = added_column()
    is_unattended: Mapped[bool | None] = added_column()
    ended_at: Mapped[float | None]
    outcome: Mapped[str | None]
    # Prefect may still show its flow run as Running or Paused.
    left_in_prefect: Mapped[bool] = mapped_column(default=False, index=True)


class Attempt(Base):
    """One try at a goal. Its writes are accepted only while `outcome` is empty."""

    __tablename__ = "ltt_attempts"
    __table_args__ = (Index(None, "task_id", "outcome"), Index(None, "task_id", "goal_key"))

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    token: Mapped[str] = mapped_column(index=True, unique=True)
    task_id: Mapped[str] = task_key()
    # No foreign key: the history outlives a goal that was added for one cycle.
    goal_key: Mapped[int] = mapped_column(BigInteger)
    goal_id: Mapped[str]
    goal_title: Mapped[str]
    cycle: Mapped[int]
    number: Mapped[int]
    idempotency_key: Mapped[str] = mapped_column(index=True)
    run_id: Mapped[int | None] = mapped_column(BigInteger)
    agent: Mapped[str | None]
    lease_until: Mapped[float | None]
    process_group: Mapped[Identity | None]
    started_at: Mapped[float]
    ended_at: Mapped[float | None]
    outcome: Mapped[Literal["done", "failed", "lost", "deferred", "stopped"] | None] = (
        mapped_column(Text)
    )
    error: Mapped[str | None]
    result_json: Mapped[str | None]
    deferred_for: Mapped[str | None] = added_column()
    # An `agents.Session`, if a headless agent made the attempt.
    session: Mapped[dict[str, Any] | None] = added_column()
    usd: Mapped[float | None] = added_column()
    tokens: Mapped[int | None] = added_column(BigInteger)
    cached_tokens: Mapped[int | None] = added_column(BigInteger)
    agent_runs: Mapped[int | None] = added_column()
    # The files in the task's folder that changed while its agent ran. "*" stands for any.
    wrote: Mapped[list[str] | None] = added_column(JSON(none_as_null=True))
    # Once it is done: its batch item's label, what an agent's item is known by in every cycle,
    # and whether `deliver` is for its result.
    item: Mapped[str | None] = added_column()
    item_key: Mapped[str | None] = added_column()
    is_delivered: Mapped[bool | None] = added_column()


class Spending(Base):
    """What the attempts that began in one quarter of an hour have used, in any task."""

    __tablename__ = "ltt_spending"

    at: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    usd: Mapped[float]
    tokens: Mapped[int] = mapped_column(BigInteger)
    runs: Mapped[int]
    # The share of those that reported no dollars.
    unpriced_runs: Mapped[int]
    unpriced_tokens: Mapped[int] = mapped_column(BigInteger)


class Diff(Base):
    """What one goal's attempts changed in a git working tree, in one cycle."""

    __tablename__ = "ltt_diffs"

    task_id: Mapped[str] = task_key(primary_key=True)
    cycle: Mapped[int] = mapped_column(primary_key=True)
    goal_key: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    goal_id: Mapped[str]
    title: Mapped[str]
    # Orders the cycle's diffs by their last attempts.
    number: Mapped[int]
    updated_at: Mapped[float] = mapped_column(index=True)
    # The working tree's root, its checkpoints, and the user's HEAD when the goal began.
    tree: Mapped[str | None]
    before: Mapped[str | None]
    after: Mapped[str | None]
    head: Mapped[str | None]
    # The rest of a `diffs.Span`, while `after` is only the start of an attempt.
    open_span: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    files: Mapped[list[ChangedFile]] = mapped_column(JSON)
    patch: Mapped[str] = mapped_column(deferred=True)
    is_exact: Mapped[bool]
    has_secrets: Mapped[bool]
    # What `protect` refused.
    put_back: Mapped[list[ChangedFile]] = mapped_column(JSON)
    put_back_patch: Mapped[str] = mapped_column(deferred=True)
    # The goals that it overlapped with, and the files that may hold somebody else's edits.
    shared_with: Mapped[list[str]] = mapped_column(JSON)
    mixed: Mapped[list[str]] = mapped_column(JSON)
    commit: Mapped[str | None] = mapped_column("commit_id")
    # Why it has no diff.
    missing: Mapped[str | None]
    # Where an undo saved what it removed.
    saved: Mapped[str | None]


class Turn(Base):
    """A goal that works in a git working tree, or waits to. It counts while its run lasts."""

    __tablename__ = "ltt_turns"

    goal_key: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    task_id: Mapped[str] = task_key()
    run_id: Mapped[int] = mapped_column(BigInteger)
    tree: Mapped[str]
    is_exclusive: Mapped[bool]
    # Its number in the queue, after those of the goals within whose turn it works.
    place: Mapped[list[int]] = mapped_column(JSON)
    since: Mapped[float]


class Question(Base):
    """What a goal asked a person. It is open while that goal is `todo` and names it."""

    __tablename__ = "ltt_questions"

    task_id: Mapped[str] = task_key(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    cycle: Mapped[int]
    goal_key: Mapped[int] = mapped_column(BigInteger)
    text: Mapped[str]
    options: Mapped[list[str]] = mapped_column(JSON)
    asked_at: Mapped[float]
    answer: Mapped[str | None]
    answered_at: Mapped[float | None]
    # What ltt itself is asking about, if it is ltt that asks. The answer is then yes or no.
    about: Mapped[About | None] = added_column(Text)

    @property
    def id(self) -> str:
        return f"q{self.number}"


class SeenItem(Base):
    """An item that a goal with `only_new` has had. `source` names that goal."""

    __tablename__ = "ltt_seen"
    __table_args__ = (Index(None, "state", "task_id", "source"),)

    task_id: Mapped[str] = task_key(primary_key=True)
    source: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[Literal["pending", "seen", "given_up"]] = mapped_column(Text)
    item_json: Mapped[str | None]
    position: Mapped[int]
    failures: Mapped[int] = mapped_column(default=0)
    failed_cycle: Mapped[int | None]
    updated_at: Mapped[float]


class Source(Base):
    """What a goal or an item with `only_new` reads. Its `key` is the `source` of its seen items."""

    __tablename__ = "ltt_sources"
    __table_args__ = (Index(None, "task_id", "goal_id"), Index(None, "passed_over"))

    task_id: Mapped[str] = task_key(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    # The goal that last read it, in which cycle, and what that found.
    goal_id: Mapped[str]
    cycle: Mapped[int]
    has_news: Mapped[bool]
    is_baseline: Mapped[bool]
    broken_since: Mapped[float | None]
    error: Mapped[str | None]
    # The id of the goal or item that the cycle went on without, as this is broken.
    passed_over: Mapped[str | None]
    change_json: Mapped[str | None]
    # The last reading, and the lines of the last one that was dealt with.
    latest_json: Mapped[str | None]
    settled_json: Mapped[str | None]


class Page(Base):
    """What ltt last read at an address, for checking quotes."""

    __tablename__ = "ltt_pages"
    __table_args__ = (Index(None, "task_id", "address"), Index(None, "task_id", "goal_id"))

    task_id: Mapped[str] = task_key(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    address: Mapped[str]
    # The goal that last fetched it. None if ltt read it only because a finding cites it.
    goal_id: Mapped[str | None]
    cycle: Mapped[int | None]
    read_at: Mapped[float]
    value_json: Mapped[str]


class Finding(Base):
    """A statement made during the work. While its status is `standing`, it is a conclusion."""

    __tablename__ = "ltt_findings"
    __table_args__ = (
        Index(None, "task_id", "status", "number"),
        Index(None, "task_id", "status", "digest"),
        Index(None, "task_id", "status", "key"),
        Index(None, "task_id", "added_tick"),
    )

    task_id: Mapped[str] = task_key(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]
    digest: Mapped[str]
    key: Mapped[str | None]
    value_json: Mapped[str | None] = added_column()
    source: Mapped[str | None]
    mark: Mapped[Mark] = mapped_column(Text)
    # The number of the conclusion that it corrects or restates.
    of: Mapped[int | None] = mapped_column("of_number")
    certain: Mapped[bool]
    status: Mapped[Literal["standing", "replaced", "retracted", "restated"]] = mapped_column(Text)
    reason: Mapped[str | None]
    cycle: Mapped[int]
    goal_id: Mapped[str | None]
    created_at: Mapped[float]
    added_tick: Mapped[int]
    # When it was last confirmed, or else when it was withdrawn.
    checked_tick: Mapped[int]
    checked_at: Mapped[float]
    # A conclusion that it may replace, since the one that it corrects was in doubt with that one.
    may_replace: Mapped[int | None] = added_column()
    # The goal that last confirmed it.
    checked_by: Mapped[str | None] = added_column()
    # The words in which it was last confirmed, if those are others.
    newer_text: Mapped[str | None] = added_column()
    # The batch and the item that its key belongs to.
    scope: Mapped[str | None] = added_column()
    # An agent's or a caller's goal gave it.
    is_agents: Mapped[bool | None] = added_column()
    quote: Mapped[str | None] = added_column()
    evidence: Mapped[Evidence | None] = added_column(Text)
    # What stands before the quote in the source, the quote, and what follows; and when it did.
    passage: Mapped[list[str] | None] = added_column(JSON(none_as_null=True))
    read_at: Mapped[float | None] = added_column()
    # The key of the page that could lose the quote, and the tick at which it did.
    page: Mapped[str | None] = added_column()
    gone_tick: Mapped[int | None] = added_column()

    @property
    def words(self) -> str:
        return self.newer_text or self.text


class Brief(Base):
    __tablename__ = "ltt_briefs"

    task_id: Mapped[str] = task_key(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    cycle: Mapped[int]
    until_tick: Mapped[int]
    published_at: Mapped[float]
    content: Mapped[dict[str, Any]]


class QueueItem(Base):
    """Interrupted work. It is `active` while a session is working on it."""

    __tablename__ = "ltt_queue"
    __table_args__ = (Index(None, "state", "session"),)

    key: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    id: Mapped[str] = mapped_column(index=True, unique=True)
    title: Mapped[str]
    title_digest: Mapped[str] = mapped_column(index=True)
    context: Mapped[str]
    acceptance: Mapped[str]
    source: Mapped[str]
    session: Mapped[str]
    task_id: Mapped[str | None] = mapped_column(
        ForeignKey("ltt_tasks.id", ondelete="SET NULL"), index=True
    )
    state: Mapped[QueueState] = mapped_column(Text)
    priority: Mapped[int] = mapped_column(default=0)
    not_before: Mapped[float | None]
    # It was its session's active work, and is kept for that session while it is live.
    is_parked: Mapped[bool] = mapped_column(default=False)
    # ltt made it active, and the agent may not have noticed.
    was_handed: Mapped[bool] = mapped_column(default=False)
    # The turn and session in which it last kept an agent from stopping.
    raised_on: Mapped[str | None]
    created_at: Mapped[float]
    updated_at: Mapped[float]


class AgentSession(Base):
    """One conversation with an agent."""

    __tablename__ = "ltt_sessions"

    id: Mapped[str] = mapped_column(primary_key=True)
    turn: Mapped[int]
    in_turn: Mapped[bool]
    message_id: Mapped[str | None]
    live_until: Mapped[float]


class BoardEntry(Base):
    __tablename__ = "ltt_board"

    task_id: Mapped[str] = task_key(primary_key=True)
    agent_id: Mapped[str] = mapped_column(primary_key=True)
    data_json: Mapped[str]
    updated_at: Mapped[float]


class Delivery(Base):
    """An event that a receiver has yet to accept."""

    __tablename__ = "ltt_outbox"
    __table_args__ = (Index(None, "gave_up_at", "receiver", "event_id"),)

    receiver: Mapped[str] = mapped_column(primary_key=True)
    event_id: Mapped[int] = mapped_column(
        ForeignKey("ltt_events.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    task_id: Mapped[str | None] = task_key(index=True)
    target: Mapped[dict[str, Any]]
    tries: Mapped[int] = mapped_column(default=0)
    next_at: Mapped[float]
    tried_at: Mapped[float | None]
    sender: Mapped[Identity | None]
    error: Mapped[str | None]
    gave_up_at: Mapped[float | None]


class ChatMessage(Base):
    """A task's message in a chat that takes replies, under the code that a reply names."""

    __tablename__ = "ltt_chat_messages"

    code: Mapped[str] = mapped_column(primary_key=True)
    service: Mapped[str]
    task_id: Mapped[str] = task_key(index=True)
    # Of the question or approval that it showed, if any.
    version: Mapped[str | None]
    sent_at: Mapped[float] = mapped_column(index=True)
    is_used: Mapped[bool] = mapped_column(default=False)


class Record(Base):
    """Prefect's persisted copy of a result, written through the Ledger block."""

    __tablename__ = "ltt_records"

    path: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class Event(Base):
    __tablename__ = "ltt_events"
    __table_args__ = (
        Index(None, "task_id", "id"),
        Index(None, "name", "at"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    # None if it is about all tasks.
    task_id: Mapped[str | None] = task_key()
    name: Mapped[str]
    data: Mapped[dict[str, Any]]
    at: Mapped[float]

    @property
    def its_task_id(self) -> str:
        """For an event that is known to be a task's."""
        assert self.task_id
        return self.task_id

    @property
    def own_name(self) -> str | None:
        """The name, if ltt made the event. A tracker's event can have any name and any data."""
        return None if self.data.get("source") == "tracker" else self.name
