"""The goal of price-watch. In a task of your own, an agent might do this one."""

import re
import sys
from typing import Any


def read(given: dict[str, Any]) -> dict[str, Any]:
    supplier, text = given["item"]["name"], given["item"]["text"]
    if not (price := re.search(r"\$(\d+)", text)):
        sys.exit(f"It names no price: {text}")
    finding = {"text": f"{supplier} charges ${price[1]}.", "key": supplier, "value": price[1]}
    return {"findings": [finding | {"source": "offers", "quote": text}]}
