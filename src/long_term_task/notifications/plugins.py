"""Hearing the answers that Apprise's plugins get, since Apprise tells only yes or no.

A plugin calls `requests.post` and takes neither a session nor a hook. So each one that ltt uses
becomes a subclass whose methods find a stand-in under the name `requests`. Other users of Apprise
and of requests in this process are not affected.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any

from long_term_task import network
from long_term_task.notifications.answers import NotDelivered, refusal_in

_METHODS = ("get", "post", "put", "patch", "delete")


@contextmanager
def checked() -> Iterator[Callable[[Iterable[Any]], None]]:
    """Gives a function that listens to plugins, and raises the refusal that they got."""
    stand_in = _Requests()
    heard = stand_in.heard
    try:
        yield stand_in.listen_to
    except NotDelivered:
        if not any(heard):
            raise
    else:
        heard = heard[-1:]  # Apprise overcame any before it, as by renewing a token.
    if refusals := [each for each in heard if each]:
        # One URL can name several channels, and another try may still reach one of them.
        refusal = next((each for each in reversed(refusals) if not each.is_final), refusals[-1])
        refusal.is_gone &= len(refusals) == len(heard)
        raise refusal


class _Requests:
    """The `requests` module, with ltt's choice of proxy and a note of each answer."""

    def __init__(self) -> None:
        import requests

        self._module = requests
        self.heard: list[NotDelivered | None] = []

    def __getattr__(self, name: str) -> Any:
        return partial(self.request, name) if name in _METHODS else getattr(self._module, name)

    def request(self, method: str, url: str, data: Any = None, **options: Any) -> Any:
        proxies: Any = dict.fromkeys(("http", "https", "all"), network.proxy_for(url))
        answer = self._module.request(method, url, data=data, **{"proxies": proxies} | options)
        body = b"" if options.get("stream") else answer.content
        self.heard.append(refusal_in(answer.status_code, answer.headers, body))
        return answer

    def listen_to(self, services: Iterable[Any]) -> None:
        for service in services:
            plugin = type(service)
            methods = {
                name: self._using_this(method)
                for name, method in inspect.getmembers_static(plugin, inspect.isfunction)
                if method.__globals__.get("requests") is self._module
            }
            service.__class__ = type(plugin.__name__, (plugin,), methods)

    def _using_this(self, method: Any) -> FunctionType:
        names = method.__globals__ | {"requests": self}
        copy = FunctionType(method.__code__, names, None, method.__defaults__, method.__closure__)
        copy.__kwdefaults__ = method.__kwdefaults__
        return copy
