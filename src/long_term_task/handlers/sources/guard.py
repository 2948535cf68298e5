"""Keeping an address that came from data away from this machine and its network."""

from __future__ import annotations

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpx

from long_term_task import network
from long_term_task.handlers.sources.request import FetchError

# Clash and Surge answer every name from this range, and resolve it themselves later.
_FAKE_IPS = ip_network("198.18.0.0/15")
_NAT64 = ip_network("64:ff9b::/96")


def require_public(request: httpx.Request) -> None:
    """Now, and again once connected, since a name can resolve differently the second time."""
    host, is_proxied = request.url.raw_host.decode(), bool(network.proxy_for(str(request.url)))

    def check(address: str) -> None:
        if not _is_public(address):
            raise FetchError(
                f"{request.url.netloc.decode()} is a private address, and it came from data. To "
                "allow it, write its origin in a `fetch` of the task file."
            )

    def check_peer(event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            try:
                check(details["return_value"].get_extra_info("server_addr")[0])
            except FetchError:
                details["return_value"].close()
                raise

    try:
        resolved = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        if not is_proxied:  # A proxy may know names that this machine doesn't.
            raise httpx.ConnectError(str(error)) from None
        resolved = []
    for *_, address in resolved:
        check(str(address[0]))
    if not is_proxied:
        request.extensions = {**request.extensions, "trace": check_peer}


def _is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = inner or address.ipv4_mapped or address.sixtofour or address
    return address in _FAKE_IPS or (address.is_global and not address.is_multicast)
