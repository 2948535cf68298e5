"""The messages that are about all tasks: the digest, and those of the caps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

from long_term_task.ledger import chat, config
from long_term_task.ledger.db.models import Event
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.inbox_types import InboxView
from long_term_task.ledger.types import CapView
from long_term_task.templates import inbox, spending
from long_term_task.templates.inbox_screen import Entry, Page, Section
from long_term_task.templates.inbox_words import WORDS
from long_term_task.templates.renderer import excerpt

# These go on from day to day, so they don't make a day less quiet.
_STANDING = ("under_way", "paused", "upcoming")


class _Detail(NamedTuple):
    needs: int
    rows: int
    details: int
    chars: int


# What needs the user is the last to go.
_LEVELS = (
    _Detail(needs=10, rows=8, details=3, chars=200),
    _Detail(needs=10, rows=5, details=2, chars=140),
    _Detail(needs=10, rows=3, details=1, chars=100),
    _Detail(needs=10, rows=0, details=1, chars=100),
    _Detail(needs=6, rows=0, details=0, chars=80),
    _Detail(needs=3, rows=0, details=0, chars=60),
    _Detail(needs=1, rows=0, details=0, chars=40),
)


def drafts(tx: Transaction, event: Event) -> Iterator[tuple[str, str]]:
    """Ever shorter forms of the subject and the body, as plain text."""
    lang, timezone = inbox.language(tx), config.read(tx).timezone or "UTC"
    if event.name == "digest":
        return _digest(cast(InboxView, event.data), lang, timezone, _deaf_chats(tx, lang))
    cap, words = cast(CapView, event.data), WORDS[lang]
    until = spending.local(cap["until"], timezone)
    body = words[f"{event.name}_body"].format(until=until)
    subject = words[event.name] + words["colon"] + spending.cap_line(cap, lang)
    return iter([(subject, body)])


def _deaf_chats(tx: Transaction, lang: str) -> list[str]:
    errors = {service: chat.state_of(tx, service).error for service in config.read(tx).chat}
    return [WORDS[lang]["no_replies"].format(*each) for each in errors.items() if each[1]]


def _digest(
    view: InboxView, lang: str, timezone: str, troubles: list[str]
) -> Iterator[tuple[str, str]]:
    """`troubles` are ltt's own, which even the shortest form has."""
    words, page = WORDS[lang], inbox.Wording(lang, timezone, view["checked_at"]).page(view)
    if words["no_service"] in page.notes:
        page.notes.remove(words["no_service"])
        troubles = [words["service_down"], *troubles]
    news = [each for each in page.sections if each.key not in _STANDING]
    counts = [f"{words['needs_you']} ({page.need_count})"] if page.needs else []
    counts += (f"{each.title} ({each.count})" for each in news)
    standing = [
        f"{each.title} ({each.count})" for each in page.sections if each.key in _STANDING[:2]
    ]
    cost = spending.in_short(view, lang)
    subject = "ltt" + words["colon"] + (counts[0] if page.needs else words["nothing"].rstrip(".。"))
    if counts:
        for level in _LEVELS:
            yield subject, "\n".join([*troubles, *_lines(page, news, standing, words, level)])
    line = " · ".join([*([*troubles, *counts] or [words["all_quiet"]]), *standing, cost])
    for room in (1000, 130):  # The last is for a text message.
        yield "ltt", excerpt(line, room)


def _lines(
    page: Page, news: list[Section], standing: list[str], words: dict[str, str], level: _Detail
) -> Iterator[str]:
    """No commands, which a phone can't run."""
    colon = words["colon"]
    yield page.span
    if needs := [each for first in page.needs for each in (first, *first.others)]:
        yield f"\n{words['needs_you']}{colon.strip()}"
        # Each task's first comes before any task's second.
        shown = [*page.needs, *(each for first in page.needs for each in first.others)]
        for entry in shown[: level.needs]:
            yield from _entry(entry, words, level)
        if len(needs) > level.needs:
            yield "• " + words["more"].format(len(needs) - level.needs)
    for number, section in enumerate(news):
        if not level.rows:
            names = excerpt(words["comma"].join(each.name for each in section.entries), level.chars)
            yield "\n" * (not number) + f"{section.title} ({section.count}){colon}{names}"
            continue
        yield f"\n{section.title}{colon.strip()}"
        for entry in section.entries[: level.rows]:
            yield from _entry(entry, words, level)
        if section.count > level.rows:
            yield "• " + words["more"].format(section.count - level.rows)
    yield ""
    if standing:
        yield " · ".join(standing)
    yield from (excerpt(note, 2 * level.chars) for note in page.notes)


def _entry(entry: Entry, words: dict[str, str], level: _Detail) -> Iterator[str]:
    like_it = words["like_it"].format(entry.folded) if entry.folded else ""
    head = " · ".join(filter(None, (entry.label, excerpt(entry.name, 40), entry.note, like_it)))
    yield f"• {head}{words['colon']}{excerpt(entry.text, level.chars)}"
    yield from (f"  {excerpt(each, level.chars)}" for each in entry.details[: level.details])
