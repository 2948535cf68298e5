"""Sending to the chats that take replies. Each message gets the code that a reply will name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from long_term_task.ledger import chat, config, outbox
from long_term_task.ledger.db.models import Event, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import decisions
from long_term_task.ledger.execution.decisions import Decision
from long_term_task.notifications.answers import NotDelivered
from long_term_task.notifications.chats import Drafts
from long_term_task.notifications.ntfy import Ntfy
from long_term_task.notifications.telegram import Telegram
from long_term_task.notifications.two_way import Buttons, Chat
from long_term_task.templates import chat as wording
from long_term_task.templates import message
from long_term_task.text import shorten

_ASKED_AGAIN = 3


def connect(service: str, settings: Mapping[str, Any], env: Mapping[str, str]) -> Chat:
    return Telegram(settings, env) if service == Telegram.name else Ntfy(settings, env)


def send_event(store: Store, env: Mapping[str, str], service: str, event: Event) -> None:
    """Nothing is sent to a chat that has been removed, or about a matter that has been settled."""
    with store.read() as tx:
        settings: Any = config.read(tx).chat.get(service)
        is_decision = outbox.is_decision(event)
        decision = chat.announced_by(tx, event) if is_decision else None
        if not settings or (is_decision and not decision):
            return
        if decision:
            outgoing = _Outgoing.asking(tx, decision)
        else:
            drafts = message.drafts(store, tx, event, has_shell=False)
            outgoing = _Outgoing(tx, event.task_id, drafts)
    with closing(connect(service, settings, env)) as place:
        outgoing.send(store, place)


def send_notices(store: Store, place: Chat) -> None:
    """Say what became of each reply. A notice is forgotten only once it has been sent."""
    while True:
        with store.read() as tx:
            if not (notices := chat.state_of(tx, place.name).notices):
                return
            messages = _for_notice(tx, notices[0], place)
        try:
            for each in messages:
                each.send(store, place)
        except NotDelivered as refusal:
            if not refusal.is_final:
                raise
        with store.write() as tx, chat.changing(tx, place.name) as state:
            if notices[0] in state.notices:
                state.notices.remove(notices[0])


def _for_notice(tx: Transaction, notice: chat.Notice, place: Chat) -> list[_Outgoing]:
    only = [Task.id == notice.task_id] if notice.task_id else []
    still_open = decisions.open_decisions(tx, *only) if notice.asks_again else []
    meant = [each for each in still_open if (notice.version or "").startswith(f"{each.key}-")]
    meant = meant or [each for each in still_open if notice.version == each.key] or still_open
    task = tx.get(Task, notice.task_id) if notice.task_id else None
    lang = wording.language(tx, task or (meant[0].task if meant else None))
    said = wording.notice(notice, task, lang, place.knows_sender)
    # After a reply that failed, the next one is a new try at deciding, and no instruction.
    about = None if notice.asks_again else notice.task_id
    return [
        _Outgoing(tx, about, [said]),
        *(_Outgoing.asking(tx, each) for each in meant[:_ASKED_AGAIN]),
    ]


class _Outgoing:
    """A message that has read all it needs, so that it shows the version that it is stored with."""

    def __init__(self, tx: Transaction, task_id: str | None, drafts: Drafts) -> None:
        task = tx.get(Task, task_id) if task_id else None
        self._task_id, self._drafts = task.id if task else None, drafts
        self._lang = wording.language(tx, task) if task else "en"
        self._version: str | None = None
        self._how, self._buttons = "how_tell", list[tuple[str, str]]()

    @classmethod
    def asking(cls, tx: Transaction, decision: Decision) -> _Outgoing:
        made = cls(tx, decision.task.id, ())
        made._drafts = wording.decision(tx, decision, made._lang)
        made._version = decisions.version_of(tx, decision)
        made._how, made._buttons = wording.choices(decision, made._lang)
        return made

    def send(self, store: Store, place: Chat) -> None:
        code, footer = None, ""
        if self._task_id:
            with store.write() as tx:
                code = chat.new_code(tx, place.name, self._task_id, self._version)
            footer = "\n\n" + wording.footer(self._how, code, self._lang, place.knows_sender)
        buttons: Buttons = [(label, f"{code} {reply}") for label, reply in self._buttons]
        if position := place.send(*_fitted(place, self._drafts, footer), buttons):
            with store.write() as tx:
                chat.note_sent(tx, place.name, position, code)


def _fitted(place: Chat, drafts: Iterable[tuple[str, str]], footer: str) -> tuple[str, str]:
    for subject, body in drafts:
        if place.fits(subject, body + footer):
            break
    while not place.fits(subject, body + footer):
        subject, body = shorten(subject, 100), shorten(body, len(body) * 3 // 4)
    return subject, (body + footer).strip()
