"""A page's text as a reader sees it, or the parts of it that a CSS selector picks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from long_term_task.handlers.sources.request import FetchError
from long_term_task.ledger.execution.comparison import View, lines_of
from long_term_task.ledger.specs.fetching import Ignored

BLOCKS = frozenset((
    "address", "article", "aside", "blockquote", "br", "caption", "center", "dd", "details",
    "dialog", "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2",
    "h3", "h4", "h5", "h6", "header", "hgroup", "hr", "legend", "li", "main", "menu", "nav", "ol",
    "p", "pre", "section", "summary", "table", "title", "tr", "ul",
))  # fmt: skip
_SET_APART = frozenset(("td", "th", "button", "label", "option", "select", "textarea", "rt"))
_STRUCK = frozenset(("del", "s", "strike"))
# React streams a page's content in hidden elements named S:0, S:1 and so on, and then shows them.
_UNSEEN = (
    "script, style, noscript, template, svg, iframe, noframes, noembed, datalist, "
    "[hidden]:not([hidden=until-found], [id^='S:'])"
)
_HIDES = re.compile(r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_SHOWS = re.compile(
    r"(?<![\w-])(?:display\s*:\s*(?!none)\w|visibility\s*:\s*visible)", re.IGNORECASE
)
_RULE = re.compile(r"(?<![^{}])([^{}]*)\{([^{}]*)\}")
_AT_RULE = re.compile(r"@[^{};]*(?:;|\{(?:[^{}]|\{[^{}]*\})*+\})")
_ATTRIBUTE = re.compile(r"(.*?)::attr\(\s*([\w:-]+)\s*\)\s*", re.DOTALL)
_ADDRESS_ATTRIBUTES = ("href", "src", "action", "poster", "cite")
_CONTROLS = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff]")
_SPACES_BUT_IN_NUMBERS = re.compile(r"(?!(?<=\d)[\xa0\u2009\u202f]\d{3})\s+")
_FILE_NAME = re.compile(r"\S+\.(?:png|jpe?g|gif|webp|avif|svg)|https?://\S+", re.IGNORECASE)
_ONLY_IMAGES = re.compile(r"(?:!\[[^]]*\] ?)+")
_STRIKE = " ~~"
_DEEPEST_LIST = 60


class Page:
    def __init__(self, html: str, url: str = "", ignored: Ignored | None = None) -> None:
        self._tree, self._ignored = LexborHTMLParser(html), ignored or Ignored([])
        base = self._tree.css_first("base[href]")
        self._url = (base and absolute(url, base.attrs.get("href"))) or url
        unseen = [*self._tree.css(_UNSEEN), *self._styled_away()]
        unseen += (node for each in self._ignored.selectors for node in self._matches(each))
        self._unseen = {node.mem_id for node in unseen}

    def view(self) -> View:
        root = self._tree.root
        view = _Text(self._unseen, self._ignored).of(root) if root else []
        # A logo alone is what a page shows while it waits for its scripts.
        return [] if all(map(_ONLY_IMAGES.fullmatch, lines_of(view))) else view

    def select(self, selector: str) -> list[tuple[str, str]]:
        """Each match's text, and what is compared: also its images, states and links.

        The text is an item's identity, so it has an image only for want of anything else.
        """
        wanted = _ATTRIBUTE.fullmatch(selector)
        nodes = self._matches(wanted[1] if wanted else selector)
        nodes = [each for each in dict.fromkeys(nodes) if self._is_seen(each)]
        if wanted:
            values = (self._attribute(node, wanted[2].lower()) for node in nodes)
            return [(each, each) for each in values if each]
        return [
            (self._text(node, is_plain=True) or text, " ".join([text, *self._links(node)]))
            for node in nodes
            if (text := self._text(node))
        ]

    def _text(self, node: LexborNode, *, is_plain: bool = False) -> str:
        return "\n".join(lines_of(_Text(self._unseen, self._ignored, is_plain=is_plain).of(node)))

    def _attribute(self, node: LexborNode, name: str) -> str:
        value = (node.attrs.get(name) or "").strip()
        if value and name in _ADDRESS_ATTRIBUTES:
            value = absolute(self._url, value) or ""
        return self._ignored.without(value)

    def _links(self, node: LexborNode) -> list[str]:
        around = (each for each in _line_of(node) if each.tag == "a")
        links = filter(self._is_seen, dict.fromkeys([*around, *node.css("a[href]")]))
        return [f"<{url}>" for each in links if (url := self._attribute(each, "href"))]

    def _is_seen(self, node: LexborNode) -> bool:
        return self._unseen.isdisjoint(each.mem_id for each in _line_of(node))

    def _matches(self, selector: str) -> list[LexborNode]:
        try:
            return self._tree.css(selector)
        except SelectolaxError:
            raise FetchError(f"This is a page, and `{selector}` is not a CSS selector.") from None

    def _styled_away(self) -> set[LexborNode]:
        """The cascade is not worked out: what any of the page's own rules shows is read."""
        styled = {node: node.attrs.get("style") or "" for node in self._tree.css("[style]")}
        sheets = self._tree.css("style:not([media*=print], noscript style)")
        css = re.sub(r"/\*.*?\*/", "", "\n".join(each.text() for each in sheets), flags=re.DOTALL)
        hidden = self._ruled(_AT_RULE.sub("", css), _HIDES)
        if hidden:
            hidden -= self._ruled(css, _SHOWS) | {n for n in styled if _SHOWS.search(styled[n])}
        hidden |= {node for node, style in styled.items() if _HIDES.search(style)}
        # A page that hides all of itself has a script that shows it.
        return {node for node in hidden if node.tag not in ("html", "body")}

    def _ruled(self, css: str, declaration: re.Pattern[str]) -> set[LexborNode]:
        found = set[LexborNode]()
        for selector, declarations in _RULE.findall(css):
            if declaration.search(declarations):
                with suppress(SelectolaxError):  # A browser skips such a rule too.
                    found.update(self._tree.css(selector.strip()))
        return found


