"""Every error that ltt reports. A message gives the cause and the remedy; `code` is stable."""


class LongTermTaskError(Exception):
    """The base of all of ltt's errors."""

    code = "error"


class InvalidInputError(LongTermTaskError, ValueError):
    """Input that ltt can't accept. `path` leads to the faulty value, where there is one."""

    code = "invalid_input"

    def __init__(self, message: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.path = path


class LimitError(InvalidInputError):
    """Input beyond one of the documented limits."""

    code = "limit_exceeded"


class NotFoundError(LongTermTaskError, LookupError):
    """Nothing has that id or name."""

    code = "not_found"


class AmbiguousError(LongTermTaskError, LookupError):
    """Several things match, and only an id can tell them apart."""

    code = "ambiguous"


class RefusedError(LongTermTaskError):
    """The request is well formed, but the present state doesn't allow it."""

    code = "refused"


class AlreadyRunningError(RefusedError):
    """Someone else holds the task or goal."""

    code = "already_running"


class PausedError(RefusedError):
    """The task is paused."""

    code = "paused"


class LeaseLostError(RefusedError):
    """The writer no longer holds the lease under which it worked."""

    code = "lease_lost"


class CheckFailedError(RefusedError):
    """A goal's `check` did not pass."""

    code = "check_failed"


class GitError(LongTermTaskError):
    """A checkpoint, a commit or a worktree can't be made."""

    code = "git"


class TemplateError(LongTermTaskError):
    """A template in the work directory is broken."""

    code = "template"


class WorkDirError(LongTermTaskError):
    """The work directory is untrusted or unusable."""

    code = "work_dir"


class LedgerError(LongTermTaskError):
    """The database can't be opened, read or written."""

    code = "ledger_unavailable"


class PrefectError(LongTermTaskError):
    """Prefect can't be started or reached."""

    code = "prefect_unavailable"
