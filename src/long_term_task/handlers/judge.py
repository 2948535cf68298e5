"""One run of an agent, with no tools, that judges a batch of findings."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from long_term_task.handlers import answer, drivers, environment
from long_term_task.handlers.agent_run import AgentRun, Setting
from long_term_task.handlers.command import Runner
from long_term_task.handlers.drivers.base import Reply
from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.meter import Meter
from long_term_task.ledger.execution.agents import Agent
from long_term_task.ledger.execution.endings import Failed, SetBack
from long_term_task.ledger.knowledge.judging.agent import SCHEMA, JudgeError
from long_term_task.starter import Starter

_TIMEOUT = "5m"


def ask(setting: Setting, agent: Agent, prompt: str) -> dict[str, Any]:
    setting.runner.log(b"The judge starts.\n")
    setting = replace(setting, runner=replace(setting.runner, timeout=_TIMEOUT))
    match AgentRun(setting, agent, (SCHEMA, SCHEMA), tools="none").run(prompt):
        case Reply(text):
            return answer.data_in(text)
        case Failed(cause) | SetBack(_, cause):
            raise JudgeError(cause)
    raise JudgeError("It was stopped before it answered.")


def ask_outside_a_goal(
    starter: Starter, task_env: Mapping[str, str], meter: Meter, agent: Agent, prompt: str
) -> dict[str, Any]:
    inherited = environment.without_prefect_credentials(dict(starter.env))
    env = {k: v for k, v in inherited.items() if k not in drivers.SESSION_VARIABLES}
    env |= {**task_env, "LTT_GOAL_ID": "judge"}  # That keeps ltt's hooks silent.
    secrets = environment.secrets_of_variables(env)
    with ProcessGroup() as group, tempfile.TemporaryDirectory(prefix="ltt-") as folder:
        runner = Runner(
            group, lambda _: None, starter.cwd, env, secrets, _TIMEOUT, starter.stop, starter.umask
        )
        with starter.stop.watched():
            return ask(Setting(runner, meter, Path(folder)), agent, prompt)
