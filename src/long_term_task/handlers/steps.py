"""An agent's steps: as lines of the log, and as notes for a session that has to take over."""

from __future__ import annotations

from collections import deque

from long_term_task.handlers.group import Sink
from long_term_task.ledger import limits

# Each kind's prefix, and how many of its characters go to the log and to the notes.
_FORMS = {"says": ("", 8000, 400), "calls": ("> ", 500, 200), "gets": ("  ", 500, 120)}
_CLIENT_FORM = ("! ", 1000, 0)
_STEPS_NOTED = 24


class Steps:
    def __init__(self, log: Sink) -> None:
        self._log = log
        self._noted: deque[str] = deque(maxlen=_STEPS_NOTED)
        self.count = 0
        """The model's own, without the client's notices."""

    @property
    def notes(self) -> str:
        return "\n".join(self._noted)

    def show(self, kind: str, text: str) -> None:
        prefix, logged, noted = _FORMS.get(kind, _CLIENT_FORM)
        if not (text := text.strip()):
            return
        lines = _shorten(text, logged).replace("\n", "\n" + " " * len(prefix))
        self._log(f"{prefix}{lines}\n".encode(errors="replace"))
        if noted:
            self.count += 1
            self._noted.append(limits.storable(prefix + " ".join(_shorten(text, noted).split())))


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
