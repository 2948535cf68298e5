"""A task's definition: the task file's model, also built by `create` and the SDK.

These are plain dataclasses so that most commands start without pydantic. `taskfile` hands the
same classes to pydantic, and their attribute docstrings become the JSON Schema's descriptions.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, field, fields, replace
from string import Template
from typing import Any, Literal

from typing_extensions import TypedDict

from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import fetching, kinds, schedule, targets
from long_term_task.ledger.times import parse_duration

Path = tuple[str | int, ...]
AGENT_PRESETS = ("claude", "codex", "openclaw")
_COMMAND_KEYS = (
    *kinds.keys_of("command", "agent"),
    *("check", "verify", "fallback", "handler", "python", "env"),
    *("protect", "commit"),
)
GOAL_DEFAULTS = ("check", "verify", "retries", "timeout")
"""The task's keys that are defaults for its agents' goals."""
OnFailure = Literal["fail", "continue"]
_TASK_DURATIONS = ("report_every", "max_lateness", "estimate")
_GOAL_DURATIONS = ("timeout", "retry_delay")
PYDANTIC_CONFIG = {"extra": "forbid", "use_attribute_docstrings": True}
_REPORT_MINUTES_BY_ESTIMATE = ((10, 2), (30, 5), (60, 10), (240, 30), (480, 60))


class Budget(TypedDict, total=False):
    """The most that may be used, with subtasks and verifiers."""

    __pydantic_config__ = PYDANTIC_CONFIG  # type: ignore[misc]

    usd: float
    """Dollars, as the agents' clients report them. Codex reports none."""
    tokens: int
    """Tokens, read and written, without those read from a cache."""
    runs: int
    """How many times an agent is started."""


@dataclass
class GoalSpec:
    """One node of the plan. With no run, call, fetch, agent or approval, it is the caller's."""

    __pydantic_config__ = PYDANTIC_CONFIG

    title: str = ""
    """What is to be done. Default: the id."""
    id: str | None = None
    """A short name for `needs`, results and the command line. Default: g1, g2 and so on."""
    run: str | None = None
    """A shell line that does the goal."""
    call: str | None = None
    """A Python function that does the goal, as module:function."""
    fetch: str | None = None
    """An address whose feed, JSON, page or PDF becomes the result. It may have ${item}, ${NAME}."""
    select: str | None = None
    """What `fetch` keeps: a JMESPath for JSON or a feed, or a CSS selector for a page."""
    ignore: list[str] = field(default_factory=list)
    """What `fetch` leaves out: CSS selectors, and /patterns/."""
    headers: dict[str, str] = field(default_factory=dict)
    """For `fetch`. ${NAME} is taken from the environment, and stays secret."""
    agent: str | list[str] | None = None
    """A headless agent: claude, codex or openclaw with any further arguments, or a list: argv."""
    fallback: str | list[str] | None = None
    """The agent that carries on while this goal's own is limited or down. Default: the task's."""
    approval: bool = False
    """Whether a person completes the goal, with `ltt approve`."""
    redo: str | None = None
    """For an approval: the id of the goal from which the work is done again after a no."""
    check: str | None = None
    """A shell line that must succeed before the goal counts as done."""
    verify: bool | str = False
    """Whether a fresh, read-only agent session tests `acceptance` after `check`; or that agent."""
    acceptance: str | None = None
    """What done means, in prose."""
    protect: list[str] = field(default_factory=list)
    """Files that its agent may not change, in gitignore's syntax, besides the task's."""
    commit: bool | None = None
    """Whether ltt commits its agent's changes. Default: as the task says."""
    needs: list[str] | None = None
    """Ids of the goals that must finish first. Default: as the task's `order` says."""
    for_each: str | list[Any] | None = None
    """A goal's id, or a list. This goal, with its children, is done once for each item."""
    only_new: bool | str = False
    """Whether to keep only what earlier cycles have not had; or the path of an item's id."""
    on_failure: OnFailure | None = None
    """Whether a final failure fails the task, or ends only this goal or item."""
    snapshot: bool = False
    """Whether a keyed conclusion that the goal gave last time, and now omits, is gone."""
    deliver: bool = False
    """Whether its result goes in the brief, the inbox, the report and the chat."""
    once: bool = False
    """Whether it leaves the plan when it is done."""
    retries: int = 2
    """How many further attempts follow a failed one."""
    retry_delay: str = "1s"
    """The wait before the first retry. It doubles each time."""
    timeout: str = "1h"
    """How long one attempt may take."""
    goals: list[GoalSpec] = field(default_factory=list)
    """Children, which finish first."""
    given: list[str] = field(default_factory=list, compare=False)
    """Not a key. The `GOAL_DEFAULTS` that it sets, even to the usual value."""


