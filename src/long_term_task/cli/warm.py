"""Running clients' commands inside the service, each in a thread of its own."""

from __future__ import annotations

import io
import logging
import marshal
import os
import select
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from long_term_task import confinement, log
from long_term_task._client import INTERRUPT, RUN_IT_YOURSELF
from long_term_task.cli import main
from long_term_task.cli.invocation import Invocation
from long_term_task.deployments.service import state_file
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import POLL_SECONDS, Starter, StopToken

_STOP_SECONDS = 15
_SOL_LOCAL, _LOCAL_PEERPID = 0, 2  # macOS


@contextmanager
def serving(served: Workspace) -> Iterator[None]:
    # Relative to the service's own folder, since the whole path may be too long for an address.
    address = os.path.relpath(state_file.socket_path(served.work_dir, served.store.url))
    in_flight: dict[threading.Thread, StopToken] = {}

    def handle(client: socket.socket) -> None:
        in_flight[threading.current_thread()] = stop = StopToken()
        try:
            with client, log.ignoring("answer a client", OSError, EOFError):
                _run_command(client, stop, served)
        finally:
            del in_flight[threading.current_thread()]

    def accept() -> None:
        while listener.fileno() >= 0:
            try:
                threading.Thread(target=handle, args=[listener.accept()[0]], daemon=True).start()
            except (OSError, RuntimeError) as error:  # Out of descriptors or threads, for now.
                logging.getLogger(__name__).debug("Could not accept a client: %s", error)
                time.sleep(POLL_SECONDS)

    with suppress(FileNotFoundError):
        os.unlink(address)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        os.chmod(address, 0o600)
        listener.listen(256)
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            os.unlink(address)
            for stop in list(in_flight.values()):
                stop.request("shutdown")
            for thread in list(in_flight):
                thread.join(_STOP_SECONDS)


def _run_command(client: socket.socket, stop: StopToken, served: Workspace) -> None:
    with ExitStack() as streams:
        size, descriptors, _, _ = socket.recv_fds(client, 4, 3)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            streams.callback(os.close, descriptor)
        argv, cwd, env, _, umask = marshal.loads(_receive(client, int.from_bytes(size)))
        if confinement.is_confined(pid := _peer_pid(client)):
            client.sendall(RUN_IT_YOURSELF)
            return
        starter = Starter(cwd, env, pid, stop, umask=umask)
        threading.Thread(target=_watch_client, args=[client, stop], daemon=True).start()
        text: dict[str, Any] = {"encoding": "utf-8", "errors": "replace"}
        stdin = io.TextIOWrapper(
            io.BufferedReader(_Input(descriptors[0], stop)), "utf-8-sig", "replace"
        )
        stdout, stderr = (open(each, "w", closefd=False, **text) for each in descriptors[1:])  # noqa: SIM115
        call = Invocation(starter, stdin, stdout, stderr, served)
        code = main.run(argv, call)
        for stream in (stdout, stderr):  # Now, while the descriptors are still the client's.
            with suppress(OSError):
                stream.close()
    client.sendall(bytes([code]))
    client.shutdown(socket.SHUT_RDWR)


def _receive(client: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (chunk := client.recv(size - len(data))):
            raise EOFError
        data += chunk
    return data


def _watch_client(client: socket.socket, stop: StopToken) -> None:
    """The client passes on Ctrl-C. If its socket just closes, it was killed."""
    with suppress(OSError):
        while client.recv(1) == INTERRUPT:
            stop.request("interrupted")
    stop.request("lost")


def _peer_pid(client: socket.socket) -> int:
    """The client's pid as the kernel gives it to this process. 0 if it has none here."""
    if sys.platform != "linux":
        return client.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    return int(struct.unpack("3i", credentials)[0])


class _Input(io.RawIOBase):
    """The client's stdin. A read gives up on a stop, or it would go on taking a terminal's keys."""

    def __init__(self, descriptor: int, stop: StopToken) -> None:
        self._descriptor, self._stop = descriptor, stop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not select.select([self._descriptor], [], [], POLL_SECONDS)[0]:
            if self._stop.reason:
                raise KeyboardInterrupt
        return os.readv(self._descriptor, [buffer])
