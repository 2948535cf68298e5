"""The steps of an attempt that concern its git working tree. Outside one, each does nothing."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from long_term_task.checkpoints import committing, worktrees
from long_term_task.checkpoints.watching import Watch, watching
from long_term_task.handlers import activity
from long_term_task.handlers.command import Runner
from long_term_task.handlers.verdict import Recorder
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import GitError
from long_term_task.ledger.execution import diffs, trees
from long_term_task.ledger.execution.endings import Failed, Stopped, Verdict
from long_term_task.ledger.execution.trees import Rules


@dataclass(frozen=True)
class Tree:
    rules: Rules
    cwd: str
    recorder: Recorder
    warn: Callable[[str], None]
    watch: Watch | None = None
    began_at: float = field(default_factory=time.time)

    @property
    def unfinished(self) -> list[str]:
        """The files that the goal's earlier attempts left changed."""
        return self.watch.span.unfinished if self.watch else []

    def has_changed(self, work_dir: Path) -> bool:
        """In this attempt. Call it after `close`."""
        if self.watch:
            return self.watch.now != self.watch.span.start
        return activity.has_changed(self.cwd, self.began_at, work_dir)

    def guard(self) -> Failed | None:
        breach = self.watch and self.watch.guard()
        return Failed(breach) if breach else None

    def patch(self) -> str | None:
        try:
            return self.watch.look().patch if self.watch else None
        except GitError:  # `close` meets it too, and says so.
            return None

    def commit(self, runner: Runner, subject: str) -> Failed | None:
        if not (self.rules.commits and (watch := self.watch)):
            return None

        def run(argv: list[str], env: Mapping[str, str]) -> str | None:
            failure = replace(runner, env=dict(env)).run(argv, "The commit").failure
            return failure.error if failure else None

        span, worktree = watch.span, self.rules.worktree
        put_back = self.recorder.write(lambda tx, _: diffs.put_back(tx, span.key))
        if not watch.seen:  # What changed while the verifier read the diff has passed nothing.
            watch.take()
        try:
            made = committing.commit(
                watch.shadow,
                span.before,
                watch.now,
                subject,
                run,
                began_at=span.head,
                put_back=put_back,
                branch=worktree.branch if worktree else None,
            )
        except committing.RefusedCommitError as error:
            return Failed(str(error))
        except GitError as error:
            return Failed(str(error), is_final=True)

        def note(tx: Transaction, _: Task) -> None:
            diffs.note_commit(tx, span, made)
            if worktree and watch.now != span.before:
                trees.note_branch(tx, worktree, has_news=True)

        self.recorder.write(note)
        return None

    def close(self, outcome: Verdict) -> Verdict:
        if self.watch is None:
            return outcome
        try:
            breach = self.watch.close()
        except (GitError, OSError) as error:
            if self.rules.protect:  # The span stays open, for the next attempt to judge.
                return Failed(f"`protect` can't be checked. {error}", is_final=True)
            self.watch.give_up(error)
            self.warn(f"This goal has no diff. {error}")
            return outcome
        if not breach or isinstance(outcome, Stopped):
            return outcome
        if isinstance(outcome, Failed):
            return replace(outcome, error=f"{breach}\n{outcome.error}", denied={})
        return Failed(breach)


def folder_of(work_dir: Path, rules: Rules, cwd: str, env: Mapping[str, str]) -> str:
    return worktrees.enter(work_dir, rules.worktree, cwd, env) if rules.worktree else cwd


@contextmanager
def entered(
    unwatched: Tree, work_dir: Path, env: Mapping[str, str], secrets: Sequence[bytes]
) -> Iterator[Tree]:
    """Takes the first checkpoint. Raises `GitError` if the goal's keys can't be honoured."""
    rules, recorder = unwatched.rules, unwatched.recorder
    if not (rules.is_watched and (rules.tree or rules.needs_checkpoints)):
        yield unwatched
        return
    if worktree := rules.worktree:
        recorder.write(lambda tx, _: trees.note_branch(tx, worktree))
    if rules.commits and rules.tree:
        committing.require_identity(Path(rules.tree), env)
    with watching(work_dir, rules, unwatched.cwd, env, secrets, recorder.write) as watch:
        if watch is None:
            unwatched.warn("This goal has no diff. `ltt diff` says why.")
        yield replace(unwatched, watch=watch)
