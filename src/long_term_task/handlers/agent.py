"""Having a headless agent do a goal, in its earlier session if it has one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from long_term_task.handlers import answer
from long_term_task.handlers.agent_run import AgentRun, Setting
from long_term_task.handlers.answer import Unconfirmed
from long_term_task.handlers.drivers.base import Reply, Trouble
from long_term_task.handlers.verdict import Recorder
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution.agents import Assignment, Session
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.endings import Deferred, Failed, OverBudget
from long_term_task.ledger.knowledge.drafts import Draft
from long_term_task.log import ignoring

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
        self._last: AgentRun | None = None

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
        if isinstance(ending, Unconfirmed) and self.needs_yes:
            if not self._recorder.has_budget():
                return replace(ending, lacks_budget=True)
            ending = self._ask_again(run.session, reply, ending)
        if isinstance(ending, Failed | Unconfirmed):
            return replace(ending, denied=run.denied)
        return ending

    def mend(self, found: list[Draft], check: Callable[[list[Draft]], list[Draft]]) -> list[Draft]:
        """One chance to put right the quotes that were not found. What isn't mended is kept."""
        wrong = [each for each in found if each.proof.evidence == "not_found"]
        runner = self._setting.runner
        if not (wrong and self._last and self._recorder.has_budget()) or runner.stop.reason:
            return found
        runner.log(b"A quote is not in its source, so the agent is asked to mend it.\n")
        session = self._last.session
        run = self._new_run(session if session["id"] else None, is_follow_up=True)
        prompt = self._prompts.to_mend(runner.env["LTT_INPUT"], wrong, run.is_resumed)
        given: list[Draft] = []
        if isinstance(reply := run.run(prompt), Reply):
            with ignoring("read the mended findings", InvalidInputError):
                given = answer.findings_in(reply, prompt)
        tried = check([_successor(old, wrong, given) for old in wrong])
        # Citing something that ltt can't read mends nothing.
        pairs = zip(wrong, tried, strict=True)
        mended = {old: new for old, new in pairs if new.proof.evidence == "quoted"}
        return [mended.get(each, each) for each in found]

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
        self._last = AgentRun(
            self._setting,
            self._assignment.agent,
            answer.SCHEMAS,
            resume=resume,
            store_session=self._recorder.session,
            is_follow_up=is_follow_up,
            checks=self._assignment.checks,
            granted=self._assignment.granted,
        )
        return self._last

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


def _successor(old: Draft, wrong: list[Draft], given: list[Draft]) -> Draft:
    """The entry with its text or key, or else the one in its place."""
    same = (new for new in given if new.text == old.text or (new.key and new.key == old.key))
    new = next(same, given[wrong.index(old)] if len(given) == len(wrong) else None)
    if not (new and new.quote):
        return old
    value = new.value_json if old.key and new.value_json else old.value_json
    source = new.source or old.source
    return replace(old, text=new.text, source=source, quote=new.quote, value_json=value)
