"""Proxy variables as people set them. Every connection ends at a server of the test's own."""

import os
import select
import socket
import socketserver
import threading

import httpx
import pytest

from long_term_task import network
from long_term_task.handlers.sources.reading import read
from long_term_task.handlers.sources.request import Request
from long_term_task.notifications import chats, senders
from tests.notifications.receiver import Receiver

NO_PROXY = "fd00::/8, 10.0.0.0/8,[::1],.inside.test"


class Socks(socketserver.BaseRequestHandler):
    """SOCKS5, which notes the name that it is asked for and takes the port to be loopback's."""

    def handle(self):
        client = self.request
        client.recv(260)
        client.sendall(b"\5\0")
        asked = client.recv(262)
        self.server.names.append(asked[5:-2].decode())
        with socket.create_connection(("127.0.0.1", int.from_bytes(asked[-2:]))) as server:
            client.sendall(b"\5\0\0\1" + bytes(6))
            other = {client: server, server: client}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def proxy(site, monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as server:
        server.names, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("all_proxy", f"socks5h://127.0.0.1:{server.server_address[1]}")
        monkeypatch.setenv("NO_PROXY", NO_PROXY)
        yield server
        server.shutdown()


@pytest.mark.parametrize(("host", "is_proxied"), [("far.test", True), ("127.0.0.1", False)])
def test_each_client_uses_a_socks_proxy_but_not_for_loopback(proxy, site, host, is_proxied):
    site.give({"a": 1})
    assert read(Request(site.url.replace("127.0.0.1", host)))["value"] == {"a": 1}
    with Receiver() as receiver:
        senders.webhook(receiver.url.replace("127.0.0.1", host), {}, "id")
        chats.send(receiver.apprise_url.replace("127.0.0.1", host), [("job", "Done")])
    assert len(receiver.accepted) == 2 and proxy.names == [host] * 3 * is_proxied


def test_a_redirect_to_loopback_leaves_the_proxy(proxy, site):
    site.give("", status=302, Location=site.url)
    with network.client() as client:
        client.send(client.get(site.url.replace("127.0.0.1", "far.test")).next_request)
    assert len(site.requests) == 2 and proxy.names == ["far.test"]


@pytest.mark.parametrize("is_in_prefects_process", [False, True])
def test_what_no_proxy_lists_is_reached_directly(proxy, monkeypatch, is_in_prefects_process):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1")
    if is_in_prefects_process:
        for name, value in network.for_prefect(os.environ, "http://[fd00::5]/api").items():
            monkeypatch.setenv(name, value)
        httpx.Client().close()
        assert "fd00::5" in os.environ["no_proxy"].split(",")
    for host in ("[fd00::1]", "10.1.2.3", "a.inside.test", "localhost", "127.0.0.2", "[::1]"):
        assert network.proxy_for(f"https://{host}:8/") is None, host
    for host in ("[2001:db8::1]", "192.0.2.1", "outside.test", "notlocalhost"):
        assert network.proxy_for(f"https://{host}/") == "socks5://127.0.0.1:1", host


def test_a_task_runs_and_its_commands_get_the_users_variables(
    on_prefect, proxy, cli, site, project
):
    site.give({"a": 1})
    goals = [{"title": "a", "fetch": site.url}, {"title": "b", "run": "echo $NO_PROXY > seen"}]
    cli("exec", cli.apply(goals))
    assert (project / "seen").read_text().strip() == NO_PROXY and proxy.names == []
