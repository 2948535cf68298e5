"""A real ntfy server, and the owner's phone on one of its topics."""

import json
import re
import socket
import subprocess
import uuid
from contextlib import contextmanager, suppress

import httpx
import pytest

from long_term_task.handlers.group import ProcessGroup
from tests.support import REPOSITORY, wait_for

PROGRAM = str(REPOSITORY / "build" / "ntfy" / "bin" / "ntfy")
LOGIN = "owner:made-up-password"
# The bcrypt hash is made when the server starts. Only topics named closed-* need the login.
_SETTINGS = """
listen-http: 127.0.0.1:{port}
cache-file: {folder}/cache.db
auth-file: {folder}/auth.db
auth-default-access: read-write
auth-users: ["owner:{hashed}:admin"]
auth-access: ["*:closed-*:deny"]
visitor-request-limit-exempt-hosts: 127.0.0.1
"""


@contextmanager
def running(folder):
    """Gives a client for the server."""
    if not (REPOSITORY / PROGRAM).exists():
        pytest.fail("This test needs ntfy. Run `make ntfy`.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (settings := folder / "server.yml").write_text("{}")
    twice = f"{LOGIN.partition(':')[2]}\n" * 2
    argv = [PROGRAM, "user", "--config", settings, "--auth-file", settings, "hash"]
    printed = subprocess.run(argv, input=twice, capture_output=True, text=True, env={}, check=True)
    hashed = re.search(r"\$2\S+", printed.stdout + printed.stderr)[0]
    settings.write_text(_SETTINGS.format(port=port, folder=folder, hashed=hashed))

    def is_up():
        with suppress(httpx.TransportError):
            return client.get("/v1/health").is_success

    with (
        ProcessGroup() as group,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        argv = [PROGRAM, "serve", "--config", str(settings), "--log-level", "warn"]
        process = group.start(argv, env={"HOME": str(folder)}, cwd=folder)
        wait_for(is_up, 30)
        yield client
        process.kill()
        process.wait()


class Topic:
    def __init__(self, client, is_closed=False):
        self._client, self._auth = client, tuple(LOGIN.split(":")) if is_closed else None
        self.name = f"{'closed' if is_closed else 'open'}-{uuid.uuid4().hex}"
        url = str(client.base_url.join(self.name))
        self.config = {"ntfy": {"url_env": "TOPIC"}}
        self.env = {"TOPIC": url.replace("://", f"://{LOGIN}@") if is_closed else url}

    @property
    def sent(self):
        answer = self._client.get(f"/{self.name}/json?poll=1", auth=self._auth)
        found = map(json.loads, answer.raise_for_status().content.splitlines())
        return [each for each in found if "title" in each]

    def texts(self):
        return [f"{each['title']}\n{each['message']}" for each in self.sent]

    def buttons(self, index):
        return {each["label"]: each for each in self.sent[index].get("actions", [])}

    def reply(self, index, text):
        """Types the code of one of ltt's messages and a reply, or only a reply."""
        if index is not None:
            last_line = self.sent[index]["message"].split("\n")[-1]
            text = f"{re.search(r'[2-9][a-z0-9]{6}', last_line)[0]} {text}"
        self._client.post(f"/{self.name}", content=text, auth=self._auth).raise_for_status()

    def press(self, index, label):
        """Makes the request that a phone makes."""
        action = self.buttons(index)[label]
        self._client.post(
            action["url"], content=action["body"], headers=action["headers"]
        ).raise_for_status()
