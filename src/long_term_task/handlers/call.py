"""The child process of a `call` goal. It is run as a script, and imports nothing of ltt.

The task's own interpreter runs it, which may be as old as Python 3.8.
"""

import importlib
import json
import os
import sys
from collections.abc import Coroutine
from functools import reduce
from typing import Any

OUTPUT_KEYS = {
    "result",
    "findings",
    "retract",
    "settle",
    "goals",
    "later",
    "drop",
    "ask",
    "retry_after",
    "skip_rest",
}
USAGE_KEYS = {"usd", "tokens", "cached_tokens"}
_ASK_TYPES = (str, dict, type(None))


def main(target: str) -> None:
    module, _, name = target.partition(":")
    here = os.path.dirname(os.path.realpath(__file__))
    stored = filter(None, os.environ.get("LTT_CALL_PATH", "").split(os.pathsep))
    others = (each for each in sys.path if os.path.realpath(each) != here)
    sys.path[:] = [*stored, os.getcwd(), *others]
    os.environ["_LTT_IMPORTING"] = "1"
    function: Any = reduce(getattr, name.split("."), importlib.import_module(module))
    del os.environ["_LTT_IMPORTING"]
    output_path = os.environ["LTT_OUTPUT"]
    with open(os.environ["LTT_INPUT"], encoding="utf-8") as file:
        value = function(json.load(file))
    if isinstance(value, Coroutine):
        import asyncio

        value = asyncio.run(value)
    if value is None:
        return
    keys = {str(key).lower() for key in value} if isinstance(value, dict) else set()
    # Model APIs return a `usage` too. Alone, or in any other form than ltt's, it is just data.
    usage = value.get("usage") if keys else None
    if isinstance(usage, dict) and usage and usage.keys() <= USAGE_KEYS:
        keys.remove("usage")
    # Likewise an `ask` that is no question, such as a price.
    is_output = keys and keys <= OUTPUT_KEYS and type(value.get("ask")) in _ASK_TYPES
    # And a `drop` or `later` that is no list, such as a fall in price.
    is_output = is_output and all(type(value.get(key, [])) is list for key in ("later", "drop"))
    is_output = is_output or (keys and value.get("success") is False)
    try:
        text = json.dumps(value if is_output else {"result": value}, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        sys.exit(f"{target} must return JSON data: {error}")
    with open(output_path, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)


if __name__ == "__main__":
    main(sys.argv[1])
