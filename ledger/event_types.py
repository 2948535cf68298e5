"""Every event that ltt emits, with its data. Receivers rely on these names and keys.

`events.emit` adds `cycle`, `task_id` and `task_name` to each.
"""

from typing import NotRequired, TypedDict

from long_term_task.ledger.inbox_types import InboxView
from long_term_task.ledger.types import BriefCounts, CapView, Kind, Progress


class TaskStarted(TypedDict):
    total_steps: int


class Milestone(TypedDict):
    milestone_percent: int
    current_percent: float
    current_step: int
    current_goal: str | None


class PeriodicProgress(Progress):
    current_goal: str | None


class TaskCompleted(TypedDict):
    elapsed_seconds: float
    total_steps: int
    completed_steps: int
    # How many items or goals failed and were passed over:
    failed: int
    nothing_new: bool


class Failure(TypedDict):
    error: str
    goal_id: str
    title: str
    attempt: int
    item: NotRequired[str]


class LastProgress(TypedDict):
    current_step: int
    total_steps: int
    percent: float
    at: str | None


class ExecutorOrphaned(TypedDict):
    last_progress: LastProgress
    goal_ids: list[str]


class WhiteboardUpdate(TypedDict):
    agent_id: str
    progress_data: object


class GoalReady(TypedDict):
    goal_id: str
    title: str
    kind: Kind
    # For an approval: the token of what it is about, for `--seen`.
    seen: NotRequired[str]


class ApprovalOutdated(TypedDict):
    goal_id: str
    title: str


class GoalCompleted(TypedDict):
    goal_id: str
    title: str
    agent_id: str | None
    result_key: str | None
    item: NotRequired[str]
    current_step: int
    total_steps: int


class PlanChanged(TypedDict, total=False):
    """The lists hold goals' ids. `by` is the goal that made the change, and `via` is mcp
    if an assistant did. With neither, it was the owner."""

    added: list[str]
    changed: list[str]
    dropped: list[str]
    leaving: list[str]
    reopened: list[str]
    skipped: list[str]
    by: str
    via: str
    reason: str | None


class ChangeRefused(TypedDict):
    """The running goal `by` tried what only the owner may do, to the task or to one goal."""

    by: str
    action: str
    goal_id: str | None
    title: str | None


class BriefPublished(BriefCounts):
    number: int
    delivered: NotRequired[int]


class ScheduleMissed(TypedDict):
    count: int
    reason: str
    outcome: str
    first: str
    last: str


class SubtaskCompleted(TypedDict):
    subtask_id: str
    subtask_name: str


class SubtaskFailed(SubtaskCompleted):
    title: str
    error: str


class TaskPaused(TypedDict):
    by: str


class GoalRestarted(TypedDict):
    goal_id: str
    title: str
    attempt: int
    reason: str


class RunCancelled(TypedDict):
    flow_run_id: str | None
    slot: str | None


class ScheduleChanged(TypedDict):
    schedule: str
    timezone: str
    was: str


class EditUndone(TypedDict):
    what: str
    why: str


class GoalDeferred(TypedDict):
    goal_id: str
    title: str
    reason: str
    until: str
    detail: str | None
    # It is put off for over a week.
    needs_owner: NotRequired[bool]


class BudgetReached(TypedDict):
    """`kind` is usd, tokens or runs."""

    kind: str
    used: float
    limit: float
    # False if no work was left to hold back.
    paused: NotRequired[bool]


class QuestionAsked(TypedDict):
    goal_id: str
    title: str
    question_id: str
    question: str
    options: list[str]
    # For a denied tool: what a yes grants.
    rules: NotRequired[list[str]]


class QuestionAnswered(TypedDict):
    goal_id: str
    title: str
    question_id: str
    answer: str


class GoalContinued(TypedDict):
    goal_id: str
    title: str
    round: int
    notes: str


class OwnerTold(TypedDict):
    """`goal_id` and `title` are null if it is for the whole task."""

    goal_id: str | None
    title: str | None
    text: str
    # The goals whose agents were at work, and get it at once.
    interrupted: list[str]


class ItemGivenUp(TypedDict):
    """`goal_id` is the goal with `only_new`, and `item` the item's title or start."""

    goal_id: str
    title: str
    item: str
    error: str


class SourceEvent(TypedDict):
    """`source` is the address, or for other goals the id in brackets and the title."""

    goal_id: str
    title: str
    source: str


class SourceChanged(SourceEvent):
    """The lists have the first 20 lines or items, and `more` counts what `words` lacks."""

    added: list[str]
    removed: list[str]
    # For each changed line, its runs of text, each `same`, `removed` or `added`.
    words: list[list[tuple[str, str]]]
    more: int
    # Whether a later goal works on it.
    taken_up: bool


class SourceBroken(SourceEvent):
    error: str


class NoData(TypedDict):
    pass


class Events(TypedDict, total=False):
    """Each event's name and data. To add an event, add a line here."""

    task_started: TaskStarted
    progress_milestone: Milestone
    progress_periodic: PeriodicProgress
    task_completed: TaskCompleted
    task_failed: Failure
    task_failed_final: Failure
    executor_orphaned: ExecutorOrphaned
    whiteboard_update: WhiteboardUpdate
    goal_ready: GoalReady
    goal_completed: GoalCompleted
    plan_changed: PlanChanged
    brief_published: BriefPublished
    schedule_missed: ScheduleMissed
    schedule_changed: ScheduleChanged
    edit_undone: EditUndone
    subtask_completed: SubtaskCompleted
    subtask_failed: SubtaskFailed
    task_paused: TaskPaused
    task_resumed: NoData
    goal_restarted: GoalRestarted
    run_cancelled: RunCancelled
    goal_deferred: GoalDeferred
    budget_warning: BudgetReached
    budget_exceeded: BudgetReached
    question_asked: QuestionAsked
    question_answered: QuestionAnswered
    item_given_up: ItemGivenUp
    source_changed: SourceChanged
    source_broken: SourceBroken
    source_recovered: SourceEvent
    approval_outdated: ApprovalOutdated
    change_refused: ChangeRefused
    goal_continued: GoalContinued
    owner_told: OwnerTold


class LedgerEvents(TypedDict, total=False):
    """Those that are about all tasks, and go only to the default receivers."""

    digest: InboxView
    cap_warning: CapView
    cap_reached: CapView
