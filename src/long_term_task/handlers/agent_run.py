"""One run of a headless agent: following its output, and storing its session and usage."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from long_term_task.handlers import drivers, keeper
from long_term_task.handlers.command import Ended, Runner
from long_term_task.handlers.drivers.base import (
    Driver,
    Reply,
    Request,
    Tools,
    Trouble,
    needs_person,
)
from long_term_task.handlers.logs import Lines, Tail
from long_term_task.handlers.meter import Meter, Used
from long_term_task.handlers.statements import json_or_none
from long_term_task.handlers.steps import Steps
from long_term_task.ledger.execution.agents import Agent, Session
from long_term_task.ledger.execution.endings import Deferred, Failed, OverBudget
from long_term_task.ledger.specs.spec import agent_name, unpriced
from long_term_task.ledger.times import parse_duration

_ANSWER_BYTES = 8 << 20
_PLAIN_NOTE_BYTES = 1500
_POLL_SECONDS = 0.25
_STORE_SECONDS = 2
_NOT_FOUND_STATUS = 127


class _Session(Session):
    usd: float
    """Like `tokens`, the client's own running count."""
    cached_tokens: int
    """Those of `tokens` that were read from a cache."""
    denial: str
    denied: dict[str, str]


@dataclass(frozen=True)
class Setting:
    """What every run in an attempt shares."""

    runner: Runner
    meter: Meter
    folder: Path
    is_unpriced: Callable[[Agent], bool] = lambda _: False
    """Whether no budget would limit this agent, though the task has one."""


