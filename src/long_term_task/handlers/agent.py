"""Having a headless agent do a goal, in its earlier session if it has one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from long_term_task.handlers import answer
from long_term_task.handlers.agent_run import AgentRun, Setting
from long_term_task.handlers.drivers.base import Reply, Trouble
from long_term_task.handlers.verdict import Deferred, OverBudget, Recorder
from long_term_task.ledger.execution.agents import Assignment, Session

if TYPE_CHECKING:
    from long_term_task.templates.prompt import Prompts


def ask(
    setting: Setting, assignment: Assignment, prompts: Prompts, recorder: Recorder
) -> Reply | Deferred | Trouble:
    def prepare(resume: Session | None) -> tuple[AgentRun, str]:
        assert assignment.agent
        run = AgentRun(
            setting, assignment.agent, answer.SCHEMAS, resume=resume, store_session=recorder.session
        )
        is_news = assignment.was_taken_over or not run.is_resumed
        done = assignment.done_so_far if is_news else ""
        return run, prompts.to_work(setting.runner.env["LTT_INPUT"], done, run.is_resumed)

    run, prompt = prepare(assignment.resume)
    ending = run.run(prompt)
    if not run.could_not_resume:
        return ending
    if not recorder.may_start_agent():
        return OverBudget()
    setting.runner.log(b"The session could not be resumed, so a new one starts.\n")
    run, prompt = prepare(None)
    return run.run(prompt)