def absolute(base: str, link: str | None) -> str | None:
    try:
        return urljoin(base, link.strip()) if link else None
    except ValueError:
        return None


def _line_of(node: LexborNode | None) -> Iterator[LexborNode]:
    while node is not None:
        yield node
        node = node.parent


class _Text:
    """Lays a tree out in lines, and notes which of them are the entries of one list."""

    def __init__(self, unseen: set[int], ignored: Ignored, *, is_plain: bool = False) -> None:
        self._unseen, self._ignored = unseen, ignored
        self._is_plain = is_plain  # Without images, `[disabled]` and no-break spaces.
        self._levels: list[View] = [[]]
        self._pieces: list[str] = []
        self._lists: dict[object, list[View]] = {}
        self._preformatted = 0
        self._is_struck = False

    def of(self, root: LexborNode) -> View:
        # No recursion, since unclosed tags nest a real page thousands deep.
        left: list[LexborNode | Callable[[], None]] = [root]
        while left:
            if not isinstance(node := left.pop(), LexborNode):
                node()
            elif (tag := node.tag) == "-text":
                self._write(node.text_content or "")
            elif tag and node.mem_id not in self._unseen:
                if closing := self._open(node, tag):
                    left.append(closing)
                left += reversed(list(node.iter(include_text=True)))
        self._end_line()
        return self._levels[0]

    def _open(self, node: LexborNode, tag: str) -> Callable[[], None] | None:
        """Returns what is to be done at the element's end."""
        if tag in BLOCKS:
            self._end_line()
            if tag == "pre":
                self._preformatted += 1
                return self._end_preformatted
            if len(self._levels) < _DEEPEST_LIST and (kind := _kind_of_entry(node, tag)):
                self._levels.append([])
                return partial(self._end_entry, kind)
            return self._end_line
        if tag in _SET_APART:
            self._pieces.append(" ")
            return partial(self._pieces.append, self._state_of(node))
        if tag in _STRUCK and not self._is_struck:
            self._pieces.append(_STRIKE)
            self._is_struck = True
            return self._end_struck
        if tag == "input" and node.attrs.get("type") in ("submit", "button"):
            label = node.attrs.get("value")
            self._pieces.append(f" [{label}]{self._state_of(node)}" if label else "")
        elif tag == "img" or (tag == "input" and node.attrs.get("type") == "image"):
            self._pieces.append("" if self._is_plain else _image(node))
        elif tag in ("sup", "sub", "ins"):
            before = next((each for each in reversed(self._pieces) if each), "")
            if before[-1:].isdigit() and node.text()[:1].isdigit():
                self._pieces.append("^" if tag == "sup" else " ")
        return None

    def _state_of(self, control: LexborNode) -> str:
        if self._is_plain or control.tag in ("td", "th"):
            return " "
        is_off = "disabled" in control.attrs or control.attrs.get("aria-disabled") == "true"
        return " [disabled] " if is_off else " "

    def _write(self, text: str) -> None:
        first, *rest = text.split("\n") if self._preformatted else (text,)
        self._pieces.append(first)
        for each in rest:
            self._end_line()
            self._pieces.append(each)

    def _end_line(self) -> None:
        if not self._pieces:
            return
        if self._is_struck:  # Each line has its own marks, as it is compared and quoted alone.
            self._close_strike()
        written = _CONTROLS.sub("", "".join(self._pieces))
        self._pieces[:] = [_STRIKE] * self._is_struck
        plain = written.rstrip() if self._preformatted else " ".join(written.split())
        line = self._ignored.without(plain)
        if line == plain and not (self._is_plain or self._preformatted or written.isascii()):
            # A no-break space tells the number 20 500 from two cells.
            line = _SPACES_BUT_IN_NUMBERS.sub(" ", written).strip()
        if line:
            self._levels[-1].append(line)

    def _end_struck(self) -> None:
        self._close_strike()
        self._is_struck = False

    def _close_strike(self) -> None:
        if "".join(self._pieces).rstrip().endswith(_STRIKE):  # Nothing is struck.
            self._pieces[:] = ["".join(self._pieces).rstrip().removesuffix("~~")]
        else:
            self._pieces.append("~~ ")

    def _end_preformatted(self) -> None:
        self._end_line()
        self._preformatted -= 1

    def _end_entry(self, kind: tuple[int, str, str]) -> None:
        self._end_line()
        entry, above = self._levels.pop(), self._levels[-1]
        if not entry or (kind[2] and len(entry) == 1):  # One line in a box may be a table's cell.
            above += entry
        elif above and above[-1] is (entries := self._lists.get(kind)):
            entries.append(entry)
        else:
            self._lists[kind] = [entry]
            above.append(self._lists[kind])


