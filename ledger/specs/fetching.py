"""What users write for a `fetch`: an address with placeholders, `ignore`, and a filter."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import targets

# Only with braces, since addresses such as OData's have a plain `$filter`.
_PLACEHOLDER = re.compile(r"\$(\$?)\{([A-Za-z_]\w*|item[.\[][^{}]*)\}")
_ITEM = re.compile(r"(?<!\$)\$\{(?:LTT_ITEM|item(?:[.\[][^{}]*)?)\}")
_PATTERN = re.compile(r"/(.+)/([ims]*)", re.DOTALL)
_MISREAD = re.compile(r"""(?:[=!]=|[<>]=?)\s*(?:(true|false|null|True|False)\b|"([^"]*)")""")
_LITERAL = re.compile(r"`[^`]*`|'[^']*'")


class Ignored:
    """The entries of `ignore`."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.selectors: list[str] = []
        self.patterns: list[re.Pattern[str]] = []
        for entry in entries:
            if found := _PATTERN.fullmatch(entry):
                self.patterns.append(re.compile((found[2] and f"(?{found[2]})") + found[1]))
            else:
                self.selectors.append(entry)

    def without(self, line: str) -> str:
        left = line
        for pattern in self.patterns:
            left = pattern.sub("", left)
        return line if left == line else " ".join(left.split())


def address(written: str, item: Any, env: Mapping[str, str] | None) -> str:
    """With no `env`, variables stay as they are written, so that the address can be shown."""

    def fill(found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        if _ITEM.fullmatch(found[0]):
            text = _part_of(item, found[2])
            return text.strip() if found[0] == written else _escaped(text)
        if env is not None and found[2] not in env:
            raise unset("The address", found[2])
        return found[0] if env is None else env[found[2]].strip()

    url = _PLACEHOLDER.sub(fill, written)
    if env is not None:
        targets.require_web_address(url, "`fetch`")
    return url


def title_for(written: str | None) -> str:
    """Only the host, since the rest of an address may be a secret."""
    return f"Fetch {re.sub(r'^.*?//(?:[^/]*@)?|[/?#].*', '', written)}" if written else ""


def has_item(written: str) -> bool:
    return bool(_ITEM.search(written))


def has_item_in_origin(written: str) -> bool:
    """Whether the item has a say in which server is asked."""
    before, *after = _ITEM.split(written, maxsplit=1)
    return bool(after) and not re.search(r"[/?#]", before.split("://", 1)[-1])


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{parts.hostname}:{port}"


def written_origin(written: str, env: Mapping[str, str]) -> str:
    """For an address whose item, if it has one, comes after the origin."""
    return origin_of(address(_ITEM.split(written)[0], None, env))


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def require_host(written: str) -> str:
    """An entry of `sources`."""
    host = re.sub(r"^https?://|/$", "", written.strip().lower())
    if not re.fullmatch(r"(\*\.[\w-]+\.)?[\w-]+(\.[\w-]+)*(:\d{1,5})?", host):
        raise InvalidInputError(
            f"{written!r} is no host. Write one such as docs.example.com or *.example.com, "
            "with no path."
        )
    return host


def listed_as(url: str, hosts: Iterable[str]) -> str | None:
    """The entry of `sources` that allows this address, if one does."""
    # No user name or backslash, over which parsers disagree.
    if not (found := re.fullmatch(r"(?i)https?://([\w.-]+(?::\d{1,5})?)(?:[/?#]\S*)?", url)):
        return None
    host = found[1].lower()
    fitting = (h for h in hosts if h == host or (h[0] == "*" and host.endswith(h[1:])))
    return max(fitting, key=lambda entry: entry == host, default=None)


def unset(what: str, name: str) -> InvalidInputError:
    return InvalidInputError(
        f"{what} needs the variable {name}. Set it where ltt runs, and for the service before "
        "`ltt up`."
    )


def misread_literal(name: str) -> str:
    is_word = name.lower() in ("true", "false", "null")
    right = f"`{name.lower()}`, with the backticks" if is_word else f"'{name}', in single quotes"
    return f"In `select`, JMESPath reads {name} as a field's name, not as a value. Write {right}."


def check_address(written: str) -> None:
    sample = _PLACEHOLDER.sub("1", written)
    if not _PLACEHOLDER.match(written):
        targets.require_web_address(sample, "`fetch`")
    elif _ITEM.match(written) and not _ITEM.fullmatch(written):
        raise InvalidInputError(
            "An item is escaped unless it is the whole address, so `fetch` can't begin with one. "
            "Write ${item} alone, or begin with https://."
        )


def check_items(written: str, items: str | list[Any] | None) -> None:
    """`items` is the `for_each` of the goal, or of the batch that it is a step of."""
    if not has_item(written):
        return
    if items is None:
        raise InvalidInputError("${item} needs a `for_each`, on this goal or above it. Add one.")
    for item in items if isinstance(items, list) else ():
        check_address(address(written, item, None))


def check_filter(select: str) -> None:
    if "[?" in select and (found := _MISREAD.search(_LITERAL.sub("``", select))):
        raise InvalidInputError(misread_literal(found[1] or found[2]))


def check_ignored(entry: str) -> None:
    from selectolax.lexbor import LexborHTMLParser, SelectolaxError

    try:
        for selector in Ignored([entry]).selectors:
            LexborHTMLParser("").css(selector)
    except re.error as error:
        raise InvalidInputError(f"{entry} is no valid pattern: {error}. Correct it.") from None
    except SelectolaxError:
        raise InvalidInputError(
            f"{entry!r} is no CSS selector. To ignore text, write it as a /pattern/."
        ) from None


def _part_of(item: Any, name: str) -> str:
    value = item
    if name not in ("item", "LTT_ITEM"):
        import jmespath

        try:
            value = jmespath.search(name, {"item": item})
        except jmespath.exceptions.JMESPathError:
            raise InvalidInputError(f"${{{name}}} is no path. Write ${{item.url}}.") from None
    if isinstance(value, dict | list) or value in (None, ""):
        raise InvalidInputError(
            f"${{{name}}} finds no text or number in {json.dumps(item, ensure_ascii=False)[:200]}. "
            "Name a field that has one, as in ${item.url}."
        )
    return value if isinstance(value, str) else json.dumps(value)


def _escaped(text: str) -> str:
    if text in (".", ".."):  # Escaped or not, a server takes these for folders.
        raise InvalidInputError(f"The item {text!r} can't be part of an address.")
    return quote(text, safe="", errors="replace")
