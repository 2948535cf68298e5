"""The service: a Prefect server under supervision, a worker, the chores and the front ends.

It takes over its process: the environment and the current folder become those in which ltt uses
Prefect. Its children are in guarded process groups, so they end with it even after SIGKILL. A run
that needed a process of its own is not: it carries on, and `ltt down` finds it.
"""

from __future__ import annotations

import contextvars
import errno
import gc
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import IO, NoReturn
from urllib.parse import urljoin, urlsplit

from long_term_task import __version__, log
from long_term_task.deployments import connection, heap, server, startup
from long_term_task.deployments.connection import Connection
from long_term_task.deployments.service import control, sign_in, state_file, supervisor
from long_term_task.deployments.service.listeners import Listeners
from long_term_task.deployments.service.loop import Loop
from long_term_task.deployments.service.supervisor import Supervised
from long_term_task.flows import internals
from long_term_task.ledger import page_address, processes
from long_term_task.ledger.db import locks
from long_term_task.ledger.errors import LedgerError, PrefectError
from long_term_task.ledger.execution import places, runs
from long_term_task.operations.workspace import Workspace

USUAL_PORT, _USUAL_PAGE_PORT = 4200, 4210
_logger = logging.getLogger(__name__)

CommandServer = Callable[[Workspace], AbstractContextManager[object]]
"""Runs clients' commands in that workspace while it is entered."""
PageServer = Callable[
    [Workspace, socket.socket, Callable[[str], str]], AbstractContextManager[object]
]
"""Serves the owner's page while it is entered. The function gives a flow run's address."""


