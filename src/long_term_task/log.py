"""The log of state changes: one line each, with a stable action name and ids."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

_actions = logging.getLogger("long_term_task.actions")


def action(name: str, /, **ids: str | int | None) -> None:
    """The record has the attributes `action` and `ids`, for handlers that want them apart."""
    fields = "".join(f" {key}={value}" for key, value in ids.items() if value is not None)
    _actions.info("%s%s", name, fields, extra={"action": name, "ids": ids})


@contextmanager
def ignoring(what: str, *errors: type[Exception], level: int = logging.DEBUG) -> Iterator[None]:
    """Like `contextlib.suppress`, but it logs what was not done, and why."""
    try:
        yield
    except errors as error:
        logging.getLogger("long_term_task").log(level, "Could not %s: %s", what, error)


def send_to(stream: TextIO, level: str) -> None:
    """For ltt's own processes. A program that uses the SDK configures `logging` itself."""
    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("long_term_task")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.getLevelNamesMapping().get(level.upper(), logging.DEBUG))