@dataclass
class ChecklistGoal(GoalSpec):
    """An item of a Markdown checklist, which has a box besides its keys."""

    is_ticked: bool = False


@dataclass
class TaskSpec:
    """A named, long-lived piece of work."""

    __pydantic_config__ = PYDANTIC_CONFIG

    name: str
    """The task's name. `ltt apply` updates the task, and refuses another file with this name."""
    goals: list[GoalSpec] = field(default_factory=list)
    """The plan. A bare title is a goal for the caller."""
    description: str = ""
    """What the task is for."""
    schedule: str = "manual"
    """manual, hourly, daily (09:00), weekly (Monday 09:00) or a cron line."""
    timezone: str | None = None
    """The schedule's IANA time zone. Default: the machine's, fixed at creation."""
    per_slot: Literal["all", "step"] = "all"
    """Whether a slot does the whole plan or one goal."""
    unfinished: Literal["resume", "restart"] = "resume"
    """What a slot does with an unfinished cycle."""
    max_lateness: str | None = None
    """A slot that can't start within this duration is skipped. Default: never."""
    report_every: str = "30m"
    """The interval of periodic progress events."""
    milestones: list[int] = field(default_factory=lambda: [25, 50, 75, 100])
    """The percentages at which a milestone event is sent."""
    order: Literal["sequence", "free"] = "sequence"
    """Whether a goal without `needs` follows the sibling before it."""
    parallel: int = 1
    """How many ready goals run at once."""
    on_failure: OnFailure = "fail"
    """Whether a final failure fails the task, or ends only that goal or item."""
    lang: Literal["en", "zh"] | None = None
    """The language of reports. Default: Chinese if the task's own text is."""
    brief: Literal["incremental", "full", "changes"] = "incremental"
    """What a brief shows: the changes and some of the rest, every conclusion, or only changes."""
    judge: Literal["rules", "nli", "agent"] = "rules"
    """What compares findings that have no key or mark: rules, the `nli` extra, or an agent."""
    sources: list[str] = field(default_factory=list)
    """Hosts from which ltt fetches a page that a finding cites, to look for its quote."""
    cwd: str | None = None
    """The folder in which commands run. Default: the task file's, or a checklist's repository."""
    python: str | None = None
    """The interpreter for `call` goals. It needs no ltt. Default: the one that made the task."""
    env: dict[str, str] = field(default_factory=dict)
    """Extra environment variables for commands."""
    agent: str | list[str] | None = None
    """The headless agent for the goals that name no other worker."""
    fallback: str | list[str] | None = None
    """The agent that carries on while a goal's own is limited or down."""
    check: str | None = None
    """The `check` of each agent's goal that has none of its own."""
    verify: bool | str = False
    """The `verify` of each agent's goal that has none of its own."""
    retries: int = 2
    """The `retries` of each agent's goal that has none of its own."""
    timeout: str = "1h"
    """The `timeout` of each agent's goal that has none of its own."""
    protect: list[str] = field(default_factory=list)
    """Files that agents may not change or delete, in gitignore's syntax."""
    commit: bool = False
    """Whether ltt commits each finished agent goal's files, as you and with your hooks."""
    worktree: bool = False
    """Whether it works and commits on the branch ltt/NAME, in a git worktree of its own."""
    budget: Budget = field(default_factory=Budget)
    """The most that one cycle may use. At the limit the task is paused."""
    handler: str | None = None
    """A program that does the goals that name no other worker: PROGRAM TASK_ID GOAL_TITLE."""
    notify: list[targets.Target] = field(default_factory=list)
    """Who is sent the task's events."""
    estimate: str | None = None
    """How long a cycle should take. It stands in for the ETA until goals have been timed."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Your own data, kept with the task."""