def _image(node: LexborNode) -> str:
    """Its `alt`, unless it is an ornament, a tracking pixel or only a file's name."""
    given = node.attrs
    alt = " ".join((given.get("alt") or "").replace("[", "(").replace("]", ")").split())
    is_ornament = (
        given.get("role") in ("presentation", "none")
        or given.get("aria-hidden") == "true"
        or given.get("width") in ("0", "1")
    )
    return f" ![{alt}] " if alt and not (is_ornament or _FILE_NAME.fullmatch(alt)) else ""


def _heads_rows(row: LexborNode) -> bool:
    cells = [each for each in row.iter() if each.tag in ("td", "th")]
    is_wide = len(cells) == 1 and "colspan" in cells[0].attrs
    return is_wide or {each.tag for each in cells} == {"th"}


def _kind_of_entry(node: LexborNode, tag: str) -> tuple[int, str, str] | None:
    """What bullets, rows and cards share with the neighbours that they may change places with."""
    if tag not in ("li", "tr", "article", "div", "section") or (parent := node.parent) is None:
        return None
    if tag in ("div", "section"):
        return (parent.mem_id, tag, name) if (name := node.attrs.get("class")) else None
    is_fixed = parent.tag == "ol" or (tag == "tr" and _heads_rows(node))
    return None if is_fixed else (parent.mem_id, tag, "")
