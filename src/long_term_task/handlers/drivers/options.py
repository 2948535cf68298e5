"""Reading the arguments that a user gave a preset."""

from __future__ import annotations

from collections.abc import Iterator


def has(arguments: list[str], *names: str) -> bool:
    return any(word.partition("=")[0] in names for word in arguments)


def pairs(arguments: list[str], *names: str) -> Iterator[tuple[str, str]]:
    """Each use of these options, which take one value, as `--name value` or `--name=value`."""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        name, equals, attached = word.partition("=")
        if name in names:
            yield name, attached if equals else following


def value(arguments: list[str], *names: str) -> str | None:
    return next((each for _, each in reversed(list(pairs(arguments, *names)))), None)


def only(arguments: list[str], *names: str, flags: tuple[str, ...] = ()) -> list[str]:
    kept = [word for pair in pairs(arguments, *names) for word in pair]
    return kept + [flag for flag in flags if flag in arguments]


def without(arguments: list[str], name: str) -> list[str]:
    """All but one option and its value."""
    return [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if name not in (before, word.partition("=")[0])
    ]