def keys_of(model: type) -> list[str]:
    """What a file can give for a task, a goal, a budget or a target."""
    return [name for name in model.__annotations__ if name[0] != "_" and name != "given"]


def settings_of(spec: TaskSpec | GoalSpec, *omitted: str) -> dict[str, Any]:
    """The fields that differ from their defaults, without the children, ready for JSON."""
    return {
        each.name: getattr(spec, each.name)
        for each in fields(spec)
        if each.name not in ("goals", "is_ticked", "given", *omitted)
        and (
            (each.name in getattr(spec, "given", ()) and getattr(spec, each.name) is not None)
            or getattr(spec, each.name)
            != (each.default if each.default_factory is MISSING else each.default_factory())
        )
    }


def goal_settings(goal: GoalSpec, *omitted: str) -> dict[str, Any]:
    """A batch's children are only a pattern, so they are stored with it."""

    def whole(step: GoalSpec) -> dict[str, Any]:
        return settings_of(step) | ({"goals": [*map(whole, step.goals)]} if step.goals else {})

    pattern = {"goals": [*map(whole, goal.goals)]} if goal.for_each and goal.goals else {}
    return settings_of(goal, *omitted) | pattern


def named_kinds(goal: GoalSpec) -> list[kinds.Kind]:
    return [kind for kind in kinds.CHOSEN_BY_KEY if getattr(goal, kind)]


def goal_from(settings: Mapping[str, Any]) -> GoalSpec:
    given = [key for key in GOAL_DEFAULTS if key in settings]
    children = [*map(goal_from, settings.get("goals", ()))]
    return GoalSpec(**{"given": given, **settings, "goals": children})


def report_minutes_for(estimate_minutes: float | None) -> int:
    if estimate_minutes is None:
        return 30
    return next(
        (minutes for under, minutes in _REPORT_MINUTES_BY_ESTIMATE if estimate_minutes < under), 120
    )


