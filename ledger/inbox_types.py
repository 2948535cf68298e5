"""The JSON of `ltt inbox`. As in `types`, a released key is never removed or changed."""

from __future__ import annotations

from typing import NotRequired, TypedDict

from long_term_task.ledger.types import (
    CapView,
    Delivered,
    DiffSummary,
    Evidence,
    Spent,
    Tally,
    Ticks,
    Usage,
)


class Named(TypedDict):
    task_id: str
    task_name: str


class Excerpt(TypedDict):
    goal_id: str
    title: str
    excerpt: str


class Need(TypedDict):
    """Something that waits for the user. `top` is the top-level task, if this is a subtask's."""

    kind: str
    # A wait's reason, which is finer than `kind`.
    reason: str
    task_id: str | None
    task_name: str | None
    top: Named | None
    goal_id: str | None
    title: str | None
    question_id: str | None
    text: str
    since: str
    command: str
    other_command: str | None
    # How many more of this kind, in subtasks of the same task, this entry stands for.
    more: int
    # For an approval:
    acceptance: NotRequired[str | None]
    last_no: NotRequired[str | None]
    results: NotRequired[list[Excerpt]]
    seen: NotRequired[str]
    diffs: NotRequired[list[DiffSummary]]
    # How many characters of the results the excerpts lack. `ltt next` prints them all.
    left_out: NotRequired[int]
    # For a decision in a task that is paused:
    paused: NotRequired[bool]
    # For a goal that is put off, and for a cap:
    until: NotRequired[str]
    # For a question:
    options: NotRequired[list[str]]
    # For a failure:
    rejected: NotRequired[bool]
    tally: NotRequired[Tally]
    # For a spent budget:
    used: NotRequired[Usage]
    # For undelivered messages:
    receiver: NotRequired[str]
    count: NotRequired[int]
    error: NotRequired[str]


class ChangedItem(TypedDict):
    mark: str
    text: str
    previous: str | None
    certain: bool
    # In a task with sources, or for a finding with a quote:
    evidence: NotRequired[Evidence]
    source: NotRequired[str | None]
    is_agents: NotRequired[bool]


class Change(Named):
    """The briefs of a task and its subtasks, taken together. `items` has only the first few."""

    published_at: str
    new: int
    corrected: int
    retracted: int
    # How many conclusions have lost their quotes.
    gone: int
    items: list[ChangedItem]
    command: str


class Delivery(Named):
    """What a task last delivered. `count` is that of the cycle's results, and `cycles` have any."""

    at: str
    cycle: int
    cycles: int
    count: int
    results: list[Delivered]
    command: str


class GoalDiff(Named, DiffSummary):
    command: str


class SourceChange(Named):
    """`words` and `more` are as in the event `source_changed`."""

    at: str
    source: str
    words: list[list[list[str]]]
    more: int


class Moment(Named):
    at: str
    # For a task that has worked in the inbox's span:
    ticks: NotRequired[Ticks]


class Paused(Moment):
    reason: str
    until: NotRequired[str]


class PlanChange(Named):
    """Like changes by one author. `by` is a goal's id, mcp or, for the owner, None."""

    at: str
    by: str | None
    action: str
    refused: bool
    count: int
    titles: list[str]


class Running(Named):
    state: str
    reason: str
    title: str | None
    since: str
    until: str | None
    steps: str
    subtasks: str | None
    ticks: NotRequired[Ticks]


class Cost(Named, Usage):
    pass


class InboxView(TypedDict):
    checked_at: str
    since: str
    needs_you: list[Need]
    delivered: list[Delivery]
    changes: list[Change]
    source_changes: list[SourceChange]
    plan_changes: list[PlanChange]
    diffs: list[GoalDiff]
    finished: list[Moment]
    paused: list[Paused]
    running: list[Running]
    upcoming: list[Moment]
    usage: Usage
    unpriced_runs: int
    costs: list[Cost]
    month: Spent
    caps: list[CapView]
    quiet: int
    service_up: bool
