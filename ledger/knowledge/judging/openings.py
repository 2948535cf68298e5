"""The words with which a writer announces a correction."""

import re

# "Correction" must stand alone: "Corrections officers went on strike" announces nothing.
_CORRECTION = re.compile(
    r"[\s*_\[【(（]*(?:修正|更正|correction(?![a-z]))[\s*_\]】)）:：,，.。—–-]*", re.IGNORECASE
)
_ACTUALLY = re.compile(r"\s*实际上[\s:：,，]*")


def opens_as_correction(text: str) -> bool:
    """Whether the text opens with 修正, 更正 or "Correction"."""
    return _CORRECTION.match(text) is not None


def opens_with_actually(text: str) -> bool:
    return _ACTUALLY.match(text) is not None


def without_opening(text: str) -> str:
    opening = _CORRECTION.match(text) or _ACTUALLY.match(text)
    return text[opening.end() :] if opening else text
