"""Commands for the service and for Prefect."""

from __future__ import annotations

import os
import shlex
from dataclasses import asdict, replace
from urllib.parse import urlsplit

import click

from long_term_task import log
from long_term_task.cli.app import app
from long_term_task.cli.invocation import Invocation
from long_term_task.deployments import connection
from long_term_task.deployments.connection import Connection
from long_term_task.deployments.service import control, sign_in, state_file
from long_term_task.ledger.errors import PrefectError
from long_term_task.operations import chat_checks, running, trust, workspace


@app.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Default: 4200, or any free port.")
@click.option("--foreground", is_flag=True, help="Stay in this terminal until Ctrl-C.")
@click.option(
    "--print-unit",
    type=click.Choice(["systemd", "launchd"]),
    help="Only print a unit that starts the service after a reboot.",
)
@click.pass_obj
def up(call: Invocation, port: int | None, foreground: bool, print_unit: str | None) -> None:
    """Start the service: schedules, recovery, your page and the Prefect UI.

    While it is up, commands start at once.
    It runs a Prefect server on loopback, unless your environment or Prefect profile names one.
    """
    from long_term_task.deployments.service import units

    # Before the ledger is opened, since they say which one it is.
    call.starter = replace(call.starter, env=units.with_saved_settings(call.starter.env))
    work_dir, env = call.workspace.work_dir, call.starter.env
    if print_unit:
        units.save_settings(work_dir, env, call.starter.warn, chat_checks.variables(call.workspace))
        unit = getattr(units, print_unit)(work_dir, port, env)
        call.answer({"unit": unit}, unit)
    elif foreground:
        _serve(call, port)
    else:
        found = control.start(work_dir, env, port)
        _show_service(call, found, signs_in=True)
        if port and not found.own_server:
            call.starter.warn("--port has no effect, as the service uses your own Prefect server.")
        elif port and urlsplit(Connection(found.settings).shown_url).port != port:
            call.starter.warn("It was already up on another port. To move it, `ltt down` first.")


def _serve(call: Invocation, port: int | None) -> None:
    from long_term_task.cli import warm
    from long_term_task.deployments.service.main import Service
    from long_term_task.web import server

    work_dir, stop = call.workspace.work_dir, call.starter.stop
    signs_in = call.stdout.isatty()  # Anything else is the service's log.
    # Someone who is only looking at the lock holds it for an instant, so ask a few times.
    while not (lock := state_file.lock(work_dir)):
        if (found := state_file.current(work_dir)) and found.ready:
            _show_service(call, found, signs_in=signs_in)
            return
        stop.sleep(0.1)

    def on_ready() -> None:
        if found := state_file.last(work_dir):
            _show_service(call, found, signs_in=signs_in)

    log.send_to(call.stderr, call.starter.env.get("LTT_LOG") or "info")
    with lock, stop.watched():
        Service(call.workspace, lock).run(port, warm.serving, server.serving, on_ready)
        call.stdout.flush()
        os._exit(0)  # At exit Prefect would wait to flush its queues to a server that has gone.


def _show_service(call: Invocation, found: state_file.ServiceState, *, signs_in: bool) -> None:
    used = Connection(found.settings)
    page_url = sign_in.address(call.workspace, found.page_url) if signs_in else found.page_url
    lines = [
        f"The service is up (process {found.pid}).",
        f"Your page: {page_url}",
        f"Prefect UI: {used.ui_url}",
    ]
    if found.own_server:
        where = f"--work-dir {shlex.quote(call.work_dir)} " if call.work_dir else ""
        lines += [
            f"Its password is the value of PREFECT_API_AUTH_STRING that `ltt {where}env` prints.",
            f'To point the prefect command at it: eval "$(ltt {where}env)"',
        ]
    addresses = {"api_url": used.shown_url, "ui_url": used.ui_url, "inbox_url": found.inbox_url}
    call.answer({"page_url": page_url, **addresses, "pid": found.pid}, "\n".join(lines))


@app.command()
@click.pass_obj
def down(call: Invocation) -> None:
    """Stop the service. Running goals stop, and continue after the next `up`."""
    was_up = control.stop(workspace.locate(call.work_dir, call.starter))
    call.answer(
        {"status": "stopped" if was_up else "not_running"},
        "The service has stopped." if was_up else "The service was not up.",
    )


@app.command()
@click.pass_obj
def env(call: Invocation) -> None:
    """Print export lines that point the prefect command at ltt's server."""
    work_dir = call.workspace.work_dir
    trust.allow_password(call.workspace)
    variables = _require_connection(call).settings | {"LTT_WORK_DIR": str(work_dir)}
    call.answer(variables, lambda: (f"export {k}={shlex.quote(v)}" for k, v in variables.items()))


@app.command()
@click.pass_obj
def deploy(call: Invocation) -> None:
    """Register blocks, work pool and deployments, for workers of your own."""
    used = _require_connection(call)
    used.adopt(call.workspace.work_dir, call.starter.env)
    from long_term_task.deployments import prefect_api
    from long_term_task.deployments.registry import Registry

    prefect_api.require_server(used.shown_url)
    with prefect_api.explaining_errors(used.shown_url):
        registry = Registry(call.workspace.store)
    names = registry.register(used.shown_url)
    if refused := registry.describe_refusals():
        call.starter.warn(f"{refused} Their schedules need the service: run `ltt up`.")
    call.answer(
        {
            "api_url": used.shown_url,
            "work_pool": "ltt",
            "work_queue": registry.label,
            "deployments": names,
        },
        lambda: [
            f"Registered on {used.shown_url}:",
            *(f"  {name}" for name in names),
            f"Start a worker with: prefect worker start --pool ltt --work-queue {registry.label}",
        ],
    )


@app.command()
@click.pass_obj
def watchdog(call: Invocation) -> None:
    """Recover orphans, continue stalled tasks, and say where all stand."""
    found = running.watchdog(call.workspace)
    call.answer(found, lambda: [running.watchdog_text(call.workspace, found)])


@app.command()
@click.option("--send-test", is_flag=True, help="Also send a test message to each chat.")
@click.pass_obj
def doctor(call: Invocation, send_test: bool) -> int:
    """Check the ledger, service, worker, schedules, deliveries and chat."""
    from long_term_task.deployments.doctor import Check, examine

    checks = list(examine(call.workspace.store, call.starter.env))
    if checks[0].ok:  # A damaged ledger can't say which chats there are.
        checks += (Check(*each) for each in chat_checks.examine(call.workspace, send_test))
    ok = all(check.ok for check in checks)
    call.answer(
        {"ok": ok, "checks": [asdict(check) for check in checks]},
        lambda: (f"{'✓' if each.ok else '✗'} {each.name}: {each.detail}" for each in checks),
    )
    return 0 if ok else 1


def _require_connection(call: Invocation) -> Connection:
    if used := connection.find(call.workspace.work_dir, call.starter.env):
        return used
    raise PrefectError("There is no Prefect server yet. Run `ltt up`, or set PREFECT_API_URL.")
