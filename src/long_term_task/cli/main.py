"""Running one command, and turning whatever goes wrong into a message and an exit code."""

from __future__ import annotations

import errno
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from long_term_task import log
from long_term_task.cli.app import COMPLETION_VARIABLE, app
from long_term_task.cli.invocation import Invocation
from long_term_task.ledger.errors import LedgerError, LongTermTaskError, PrefectError, WorkDirError
from long_term_task.starter import Starter


def run(argv: Sequence[str], call: Invocation) -> int:
    try:
        with app.make_context("ltt", list(argv) or ["--help"], obj=call) as context:
            return int(app.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.UsageError as error:
        call.as_json |= "--json" in argv
        command = error.ctx.command_path if error.ctx else "ltt"
        _print_error(call, "usage", f"{error.format_message()} See `{command} --help`.")
        return 2
    except LongTermTaskError as error:
        _print_error(call, error.code, _in_sandbox(call, error) or str(error))
    except BrokenPipeError:
        pass
    except KeyboardInterrupt:
        _print_error(call, "interrupted", "Interrupted.")
    except OSError as error:
        _print_error(
            call, "system", _in_sandbox(call, error) or f"{error}. Fix that and try again."
        )
    except Exception as error:
        if call.starter.env.get("LTT_DEBUG"):
            import traceback

            traceback.print_exc(file=call.stderr)
        _print_error(
            call,
            "internal",
            f"{type(error).__name__}: {error}. This is a fault in ltt; please report it, with "
            "the output of the same command under LTT_DEBUG=1.",
        )
    return 1


def run_in_this_process() -> int:
    starter = Starter.this_process()

    def interrupt(*_: object) -> None:
        if not starter.stop.is_watched:
            raise KeyboardInterrupt
        starter.stop.request("interrupted")

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = "utf-8-sig" if stream is sys.stdin else "utf-8"
            stream.reconfigure(encoding=encoding, errors="replace")
    if level := starter.env.get("LTT_LOG"):
        log.send_to(sys.stderr, level)
    call = Invocation(starter, sys.stdin, sys.stdout, sys.stderr)
    if instruction := starter.env.get(COMPLETION_VARIABLE):
        from click.shell_completion import shell_complete

        return shell_complete(app, {"obj": call}, "ltt", COMPLETION_VARIABLE, instruction)
    code = run(sys.argv[1:], call)
    try:
        sys.stdout.flush()
    except OSError:  # The reader has gone; don't let the interpreter complain as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return code


def _in_sandbox(call: Invocation, error: Exception) -> str | None:
    """The message for an error that Codex's sandbox explains, where the usual remedy misleads."""
    has_no_network = call.starter.env.get("CODEX_SANDBOX_NETWORK_DISABLED")
    if not (has_no_network or call.starter.env.get("CODEX_SANDBOX")):
        return None
    number = error.errno if isinstance(error, OSError) else None
    remedy = "Ask the user to approve this command outside the sandbox, or to start Codex with"
    if has_no_network and (isinstance(error, PrefectError) or number == errno.EPERM):
        return (
            "Codex's sandbox blocks connections, even to this machine, and this command needs a "
            f"Prefect server. {remedy} `--sandbox workspace-write` and, in config.toml, "
            "`sandbox_workspace_write.network_access = true`."
        )
    is_denied = number in (errno.EPERM, errno.EACCES, errno.EROFS)
    if is_denied or isinstance(error, LedgerError | WorkDirError):
        return (
            f"{str(error).removesuffix('.')}. This ran in Codex's sandbox, which may not let it "
            f"write there. {remedy} `--sandbox workspace-write --add-dir WORK_DIR`. ltt's MCP "
            "tools run outside the sandbox."
        )
    return None


def _print_error(call: Invocation, code: str, message: str) -> None:
    with suppress(OSError):
        call.warn(f"Error: {message}")
        if call.as_json:
            call.answer({"status": "error", "code": code, "message": message}, "")