def walk(
    goals: list[GoalSpec], parent: GoalSpec | None = None, path: Path = (), *, patterns: bool = True
) -> Iterator[tuple[GoalSpec, GoalSpec | None, Path]]:
    """Each goal with its parent and its path in the file, parents first.

    Without `patterns`, the children of a batch are left out.
    """
    for index, goal in enumerate(goals):
        here = (*path, "goals", index)
        with located(*here):
            require_depth(len(here) // 2)
        yield goal, parent, here
        if patterns or not goal.for_each:
            yield from walk(goal.goals, goal, here, patterns=patterns)


def require_depth(levels: int) -> None:
    limits.require_within(levels, limits.LEVELS, "The plan", "levels", "Flatten it.")


def require_size(goals: int) -> None:
    limits.require_within(goals, limits.GOALS, "The plan", "goals", "Split the task.")


@contextmanager
def located(*path: str | int) -> Iterator[None]:
    """Attach `path` to a validation error, so that a task file's error can name the line."""
    try:
        yield
    except InvalidInputError as error:
        error.path = error.path or path
        raise


def validate(spec: TaskSpec, *, may_be_empty: bool = False, is_stored: bool = False) -> None:
    """Check the rules that types can't express, and normalise values in place.

    A task that `is_stored` may have a budget that can't hold. Its goals refuse to start.
    """
    with located("name"):
        spec.name = limits.require_title(spec.name, "The task's name")
    with located("schedule"):
        spec.schedule = schedule.normalize(limits.require_text(spec.schedule, "`schedule`"))
    if spec.timezone is not None:
        with located("timezone"):
            schedule.require_timezone(spec.timezone)
    _check_fields(spec, (), "description", "cwd", "handler", "python", *_TASK_DURATIONS)
    for index, target in enumerate(spec.notify):
        with located("notify", index):
            targets.validate(target)
    for index, host in enumerate(spec.sources):
        with located("sources", index):
            spec.sources[index] = fetching.require_host(limits.require_text(host, "`sources`"))
    check_agent(spec.agent, ("agent",))
    check_agent(spec.fallback, ("fallback",))
    _check_defaults(spec)
    check_budget(spec.budget, ("budget",))
    if spec.agent and spec.handler:
        raise InvalidInputError("A task takes `agent` or `handler`. Keep one.", ("agent",))
    if not 1 <= spec.parallel <= 64:
        raise InvalidInputError("`parallel` must be a number from 1 to 64.", ("parallel",))
    if not all(isinstance(each, int) and 1 <= each <= 100 for each in spec.milestones):
        raise InvalidInputError("`milestones` must be whole numbers, 1 to 100.", ("milestones",))
    spec.milestones = sorted(set(spec.milestones))
    for name, value in spec.env.items():
        with located("env", name):
            limits.require_text(name + value, f"The variable {name!r}")
            if not name or "=" in name:
                raise InvalidInputError(f"{name!r} can't name a variable. Write NAME: value.")
    if not spec.goals and not may_be_empty:
        raise InvalidInputError("The task has no goals. Give it at least one.", ("goals",))
    _check_patterns(spec.protect, ())
    if not is_stored:
        _require_agents(spec)
    validate_goals(spec.goals, replace(spec, budget={}) if is_stored else spec)
    if not is_stored:  # Earlier releases took these, and such a goal fails when it runs.
        _check_fetches(spec.goals)


def check_budget(budget: Budget, path: Path) -> None:
    for name, limit in budget.items():
        if isinstance(limit, bool) or not (isinstance(limit, int | float) and 0 < limit < 1e18):
            raise InvalidInputError(f"The budget's `{name}` must be above zero.", (*path, name))


def _check_defaults(task: TaskSpec) -> None:
    _check_fields(task, (), "check", "timeout")
    _check_retries(task, ())
    check_agent(task.verify if isinstance(task.verify, str) else None, ("verify",))
    gate = "check" if task.check else "verify" if task.verify else None
    if gate and task.goals and not (task.agent or any(g.agent for g, _, _ in walk(task.goals))):
        raise InvalidInputError(
            f"The task's `{gate}` is for its agents' goals, and it has none. Name an `agent`, or "
            f"give a goal its own `{gate}`.",
            (gate,),
        )


def _check_retries(owner: TaskSpec | GoalSpec, path: Path) -> None:
    if not 0 <= owner.retries <= 1000:
        raise InvalidInputError("`retries` must be from 0 to 1000.", (*path, "retries"))


def _check_fetches(goals: list[GoalSpec]) -> None:
    items: dict[int, str | list[Any] | None] = {}
    for goal, parent, path in walk(goals):
        items[id(goal)] = goal.for_each or items.get(id(parent))
        with located(*path, "fetch"):
            fetching.check_items(goal.fetch or "", items[id(goal)])
        with located(*path, "select"):
            fetching.check_filter(goal.select or "")


def validate_goals(goals: list[GoalSpec], task: TaskSpec) -> None:
    ids = set[str]()
    for count, (goal, _, path) in enumerate(walk(goals), start=1):
        with located(*path):
            require_size(count)
            title = goal.title or goal.id or fetching.title_for(goal.fetch)
            goal.title = limits.require_title(title, "A goal's title")
            if len(named := named_kinds(goal)) > 1:
                raise InvalidInputError(
                    f"Goal {goal.title!r} has more than one of {', '.join(named[:-1])} and "
                    f"{named[-1]}. Keep one, or make it several goals."
                )
        if goal.id is not None:
            with located(*path, "id"):
                _check_id(goal.id, ids)
        _check_fields(
            goal, path, *kinds.keys_of("command"), "check", "acceptance", *_GOAL_DURATIONS
        )
        _check_fetch(goal, path)
        _check_items(goal, path)
        _check_patterns(goal.protect, path)
        check_agent(goal.agent, (*path, "agent"))
        check_agent(goal.fallback, (*path, "fallback"))
        check_agent(goal.verify if isinstance(goal.verify, str) else None, (*path, "verify"))
        agent = goal.agent or task.agent
        if goal.verify is True and not agent:
            raise InvalidInputError(
                f"Goal {goal.title!r} has no agent to verify it with. Name one, as in "
                "`verify: claude`.",
                (*path, "verify"),
            )
        fallback = goal.fallback or (None if goal.agent else task.fallback)
        if agent and fallback and agent_name(agent) == agent_name(fallback):
            raise InvalidInputError(
                "The fallback shares its agent's limits, so it would never run. Name another "
                "agent, or another provider with --settings or --profile.",
                (*path, "fallback") if goal.fallback else ("fallback",),
            )
        if task.budget.keys() == {"usd"}:
            _require_dollars(goal, task)
        if goal.verify and goal.approval:
            raise InvalidInputError(
                "A person gives an approval. Remove `verify`.", (*path, "verify")
            )
        if goal.redo is not None and not goal.approval:
            raise InvalidInputError(
                "`redo` says what follows a no. Add `approval: true`, or remove it.",
                (*path, "redo"),
            )
        if goal.call and not re.fullmatch(r"[\w.-]+:[\w.]+", goal.call):
            raise InvalidInputError(
                f"{goal.call!r} names no function. Write module:function, such as steps:fetch.",
                (*path, "call"),
            )
        _check_retries(goal, path)


def _require_dollars(goal: GoalSpec, task: TaskSpec) -> None:
    worker = goal.agent or (None if named_kinds(goal) or goal.goals else task.agent)
    own = goal.agent or task.agent
    for agent in (
        worker,
        worker and (goal.fallback or task.fallback),
        goal.verify if isinstance(goal.verify, str) else own if goal.verify else None,
        task.verify if worker and isinstance(task.verify, str) else None,
        (task.agent or own) if task.judge == "agent" else None,
    ):
        if agent and never_reports_dollars(agent):
            raise InvalidInputError(unpriced(agent_name(agent)), ("budget", "usd"))


def never_reports_dollars(agent: str | list[str]) -> bool:
    """Whether OpenClaw or a command of the user's does is seen only once it has run."""
    return preset_of(agent) == "codex"


def unpriced(name: str) -> str:
    return (
        f"`{name}` reports no dollars, so the budget's `usd` can't limit it. Give `tokens` or "
        "`runs` too, as in `budget: {tokens: 2000000, runs: 20}`."
    )


def preset_of(agent: str | list[str]) -> str | None:
    name = shlex.split(agent)[0].lower() if isinstance(agent, str) else None
    return name if name in AGENT_PRESETS else None


def has_commands(settings: Mapping[str, Any]) -> bool:
    """Whether a task's or goal's `settings_of` can make ltt run something, or change what runs."""
    return (
        any(settings.get(name) for name in _COMMAND_KEYS)
        or settings.get("judge") == "agent"
        or any(map(has_commands, settings.get("goals", ())))
    )


def require_no_commands(goals: list[GoalSpec], remedy: str) -> None:
    for goal, _, _ in walk(goals):
        if key := next(filter(settings_of(goal).get, _COMMAND_KEYS), None):
            raise InvalidInputError(
                f"Goal {goal.title!r} has `{key}`, but goals that an agent adds can't carry "
                f"commands. {remedy}"
            )


def agent_name(agent: str | list[str]) -> str:
    """Goals share a name, and so a usage limit, with one preset and provider, or one command."""
    words = shlex.split(agent) if isinstance(agent, str) else agent
    if isinstance(agent, str) and words[0].lower() in AGENT_PRESETS:
        provider = re.findall(r"--(?:settings|profile)[ =](\S+)", agent)
        words = [words[0].lower(), *provider]
    return shlex.join(words)[:200]


def check_agent(agent: str | list[str] | None, path: Path) -> None:
    if agent is None:
        return
    with located(*path):
        limits.require_text("".join(agent), "`agent`")
        try:
            words = shlex.split(agent) if isinstance(agent, str) else agent
        except ValueError:
            words = []
        is_known = words and (
            words is agent or words[0].lower() in AGENT_PRESETS or "/" in words[0]
        )
        if not is_known:
            raise InvalidInputError(
                f"{agent!r} is not an agent. Write claude, codex or openclaw, with any further "
                "arguments, or a program's path, or a whole command as a list."
            )


def _check_patterns(patterns: list[str], path: Path) -> None:
    for index, pattern in enumerate(patterns):
        with located(*path, "protect", index):
            text = limits.require_title(pattern, "A `protect` pattern")
            if "\n" in text or text.startswith(("#", "../", "~/")):
                raise InvalidInputError(
                    f"{pattern!r} would protect nothing. Write one gitignore pattern, such as "
                    "tests/**, from the task's folder or the repository's root."
                )
            patterns[index] = re.sub(r"^(!?)\./", r"\1/", text)  # To git, ./a matches nothing.


def _require_agents(task: TaskSpec) -> None:
    """On other goals these keys would do nothing, and their author would rely on them."""
    owners: list[tuple[TaskSpec | GoalSpec, Path]] = [(task, ())]
    owners += ((goal, path) for goal, _, path in walk(task.goals))
    for owner, path in owners:
        keys = [key for key in ("protect", "commit") if getattr(owner, key)]
        family = walk(task.goals if isinstance(owner, TaskSpec) else [owner]) if keys else ()
        by_agent = (
            g.agent or (task.agent and not (named_kinds(g) or g.goals)) for g, _, _ in family
        )
        if keys and not any(by_agent):
            raise InvalidInputError(
                f"`{keys[0]}` is for goals that an agent does. Add `agent`, or remove it.",
                (*path, keys[0]),
            )


def _check_fetch(goal: GoalSpec, path: Path) -> None:
    if goal.fetch:
        with located(*path, "fetch"):
            fetching.check_address(goal.fetch)
    elif goal.select is not None or goal.headers or goal.ignore:
        raise InvalidInputError("`select`, `ignore` and `headers` are for `fetch`. Add that.", path)
    for index, entry in enumerate(goal.ignore):
        with located(*path, "ignore", index):
            fetching.check_ignored(limits.require_text(entry, "`ignore`"))
    for name, value in goal.headers.items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and Template(value).is_valid()):
            raise InvalidInputError(
                f"The header {name!r} is not valid. Write NAME: value, with ${{NAME}} for a "
                "variable and $$ for a dollar sign.",
                (*path, "headers", name),
            )


