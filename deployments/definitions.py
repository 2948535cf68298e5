"""What ltt's deployments should be, in a form that compares with what the server has."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.flows import load_flow_from_entrypoint

from long_term_task import __version__
from long_term_task.deployments.server import RUN_NAME_KEY
from long_term_task.flows import schedules
from long_term_task.flows.names import plain_name
from long_term_task.ledger.db.models import Task
from long_term_task.templates import markdown
from long_term_task.templates.renderer import excerpt

_DESCRIPTION_CHARS = 4000


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    entrypoint: str
    parameters: dict[str, Any] = field(default_factory=dict)
    schedules: list[DeploymentScheduleCreate] = field(default_factory=list)
    paused: bool = False
    concurrency: int | None = None
    job_variables: dict[str, Any] = field(default_factory=dict)
    version: str = __version__
    run_name: str = field(default="", compare=False)


@cache
def standing() -> list[dict[str, Any]]:
    text = Path(__file__).with_name("prefect.yaml").read_text(encoding="utf-8")
    return list(yaml.safe_load(text)["deployments"])


def parameter_schema(desired: Definition) -> dict[str, Any]:
    """The UI's Quick run shows a form if any parameter is required, even one that has a value."""
    schema = _schema_of(desired.entrypoint)
    unset = [name for name in schema.get("required", ()) if name not in desired.parameters]
    return schema | {"required": unset, RUN_NAME_KEY: desired.run_name}


@cache
def _schema_of(entrypoint: str) -> dict[str, Any]:
    return load_flow_from_entrypoint(entrypoint).parameters.model_dump_for_openapi()


def name_of(task: Task) -> str:
    return f"{plain_name(task.name)}-{plain_name(task.id)}"


def for_standing(entry: dict[str, Any], name: str, found: DeploymentResponse | None) -> Definition:
    description, entrypoint = entry["description"], entry["entrypoint"]
    if found:
        ours = {"description": description, "entrypoint": entrypoint, "version": __version__}
        return replace(of_deployment(found), **ours)
    crons = [cron_schedule(s["cron"], None, s["active"]) for s in entry.get("schedules", ())]
    return Definition(name, description, entrypoint, schedules=crons)


def for_task(task: Task) -> Definition:
    paused = task.paused_by is not None
    about = re.split(r"\n\s*\n", excerpt(task.spec.description, _DESCRIPTION_CHARS))
    about.append(f"Runs task {task.id}. It follows the schedules here. ltt undoes other edits.")
    return Definition(
        name_of(task),
        "\n\n".join(filter(None, map(markdown.escape, about))),
        standing()[0]["entrypoint"],
        {"task": task.id},
        [cron_schedule(*cron, not paused) for cron in sorted(schedules.wake_ups(task))],
        paused,
        version=schedules.version(task, is_paused=paused),
        run_name=task.name,
    )


def inputs_of(task: Task) -> tuple[object, ...]:
    """All that `for_task` depends on, besides the name. It is far cheaper to compare."""
    written = task.settings.get("schedule"), task.settings.get("description")
    return *written, task.timezone, task.paused_by is not None


def cron_schedule(line: str, timezone: str | None, active: bool) -> DeploymentScheduleCreate:
    cron = CronSchedule(cron=line, timezone=timezone)
    return DeploymentScheduleCreate(schedule=cron, active=active)


def of_deployment(found: DeploymentResponse) -> Definition:
    limit = found.global_concurrency_limit
    return Definition(
        found.name,
        found.description or "",
        found.entrypoint or "",
        {name: value for name, value in found.parameters.items() if name != "ledger"},
        [
            DeploymentScheduleCreate(
                schedule=each.schedule, active=each.active, parameters=each.parameters
            )
            for each in sorted(found.schedules, key=lambda each: getattr(each.schedule, "cron", ""))
        ],
        found.paused,
        limit.limit if limit else None,
        found.job_variables or {},
        found.version or "",
    )
