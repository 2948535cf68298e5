"""The JSON that users read, from every front end. A released key is never removed or changed."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict

from long_term_task.ledger.specs.kinds import Kind as Kind  # noqa: PLC0414

TaskStatus = Literal["idle", "running", "waiting", "paused", "completed", "failed", "orphaned"]
GoalStatus = Literal["todo", "in_progress", "done", "failed", "dropped"]
Confirmation = Literal["check", "verifier", "person"]
Evidence = Literal["quoted", "not_found", "none", "gone"]
Mark = Literal["new", "corrected", "unchanged"]
WaitingFor = Literal["caller", "approval", "question", "retry", "subtasks", "place"]


class Usage(TypedDict):
    """What work has used. None means that nothing reported it, which is not zero."""

    usd: float | None
    tokens: int | None
    runs: int
    # Tokens read from the provider's cache. They are not in `tokens`, and no budget counts them.
    cached_tokens: NotRequired[int | None]


class Spent(Usage):
    """What all tasks have used in a day or a month, with the share that reported no dollars."""

    unpriced_runs: int
    unpriced_tokens: int


class CapView(TypedDict):
    """A limit on all tasks. `period` is day or month, and ends at `until`."""

    period: str
    kind: str
    used: float
    limit: float
    until: str


class EventView(TypedDict):
    id: int
    event: str
    data: dict[str, Any]
    timestamp: str


class FindingView(TypedDict):
    id: str
    text: str
    key: str | None
    value: Any
    source: str | None
    quote: str | None
    evidence: Evidence
    # When ltt last looked for the quote in the source. For `gone`, when it last found it.
    read_at: str | None
    mark: Mark
    of: str | None
    previous: str | None
    certain: bool
    status: str
    reason: str | None
    cycle: int
    goal_id: str | None
    created_at: str
    checked_at: str


class QuestionView(TypedDict):
    id: str
    question: str
    options: list[str]
    answer: str | None
    goal_id: str
    cycle: int
    asked_at: str


class ResultView(TypedDict):
    goal_id: str
    title: str
    result: Any


class StoredResult(ResultView):
    task_id: str
    cycle: int
    # In a batch, the item's label.
    item: str | None
    finished_at: str


class Delivered(TypedDict):
    """A result with `deliver`, as text. `left_out` counts the characters that it lacks."""

    goal_id: str
    title: str
    item: str | None
    text: str
    left_out: int
    # If its goal gave a finding whose quote was not found, which the result may repeat:
    not_found: NotRequired[bool]


class Planned(TypedDict):
    id: str
    title: str
    change: Literal["added", "finished", "dropped"]


class SearchHit(TypedDict):
    kind: Literal["result", "finding"]
    task_id: str
    task_name: str
    cycle: int
    at: str
    goal_id: str | None
    excerpt: str
    # The command that shows all of it.
    command: str
    # For a finding:
    id: NotRequired[str]
    status: NotRequired[str]
    evidence: NotRequired[Evidence]


class FailureView(TypedDict):
    goal_id: str
    title: str
    item: Any
    error: str


class Tally(TypedDict):
    """How a cycle with `on_failure: continue` went."""

    done: int
    failed: int
    failures: list[FailureView]


class Ticks(TypedDict):
    """Finished goals by whose word they are. Groups, which do no work, are not counted."""

    check: int
    verifier: int
    person: int
    agent: int
    command: int
    ticked: int
    skipped: int


class ChangedFile(TypedDict):
    path: str
    change: Literal["added", "changed", "deleted"]
    # Lines. None for a binary file.
    added: int | None
    removed: int | None
    # A test that was changed or deleted, or a file that sets tests up.
    test: NotRequired[bool]


class DiffSummary(TypedDict):
    """What one goal changed. Outside `ltt diff`, the lists have only their first entries."""

    goal_id: str
    title: str
    files: list[ChangedFile]
    file_count: int
    added: int
    removed: int
    # Protected files that it changed, and that ltt restored.
    put_back: list[str]
    # The goals that worked in the tree at the same time.
    shared_with: list[str]
    # The files in which its changes can't be told from somebody else's.
    shared_files: list[str]
    commit: str | None
    # Why it has no diff.
    missing: str | None
    # The folder with what an undo removed.
    undone_to: str | None


class DiffView(TypedDict):
    task_id: str
    cycle: int
    goals: list[DiffSummary]
    patch: str
    put_back_patch: str
    notes: list[str]


class Undone(TypedDict):
    files: list[str]
    saved: str | None
    findings: list[str]
    commit: str | None


class BatchView(TypedDict):
    items: int
    done: int
    failed: int


class GoalView(TypedDict):
    id: str
    title: str
    status: GoalStatus
    parent_id: str | None
    result: Any
    run_count: int
    kind: Kind
    skipped: bool
    cycle: int
    needs: list[str] | None
    acceptance: str | None
    last_error: str | None
    retry_at: str | None
    question_id: str | None
    check: str | None
    verify: bool
    # Who established that it is done. None for a done goal means that it is only reported so.
    confirmed_by: Confirmation | None
    # For a goal whose box is ticked in its checklist:
    ticked: NotRequired[bool]
    # For a done goal that is a group only because it made subtasks, the kind of its own work:
    own_kind: NotRequired[str]
    # For a goal that first runs in the next cycle:
    later: NotRequired[bool]
    # In a batch:
    item: NotRequired[Any]
    item_id: NotRequired[str]
    # For a batch that has its items, in a task's tree:
    batch: NotRequired[BatchView]
    # For an approval that is open:
    approving: NotRequired[list[ResultView]]
    seen: NotRequired[str]
    diffs: NotRequired[list[DiffSummary]]
    # When it was just dropped or reopened with `undo`:
    undone: NotRequired[Undone]
    # When it was just put where an approval doesn't cover it:
    warning: NotRequired[str]
    # In a task's tree:
    depth: NotRequired[int]
    diff: NotRequired[DiffSummary]
    session_id: NotRequired[str | None]
    deferred_for: NotRequired[str | None]
    # When it was just claimed:
    claim: NotRequired[str]
    lease_until: NotRequired[str | None]
    # When it was just reported done:
    already_done: NotRequired[bool]
    result_kept: NotRequired[bool]
    findings: NotRequired[list[FindingView]]


class AttemptView(TypedDict):
    goal_id: str
    title: str
    cycle: int
    attempt: int
    outcome: str
    started_at: str
    error: str | None
    output: NotRequired[str]


class WaitView(TypedDict):
    """Why a task, or one of its subtasks, is not getting on."""

    reason: str
    who: Literal["owner", "caller", "ltt"]
    task_id: str
    goal_id: str | None
    since: str
    until: str | None
    command: str | None


class TaskSummary(TypedDict):
    id: str
    name: str
    status: TaskStatus
    progress: str
    steps: str


class Progress(TypedDict):
    progress_percent: float
    elapsed_seconds: float
    estimated_remaining_seconds: float | None
    current_step: int
    total_steps: int


class SubtaskView(TypedDict):
    id: str
    name: str
    status: TaskStatus
    goal_id: str | None
    result: Any
    results: dict[str, Any]


class Whiteboard(TypedDict):
    agents: dict[str, Any]


class SlotView(TypedDict):
    at: str
    outcome: str
    reason: str | None
    cycle: int | None


class SlotsView(TypedDict):
    ran: int
    merged: int
    skipped: int
    due: str | None
    recent: list[SlotView]


class TaskState(TypedDict):
    status: TaskStatus
    current_step: int
    retry_count: int
    last_error: str | None
    last_end: float | None
    waiting_for: WaitingFor | None
    subtasks: list[str]
    events: list[EventView]


class TaskView(Progress):
    id: str
    name: str
    status: TaskStatus
    current_goal: str | None
    cycle: int
    goals: list[GoalView]
    ticks: Ticks
    waits: list[WaitView]
    parent_id: str | None
    subtasks: list[SubtaskView]
    whiteboard: Whiteboard
    deployment: str | None
    next_run: str | None
    slots: SlotsView
    questions: list[QuestionView]
    failures: list[FailureView]
    usage: Usage
    usage_total: Usage
    config: dict[str, Any]
    state: TaskState


class Undelivered(TypedDict):
    receiver: str
    waiting: int
    given_up: int
    error: str
    last_try: str | None


class HealthProgress(TypedDict):
    current_step: int
    total_steps: int
    percent: float
    retry_count: int


class Health(TypedDict):
    task_id: str
    task_name: str
    checked_at: str
    status: TaskStatus
    issues: list[str]
    recommendations: list[str]
    waits: list[WaitView]
    undelivered: list[Undelivered]
    needs_attention: bool
    is_orphan: bool
    retry_count: int
    cycle: int
    recent_events: list[EventView]
    progress: HealthProgress


class BriefItem(TypedDict):
    id: str
    text: str
    source: str | None
    evidence: Evidence
    quote: NotRequired[str]
    value: NotRequired[Any]
    # Among a brief's `items`:
    mark: NotRequired[Mark]
    previous: NotRequired[str | None]
    previous_id: NotRequired[str | None]
    previous_value: NotRequired[Any]
    certain: NotRequired[bool]
    # Among its `retracted`:
    reason: NotRequired[str | None]


class BriefCounts(TypedDict):
    changes: int
    new: int
    corrected: int
    unchanged: int
    new_share: float


class BriefView(BriefCounts):
    task_id: str
    number: int
    cycle: int
    published_at: str | None
    baseline: bool
    items: list[BriefItem]
    retracted: list[BriefItem]
    not_rechecked: int
    earlier: list[BriefItem]
    # Conclusions that have just lost their quotes, and others that are `gone` or `not_found`.
    gone: list[BriefItem]
    unbacked: list[BriefItem]
    delivered: list[Delivered]
    delivered_count: int
    plan: list[Planned]
    tally: Tally | None
    text: NotRequired[str]


class ContextView(TypedDict):
    task_id: str | None
    text: str
    left_out: dict[str, int]


class RunEnding(TypedDict):
    task_id: str
    name: str
    status: TaskStatus
    outcome: str
    success: bool
    ran: bool
    completed_goals: list[str]
    cycle: int
    current_step: int
    total_steps: int
    error: str | None
    next: str


class QueueItemView(TypedDict):
    id: str
    title: str
    context: str
    acceptance: str
    source: str
    session: str
    created_at: int
    updated_at: int
    state: str
    priority: int
    deferred_until: str | None
    task_id: str | None


class QueueAnswer(TypedDict):
    status: str
    item: NotRequired[QueueItemView]
    finished: NotRequired[QueueItemView | None]
    dropped: NotRequired[list[str]]
    # Why `done` finished nothing, or `recover` found no log, and that log's path:
    reason: NotRequired[str]
    path: NotRequired[str]


class QueueList(TypedDict):
    status: str
    count: int
    items: list[QueueItemView]


class QueueStatus(TypedDict):
    status: str
    count: int
    by_source: dict[str, int]
    by_session: dict[str, int]
    stale: list[QueueItemView]


class WatchedTask(TaskSummary):
    done: list[str]
    in_progress: list[str]
    next: list[str]
    estimated_remaining_seconds: float | None
    issues: list[str]


class WatchedQueue(TypedDict):
    count: int
    next: list[QueueItemView]
    stale: list[QueueItemView]


class WatchdogReport(TypedDict):
    checked_at: str
    continued: list[str]
    tasks: list[WatchedTask]
    queue: WatchedQueue
