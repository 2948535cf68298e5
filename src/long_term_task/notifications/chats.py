"""Send a plain message to a chat service, in its markup and within its limit."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from long_term_task.notifications import plugins
from long_term_task.notifications.answers import NotDelivered
from long_term_task.text import shorten

Drafts = Iterable[tuple[str, str]]
"""The same message as subject and body, each time shorter."""

# Apprise counts characters for these, and takes their text for plain.
_COUNT_BYTES = ("wecombot", "wechat", "dingtalk", "feishu", "lark")
# ntfy's server counts bytes too, and Apprise sends a file in place of JSON that is too long.
_NTFY_BYTES = 4096
_ALWAYS_MARKDOWN = ("discord", "guilded", "mmosts", "zulip")
_WITHOUT_MENTIONS = ("jsons", "xmls", "forms", "mailtos")
# For what Apprise puts around a subject that it joins to the body.
_JOINING_CHARS = 16
_MENTION = re.compile(
    r"@(?=everyone|here|channel|all\b|room\b)|(?<![A-Za-z0-9_])@(?=\S)(?![\w-]{1,64}/)"
    r"|<(?=[!#]|at\b|users/)"
)
_COMMAND = re.compile(r"(\bltt [a-z]+ [0-9a-f]{8}[\w .-]{0,300}$)")
_LINK = re.compile(r"https?://[\w.:/#%~-]+", re.ASCII)
_SLACK_SIGN = re.compile(r"[\\*~]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_SIGN = re.compile(r"[\\`*~|\[\]<]|(?<![^\W_])_|_(?![^\W_])|^[#>+-]")


def send(url: str, drafts: Drafts) -> None:
    import apprise

    # Either default would use a thread pool, which takes no work while a command exits.
    # The sockets keep their own time-outs.
    client = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
    if not client.add(url):
        raise NotDelivered("Apprise doesn't accept the URL; check it against Apprise's manual")
    drafts = drafts if len(client) == 1 else list(drafts)
    for service in client:
        alone = apprise.Apprise(service, asset=client.asset)
        subject, body = fitted(service, drafts)
        with plugins.checked() as listen_to:
            listen_to([service])
            if not alone.notify(body, subject, body_format=service.resolve_format()):
                raise NotDelivered("the service refused it or can't be reached")


def fitted(service: Any, drafts: Drafts) -> tuple[str, str]:
    """The longest draft that fits an Apprise plugin, in the format that it resolves to."""
    for draft in drafts:
        subject, body = _marked_up(service, *draft)
        if _fits(service, subject, body):
            break
    return subject, body


def without_mentions(text: str) -> str:
    """A space of no width keeps `@everyone` readable, and stops it from notifying anybody."""
    return _MENTION.sub("\\g<0>\u200b", text)


def _marked_up(service: Any, subject: str, body: str) -> tuple[str, str]:
    if not _is_one_of(service, _WITHOUT_MENTIONS):
        subject, body = without_mentions(subject), without_mentions(body)
    if service.title_maxlen > 0:
        subject = shorten(subject, max(service.title_maxlen, 8))
    is_joined = service.title_maxlen <= 0 or _is_one_of(service, ("discord", "guilded"))
    form = service.resolve_format()
    if form == "html":
        lines = _styled(body, _as_html, "<b>{}</b>", "<code>{}</code>", '<a href="{0}">{0}</a>')
        return _as_html(subject) if is_joined else subject, "<br>".join(lines)
    if form == "markdown" or _is_one_of(service, _ALWAYS_MARKDOWN):
        escape = _for_slack if _is_one_of(service, ("slack",)) else _as_markdown
        lines = _styled(body, escape, "**{}**", "`{}`", "[{0}]({0})")
        return _as_markdown(subject) if is_joined else subject, "  \n".join(lines)
    return subject, body


def _styled(body: str, escape: Callable[[str], str], bold: str, code: str, link: str) -> list[str]:
    """A short line that starts a paragraph and ends in a colon is a heading."""
    lines, styled = body.split("\n"), []
    for before, line in zip(["", *lines], lines, strict=False):
        if _LINK.fullmatch(line):  # Escaping would break it.
            styled.append(link.format(line))
        elif not before and len(line) < 40 and line.endswith((":", "：")):
            styled.append(bold.format(escape(line.strip())))
        else:
            text, *command = _COMMAND.split(line)
            styled.append(escape(text) + (code.format(command[0]) if command else ""))
    return styled


def _as_html(text: str) -> str:
    return html.escape(text, quote=False)


def _as_markdown(text: str) -> str:
    return _MARKDOWN_SIGN.sub(r"\\\g<0>", text.lstrip())


def _for_slack(text: str) -> str:
    """Slack shows a backslash instead of obeying it, so words with its signs are set as code."""
    parts = re.split(r"([!-~]+)", text.replace("`", "ˋ"))
    return "".join(
        f"`{part}`" if _SLACK_SIGN.search(part) else re.sub(r"[\[\]<#]", r"\\\g<0>", part)
        for part in parts
    )


def _fits(service: Any, subject: str, body: str) -> bool:
    is_joined = service.title_maxlen <= 0 or service.overflow_amalgamate_title
    text = f"{subject}\n{body}" if is_joined else body
    if 0 < service.body_max_line_count <= text.count("\n"):
        return False
    if _is_one_of(service, ("ntfys",)):
        is_short = len(json.dumps([subject, body])) <= service.body_maxlen
        return is_short and len(body.encode()) < _NTFY_BYTES
    in_bytes = _is_one_of(service, _COUNT_BYTES)
    size = len(text.encode()) if in_bytes else len(text.encode("utf-16-le")) // 2
    return bool(size + _JOINING_CHARS * is_joined <= service.body_maxlen)


def _is_one_of(service: Any, schemes: tuple[str, ...]) -> bool:
    own = service.secure_protocol
    return any(each in schemes for each in ([own] if isinstance(own, str) else own or ()))
