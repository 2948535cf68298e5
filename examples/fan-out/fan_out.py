"""The goals of fan-out. Each function takes ltt's input and returns its output."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def count(given: Json) -> Json:
    text = Path(given["item"]).read_text(encoding="utf-8")
    return {"result": Counter(re.findall(r"[a-z]{4,}", text.lower()))}


def merge(given: Json) -> Json:
    total = Counter[str]()
    for counts in given["results"]["count"]:
        total.update(counts)  # A file that failed has None, which adds nothing.
    commonest = dict(total.most_common(5))
    finding = {"key": "commonest", "text": f"The commonest words: {', '.join(commonest)}."}
    return {"result": commonest, "findings": [finding]}