class AgentRun:
    def __init__(
        self,
        setting: Setting,
        agent: Agent,
        schemas: tuple[dict[str, Any], dict[str, Any]],
        *,
        resume: Session | None = None,
        store_session: Callable[[Session], None] = lambda _: None,
        tools: Tools = "all",
        is_follow_up: bool = False,
        checks: Sequence[str] = (),
        granted: Sequence[str] = (),
    ) -> None:
        runner = replace(setting.runner, secrets=_with_escapes(setting.runner.secrets))
        self._meter, self._folder = setting.meter, setting.folder
        self._name, self._store_session = agent_name(agent), store_session
        self._steps = Steps(runner.log)
        self._plain, self._plain_end = Tail(_ANSWER_BYTES), Tail(_PLAIN_NOTE_BYTES)
        self._driver = drivers.create(
            agent,
            Request(
                runner.cwd,
                runner.env,
                parse_duration(runner.timeout),
                setting.folder,
                *schemas,
                self._steps.show,
                resume,
                self._meter.usd_left,
                tools,
                is_follow_up,
                checks,
                granted,
            ),
        )
        self._runner = replace(runner, env=runner.env | self._driver.settings)
        self._is_unpriced = setting.is_unpriced(agent)
        self._notes_before = resume["notes"] if resume and is_follow_up else ""
        self._stored: Session | None = None
        self._reported = Used()
        self._next_poll = self._next_store = 0.0
        self._halt: Trouble | None = None
        self.is_resumed = self._driver.resumed_id is not None
        self.is_preset = type(self._driver) is not Driver
        self.could_not_resume = False

    def run(self, prompt: str) -> Reply | Deferred | Trouble:
        driver = self._driver
        (path := self._folder / "prompt.txt").write_text(prompt, "utf-8")
        argv = self._kept(driver.argv())
        self._save_session()
        if self._is_unpriced:
            self._meter.report(Used())  # The claim counted a run.
            return Failed(unpriced(self._name), is_final=True)
        self._meter.count_run()
        lines = Lines(_ANSWER_BYTES, self._read_line, self._skip_line)
        with path.open("rb") as stdin:
            ended = self._runner.run(
                argv,
                "The agent",
                stdin=stdin,
                reader=lines.write if driver.has_events else self._read_plain,
                should_end=self._should_end,
            )
        lines.close()
        driver.poll()
        ending = self._ending(ended, driver.ending(self._plain.text))
        self.could_not_resume = (
            self.is_resumed
            and isinstance(ending, Failed)
            and not (ending.is_final or self._steps.count or self._runner.stop.reason)
            and (ended.code or 0) > 0
        )
        if self.could_not_resume:
            driver.session_id = None
        if ended.missing:
            self._meter.uncount_run()
        self._save_session()
        self._meter.add(driver.used)
        return ending

    def _kept(self, argv: list[str]) -> list[str]:
        """A program that isn't there is started bare, for the error that this gives."""
        cwd, name = self._runner.cwd, argv[0]
        folders = [""] if "/" in name else os.get_exec_path(self._runner.env)
        is_there = any(shutil.which(os.path.join(cwd, each, name)) for each in folders)
        return keeper.command(*argv) if is_there and sys.platform == "linux" else argv

    def _ending(self, ended: Ended, said: Reply | Trouble) -> Reply | Deferred | Trouble:
        driver = self._driver
        if ended.missing:
            return needs_person(ended.missing, driver.how_to_install)
        if self._runner.stop.reason and ended.failure:
            return ended.failure
        if self._halt:
            return self._halt
        if ended.timed_out and ended.failure:
            return driver.outage or ended.failure
        if ended.code == os.EX_TEMPFAIL:
            return Deferred()
        if not isinstance(said, Reply) or said.overrules_status or not ended.failure:
            return said
        failure = f"{ended.failure.error}\n{self._plain_end.text}".strip()
        if ended.code == _NOT_FOUND_STATUS and driver.has_events and not self._steps.count:
            return needs_person(failure, driver.how_to_install)  # Its launcher found no Node.
        return Failed(failure)

    def _read_line(self, line: bytes) -> None:
        event = json_or_none(line.decode(errors="replace"), strict=False) if line[:1] == b"{" else 0
        if not (isinstance(event, dict) and self._driver.read_event(event)):
            self._read_plain(line)

    def _skip_line(self, size: int) -> None:
        self._steps.show("client", f"A line of {size:,} bytes is left out.")

    def _read_plain(self, chunk: bytes) -> None:
        self._plain.write(chunk)
        self._plain_end.write(chunk)
        self._runner.log(chunk)

    def _should_end(self) -> bool:
        driver, now = self._driver, time.monotonic()
        if now >= self._next_poll:
            self._next_poll = now + _POLL_SECONDS
            driver.poll()
        is_due = now >= self._next_store
        if is_due:
            self._next_store = now + _STORE_SECONDS
        used = driver.used
        must_report = is_due or (self._meter.has_room and self._meter.would_exhaust(driver.tokens))
        if is_due or (self._stored and self._stored["id"] != driver.session_id):
            self._save_session()
        if must_report and used != self._reported:
            self._save_session()  # Its count is what a resumed run subtracts.
            self._meter.report(used)
            self._reported = used
        is_over = not self._meter.has_room and driver.has_events and not driver.is_answering
        self._halt = driver.halt or (OverBudget() if is_over else None)
        return self._halt is not None

    @property
    def denied(self) -> dict[str, str]:
        return self._driver.denied

    @property
    def session(self) -> Session:
        session: _Session = {
            "agent": self._name,
            "id": self._driver.session_id,
            "notes": f"{self._notes_before}\n{self._steps.notes or self._plain_end.text}".strip(),
            "tokens": self._driver.session_tokens,
            "cached_tokens": self._driver.session_cached_tokens,
            "usd": self._driver.session_usd,
            "denial": self._driver.denial,
            "denied": self.denied,
        }
        return session

    def _save_session(self) -> None:
        if (session := self.session) != self._stored:
            self._store_session(session)
            self._stored = session


def _with_escapes(secrets: list[bytes]) -> list[bytes]:
    """Also as they are written in an event's string, and in a JSON answer inside that."""
    forms = {os.fsdecode(secret) for secret in secrets}
    for _ in range(2):
        forms |= {
            json.dumps(each, ensure_ascii=only)[1:-1] for each in forms for only in (False, True)
        }
    return [os.fsencode(each) for each in forms]