class Service:
    def __init__(self, workspace: Workspace, lock: IO[bytes]) -> None:
        self._workspace, self._store, self._lock = workspace, workspace.store, lock
        self._env, self._stop = dict(workspace.starter.env), workspace.starter.stop
        self._prefect_home = connection.prefect_home(workspace.work_dir)
        self._children: list[Supervised] = []

    def run(
        self,
        port: int | None,
        serve: CommandServer,
        serve_page: PageServer,
        on_ready: Callable[[], None],
    ) -> None:
        """Serve until a stop is requested, or the work directory is removed."""
        places.limit_in(self._env)  # A wrong value is refused before anything starts.
        heap.share_between_threads()
        with ExitStack() as stack:
            used = self._connect(stack, port)
            with startup.importing():
                from prefect.context import SyncClientContext

                from long_term_task.deployments.launcher import Launcher
                from long_term_task.deployments.registry import Registry
                from long_term_task.deployments.service.chores import Chores
                from long_term_task.deployments.service.worker import Worker
                from long_term_task.flows.inbox_page import InboxPage

            self._wait_for_server(used)
            with self._store.write() as tx:
                page_address.remember(tx, self._state.page_url)
            # One client for all threads, as making one costs more than most requests.
            stack.enter_context(SyncClientContext.get_or_create())
            registry = Registry(self._store)
            registry.register(used.shown_url, with_tasks=False)
            stack.callback(self._release_lease)
            # `prefect deploy --all` puts the standing deployments on the default queue.
            queues = [registry.label, *(["default"] if registry.has_plain_names else [])]
            self._worker = Worker(registry.ledger, queues, self._stop)
            stack.callback(self._stop_runs)
            pages_url = used.ui_url + (internals.NEW_UI_PREFIX if self._state.own_server else "")
            self._inbox = InboxPage(registry.ledger, pages_url)
            with log.ignoring("create the inbox's artifact", Exception, level=logging.WARNING):
                self._inbox.find_or_create()
            self._state.inbox_url = self._inbox.url

            context = contextvars.copy_context()
            launcher = Launcher(used, registry, in_service=True)
            served = replace(
                self._workspace, run_flow=lambda _, *asked: context.copy().run(launcher.run, *asked)
            )
            stack.enter_context(serve(served))
            run_url = partial(urljoin, f"{pages_url}/runs/flow-run/")
            stack.enter_context(serve_page(served, self._page_listener, run_url))
            loop, chores = Loop(self._stop), Chores(registry, self._worker, self._inbox)
            chores.keep_ledger()
            listeners = stack.enter_context(closing(Listeners(served)))
            chores.add_to(loop, listeners.sync, own_server=self._state.own_server)
            loop.add(heap.trim, heap.TRIM_SECONDS)
            gc.freeze()  # What is imported stays for good, so the collector need not walk it.
            self._require_no_stop()
            self._save_state(ready=True)
            log.action("service_ready", pid=os.getpid())
            on_ready()
            loop.run(self._supervise)
            log.action("service_stopping", reason=self._stop.reason)
            self._save_state(ready=False)

    def _connect(self, stack: ExitStack, port: int | None) -> Connection:
        work_dir = self._store.work_dir
        before = state_file.last(work_dir)
        own = before.settings if before and before.own_server else {}
        used = connection.configured(work_dir, self._env)
        listener = None
        if used is None:
            listener = stack.enter_context(_listen(port, own.get("PREFECT_API_URL"), USUAL_PORT))
            password = own.get("PREFECT_API_AUTH_STRING") or server.new_password()
            used = server.connection_to(listener, password)
        elif port:
            raise PrefectError(
                f"--port is for ltt's own server, but you have configured {used.shown_url}. "
                "Leave out --port, or unset PREFECT_API_URL."
            )
        used.adopt(work_dir, self._env)
        self._state = state_file.ServiceState(
            processes.identify(os.getpid()), used.settings, listener is not None, __version__
        )
        sign_in.ensure_key(work_dir)
        last_page = before.page_url if before else None
        self._page_listener = stack.enter_context(_listen(None, last_page, _USUAL_PAGE_PORT))
        self._state.page_url = f"http://127.0.0.1:{self._page_listener.getsockname()[1]}/"
        if listener:
            env = dict(os.environ) | server.settings_for_ui(work_dir, used) | server.QUIET
            child = Supervised(
                work_dir, "server", lambda group, file: server.start(group, listener, env, file)
            )
            stack.callback(child.stop, 5)
            self._children.append(child)
        self._save_state(ready=False)
        return used

    def _wait_for_server(self, used: Connection) -> None:
        from long_term_task.deployments import prefect_api

        for child in self._children:
            while not prefect_api.is_healthy():
                self._require_no_stop()
                if child.process.poll() is not None:
                    raise PrefectError(f"The Prefect server did not start. See {child.log_path}.")
        prefect_api.require_server(used.shown_url, stop=self._stop)

    def _require_no_stop(self) -> None:
        """An error, so that an `up` that is waiting doesn't start another service."""
        if self._stop.reason:
            raise PrefectError("The service was stopped before it was ready. Run `ltt up` again.")

    def _stop_runs(self) -> None:
        """They end as shut down and not as lost, so they spend no retry."""
        self._stop.request("shutdown")
        self._worker.stop(control.RUN_STOP_SECONDS)
        in_processes = control.worker_runs(self._prefect_home)
        control.send_and_wait(signal.SIGTERM, in_processes, control.RUN_STOP_SECONDS)
        control.send_and_wait(signal.SIGKILL, in_processes)
        with log.ignoring("end the runs", LedgerError), self._store.write() as tx:
            runs.shut_down(tx, [*in_processes, self._state.process])

    def _release_lease(self) -> None:
        with log.ignoring("release the service's lease", LedgerError), self._store.write() as tx:
            locks.release(tx, locks.SERVICE)

    def _end_at_once(self) -> NoReturn:
        """The usual way out writes to the work directory, whose path may be a new one's by now."""
        self._stop.request("shutdown")
        try:
            if self._store.url:  # This ledger lives on, and other machines continue its tasks.
                self._stop_runs()
                self._release_lease()
            control.send_and_wait(signal.SIGKILL, control.worker_runs(self._prefect_home))
            _logger.warning("%s was removed, so the service has ended.", self._store.own_dir)
        finally:
            os._exit(0)  # Not a failure, or systemd and launchd would start it again.

    def _supervise(self) -> None:
        if state_file.is_removed(self._lock):
            self._end_at_once()
        supervisor.trim(state_file.log_path(self._store.work_dir, "service"))
        restarted = [child for child in self._children if child.restart_if_dead()]
        if restarted or self._state.inbox_url != self._inbox.url:
            self._state.inbox_url = self._inbox.url
            self._save_state(ready=True)

    def _save_state(self, *, ready: bool) -> None:
        self._state.ready = ready
        self._state.children = {child.name: child.process.pid for child in self._children}
        self._state.save(self._store.work_dir)


def _listen(port: int | None, last_url: str | None, usual: int) -> socket.socket:
    """The port that was asked for; else the last one, the usual one, or any that is free."""
    for candidate in [port] if port else [urlsplit(last_url or "").port or usual, 0]:
        try:
            return server.listen(candidate)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    raise PrefectError(f"Port {port} is taken or not allowed. Give another, or leave out --port.")
