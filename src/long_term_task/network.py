"""What all of ltt's HTTP clients share: which proxy to use, and how long a server asks to wait."""

from __future__ import annotations

import ipaddress
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import ssl

    import httpx

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# httpx can't make a client while `no_proxy` has an IPv6 range, so Prefect's processes keep it here.
_SET_ASIDE = "_LTT_NO_PROXY"


def retry_after(header: str) -> float | None:
    """The seconds that a `Retry-After` header asks for. None if it is no number and no date."""
    from email.utils import mktime_tz, parsedate_tz

    if header.strip().isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(header):
            return max(mktime_tz(date) - time.time(), 0)
    return None


def client(verify: ssl.SSLContext | bool = True, **options: Any) -> httpx.Client:
    """It chooses the proxy for each request, so also after a redirect."""
    import httpx

    class Transport(httpx.BaseTransport):
        def handle_request(self, request: httpx.Request) -> httpx.Response:
            if (proxy := proxy_for(str(request.url))) not in routes:
                try:
                    routes[proxy] = httpx.HTTPTransport(verify, proxy=proxy)
                except (ValueError, httpx.InvalidURL):  # Its text would show the proxy's login.
                    raise httpx.ProxyError(
                        "the proxy must be an http://, https:// or socks5:// address"
                    ) from None
            return routes[proxy].handle_request(request)

        def close(self) -> None:
            for route in routes.values():
                route.close()

    routes: dict[str | None, httpx.HTTPTransport] = {}
    return httpx.Client(transport=Transport(), **options)


def proxy_for(url: str) -> str | None:
    """As this process's variables say, or else the system's settings."""
    import os
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    if not (proxy := proxies.get(parts.scheme) or proxies.get("all")):
        return None
    is_exempt = _is_exempt(parts.hostname or "", _exemptions(as_given(os.environ)))
    return None if is_exempt or proxy_bypass(parts.netloc.rpartition("@")[2]) else _in_full(proxy)


def for_prefect(env: Mapping[str, str], api_url: str) -> dict[str, str]:
    """`env` in a form that Prefect's clients accept, since they read the variables themselves."""
    env, host = as_given(env), urlsplit(api_url).hostname or ""
    proxies = {k: _in_full(v) for k, v in env.items() if v and k.lower() in _PROXY_VARIABLES}
    listed = _exemptions(env)
    # On macOS, any such variable turns the system's proxy off, so none is set without need.
    if "*" in listed or not (proxies or listed or _is_exempt(host, [])):
        return env
    ranges = [each for each in listed if re.fullmatch(r"[\da-fA-F:.]*:[\da-fA-F:.]*/\d+", each)]
    direct = [*listed, *_LOOPBACK, *([host] if _is_exempt(host, listed) else [])]
    no_proxy = ",".join(each for each in dict.fromkeys(direct) if each not in ranges)
    return env | proxies | {"no_proxy": no_proxy, _SET_ASIDE: ",".join(ranges)}


def as_given(env: Mapping[str, str]) -> dict[str, str]:
    """Put back what `for_prefect` set aside, for programs that understand it."""
    given = dict(env)
    if ranges := given.pop(_SET_ASIDE, ""):
        given["no_proxy"] = f"{given.get('no_proxy', '')},{ranges}"
    return given


def _exemptions(env: Mapping[str, str]) -> list[str]:
    listed = env.get("no_proxy") or env.get("NO_PROXY") or ""
    return [re.sub(r"^\[(.*)\](?::\d+)?", r"\1", each) for each in re.findall(r"[^,\s]+", listed)]


def _is_exempt(host: str, listed: list[str]) -> bool:
    """Whether it is loopback or in a listed range. The libraries match names, but no ranges."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return "*" in listed or host.rstrip(".").rpartition(".")[2] == "localhost"
    for each in listed:
        with suppress(ValueError):
            if each == "*" or address in ipaddress.ip_network(each, strict=False):
                return True
    return address.is_loopback or address.is_unspecified


def _in_full(proxy: str) -> str:
    """GNOME writes `socks://`, and curl takes a bare host."""
    return re.sub("^socks://", "socks5://", proxy) if "://" in proxy else f"http://{proxy}"
