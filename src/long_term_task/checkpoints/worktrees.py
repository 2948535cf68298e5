"""A task's own worktree and branch. ltt merges nothing, and forces nothing."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from long_term_task.checkpoints.git import Git
from long_term_task.ledger import workdir
from long_term_task.ledger.errors import GitError
from long_term_task.ledger.execution.trees import Worktree


def enter(work_dir: Path, worktree: Worktree, cwd: str, env: Mapping[str, str]) -> str:
    """Make the worktree if it is missing, and return its folder that stands for `cwd`."""
    if worktree.repository is None:
        raise GitError(f"`worktree` needs a git repository, and {cwd} is not in one.")
    git, path = Git.of_user(Path(worktree.repository), env), Path(worktree.path)
    if not workdir.is_repository(worktree.path):
        if not git.resolve("HEAD"):
            raise GitError(f"`worktree` needs a commit to start from. Make one in {git.folder}.")
        workdir.make_subfolder(work_dir, "worktrees")
        if not path.exists():  # Git may remember one that was deleted by hand.
            git.attempt("worktree", "remove", path)
        if git.resolve(f"refs/heads/{worktree.branch}"):
            git("worktree", "add", "--quiet", path, worktree.branch)
        else:
            git("worktree", "add", "--quiet", "--no-track", "-b", worktree.branch, path, "HEAD")
    if not (here := Path(cwd).resolve()).is_relative_to(path):
        here = path / here.relative_to(worktree.repository)
    here.mkdir(parents=True, exist_ok=True)
    return str(here)


def has_news(repository: str, branch: str, env: Mapping[str, str]) -> bool:
    """Whether the branch has changes that the owner's lacks. A squash counts as a merge."""
    git = Git.of_user(Path(repository), env)
    if not (tip := git.resolve(f"refs/heads/{branch}")):
        return False
    if not (base := git.line("merge-base", "HEAD", tip, ok=1)):
        return True
    return bool(git.changes(base, tip).keys() & git.changes("HEAD", tip).keys())


def remove(path: Path, env: Mapping[str, str]) -> bool:
    """False if it holds uncommitted work, and so stays. The branch always stays."""
    git = Git.of_user(path, env)
    is_on_a_branch = git.attempt("symbolic-ref", "--quiet", "HEAD") is not None
    # With showUntrackedFiles=no, git would take a worktree with new files for a clean one.
    remove = ("-c", "status.showUntrackedFiles=all", "worktree", "remove", path)
    return is_on_a_branch and git.attempt(*remove) is not None
