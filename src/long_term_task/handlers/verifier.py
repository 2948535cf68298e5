"""A fresh, read-only agent session that tests whether a goal is really done."""

from __future__ import annotations

from long_term_task.handlers import answer
from long_term_task.handlers.agent_run import AgentRun, Setting
from long_term_task.handlers.drivers.base import Reply, Trouble
from long_term_task.ledger.execution.agents import Agent
from long_term_task.ledger.execution.endings import Failed, OverBudget, SetBack

_SCHEMA = answer.strict_object(
    {
        "passed": {"type": "boolean", "description": "True only if every criterion is met."},
        "feedback": {"type": "string", "description": "What is missing or wrong, and where."},
    }
)


def verify(setting: Setting, verifier: Agent, prompt: str) -> Trouble | None:
    setting.runner.log(b"The verifier starts.\n")
    match ending := AgentRun(setting, verifier, (_SCHEMA, _SCHEMA), tools="reading").run(prompt):
        case Reply(text):
            data = answer.data_in(text)
            if data.get("passed") is True:
                return None
            if data.get("passed") is False:
                return Failed(f"The verifier said no: {data.get('feedback') or 'no reason given'}")
            return _no_verdict(f"Its answer was neither yes nor no. {text.strip()[-500:]}")
        case Failed(error):
            return ending if setting.runner.stop.reason else _no_verdict(error)
        case SetBack(_, detail, reset_at):
            return _no_verdict(detail, reset_at)
        case OverBudget():
            return ending
    return _no_verdict("It asked to be run later.")


def _no_verdict(cause: str, reset_at: float | None = None) -> SetBack:
    return SetBack("verifier_failed", f"The verifier failed. {cause}".strip(), reset_at)