def _check_items(goal: GoalSpec, path: Path) -> None:
    if isinstance(goal.only_new, str):
        import jmespath

        try:
            jmespath.compile(goal.only_new)
        except jmespath.exceptions.JMESPathError:
            raise InvalidInputError(
                "`only_new` takes true, or the path of an item's id, such as paper.id.",
                (*path, "only_new"),
            ) from None
    if goal.for_each is None:
        return
    with located(*path, "for_each"):
        limits.require_json(goal.for_each, "`for_each`")
        steps = [each for each, _, _ in walk(goal.goals)]
        if not goal.for_each:
            raise InvalidInputError("`for_each` is empty. Give a goal's id, or a list.")
        if any(each.for_each for each in steps):
            raise InvalidInputError("A `for_each` can't be inside another. Make it a later goal.")
        if any(each.snapshot for each in (goal, *steps)):
            raise InvalidInputError("An item can't be a `snapshot`. Put that on a later goal.")
        if any(each.once for each in steps):
            raise InvalidInputError("A batch's step can't be `once`. Put that on the batch.")
        if len(goal.id or "") + max((len(each.id or "") for each in steps), default=0) > 50:
            raise InvalidInputError("A batch's id and a child's may have 50 characters together.")


def _check_id(goal_id: str, taken: set[str]) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", goal_id):
        raise InvalidInputError(
            f"{goal_id!r} can't be a goal's id. Use up to 64 letters, digits, '_', '-' or '.'."
        )
    if goal_id in taken:
        raise InvalidInputError(f"Two goals have the id {goal_id!r}. Rename one.")
    taken.add(goal_id)


def _check_fields(spec: TaskSpec | GoalSpec, path: Path, *names: str) -> None:
    for name in names:
        if (text := getattr(spec, name)) is None:
            continue
        with located(*path, name):
            if name not in (*_TASK_DURATIONS, *_GOAL_DURATIONS):
                limits.require_text(text, f"`{name}`")
            elif not parse_duration(text) and name != "retry_delay":
                raise InvalidInputError(f"`{name}` is zero. Give a duration such as 10m.")
            # An empty command would silently turn the goal into one for the caller.
            if name in _COMMAND_KEYS and not text.strip():
                raise InvalidInputError(f"`{name}` is empty. Fill it in or remove it.")
