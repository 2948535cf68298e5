"""Having a headless agent do a goal, in its earlier session if it has one."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from long_term_task.handlers import answer
from long_term_task.handlers.agent_run import AgentRun, Setting
from long_term_task.handlers.answer import Unconfirmed
from long_term_task.handlers.drivers.base import Reply, Trouble
from long_term_task.handlers.verdict import Recorder
from long_term_task.ledger.execution.agents import Assignment, Session
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.endings import Deferred, Failed, OverBudget

if TYPE_CHECKING:
    from long_term_task.templates.prompt import Prompts

Ending = Output | Unconfirmed | Deferred | Trouble


class Conversation:
    """One attempt's runs of the goal's agent."""

    def __init__(
        self, setting: Setting, assignment: Assignment, prompts: Prompts, recorder: Recorder
    ) -> None:
        self._setting, self._assignment = setting, assignment
        self._prompts, self._recorder = prompts, recorder
        self.said, self.needs_yes = "", False

    def hold(self) -> Ending:
        run, prompt = self._prepare(self._assignment.resume)
        reply = run.run(prompt)
        if run.could_not_resume:
            if not self._recorder.may_start_agent():
                return OverBudget()
            self._setting.runner.log(b"The session could not be resumed, so a new one starts.\n")
            run, prompt = self._prepare(None)
            reply = run.run(prompt)
        if not isinstance(reply, Reply):
            return reply
        self.said, self.needs_yes = reply.text, run.is_preset
        ending: Ending = answer.judge(reply, prompt, needs_yes=self.needs_yes)
        if isinstance(ending, Unconfirmed) and self.needs_yes and self._recorder.has_budget():
            ending = self._ask_again(run.session, reply, ending)
        if isinstance(ending, Failed | Unconfirmed):
            return replace(ending, denied=run.denied)
        return ending

    def _prepare(self, resume: Session | None) -> tuple[AgentRun, str]:
        run = self._new_run(resume)
        is_news = self._assignment.was_taken_over or not run.is_resumed
        done = self._assignment.done_so_far if is_news else ""
        input_path = self._setting.runner.env["LTT_INPUT"]
        return run, self._prompts.to_work(
            input_path, done, run.is_resumed, was_edited=self._assignment.was_edited
        )

    def _new_run(self, resume: Session | None, *, is_follow_up: bool = False) -> AgentRun:
        assert self._assignment.agent
        return AgentRun(
            self._setting,
            self._assignment.agent,
            answer.SCHEMAS,
            resume=resume,
            store_session=self._recorder.session,
            is_follow_up=is_follow_up,
            checks=self._assignment.checks,
            granted=self._assignment.granted,
        )

    def _ask_again(self, session: Session, first: Reply, doubt: Unconfirmed) -> Ending:
        """A client that keeps no session is shown the goal and its own answer."""
        runner = self._setting.runner
        runner.log(b"The agent did not say whether the goal is done, so it is asked again.\n")
        run = self._new_run(session if session["id"] else None, is_follow_up=True)
        prompt = self._prompts.to_confirm(runner.env["LTT_INPUT"], first.text, run.is_resumed)
        reply = run.run(prompt)
        if isinstance(reply, Failed) and not (reply.is_final or runner.stop.reason):
            return doubt
        if not isinstance(reply, Reply):
            return reply
        reply = replace(reply, obstacle=reply.obstacle or first.obstacle)
        second = answer.judge(reply, prompt, needs_yes=True)
        if isinstance(second, Unconfirmed):
            return doubt
        if not isinstance(second, Output):
            return second
        if not doubt.output.is_prose:  # It had given its data, and only the yes was missing.
            return doubt.output
        has_result = second.result not in (None, "", reply.text.strip())
        return second if has_result else replace(second, result=doubt.output.result)
