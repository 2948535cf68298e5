"""Keeping an address that came from data away from this machine and its network."""

from __future__ import annotations

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpx

from long_term_task import network
from long_term_task.handlers.sources.request import FetchError

# Clash and Surge answer every name from this range, and resolve it themselves later.
_FAKE_IPS = ip_network("198.18.0.0/15")
_NAT64 = ip_network("64:ff9b::/96")
# A proxy resolves names by itself, and would find these in its own network.
_LOCAL_NAME = re.compile(
    r"[^.:]+|.*\.(?:localhost|local|localdomain|internal|lan|home\.arpa|\d+|0x[\da-f]*)"
)


def require_public(request: httpx.Request) -> None:
    """Now, and again once connected, since a name can resolve differently the second time."""
    host, is_proxied = request.url.raw_host.decode(), bool(network.proxy_for(str(request.url)))

    refusal = FetchError(
        f"{request.url.netloc.decode()} is a private address, and it came from data. To allow it, "
        "write its origin in a `fetch` of the task file."
    )

    def check(address: str) -> None:
        if not _is_public(address):
            raise refusal

    def check_peer(event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            try:
                check(details["return_value"].get_extra_info("server_addr")[0])
            except FetchError:
                details["return_value"].close()
                raise

    if not _may_be_public(host.rstrip(".")):
        raise refusal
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


def _may_be_public(host: str) -> bool:
    """As it is written. Only a name stands for a public server in the range of fake addresses."""
    try:
        return _is_public(host, may_be_fake=False)
    except ValueError:
        return not _LOCAL_NAME.fullmatch(host)


def _is_public(text: str, *, may_be_fake: bool = True) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = inner or address.ipv4_mapped or address.sixtofour or address
    is_fake = may_be_fake and address in _FAKE_IPS
    return is_fake or (address.is_global and not address.is_multicast)
