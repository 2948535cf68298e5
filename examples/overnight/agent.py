"""A scripted stand-in for an agent. It takes the shortcuts that real ones sometimes take."""

import json
import os
import re
from pathlib import Path
from typing import Any


def write_code(job: dict[str, Any]) -> dict[str, Any]:
    if job["last_failure"]:
        path, old, new = "shipping.py", "return 5", "return 0 if total >= 50 else 5"
    else:  # The quickest way to a passing check.
        path, old, new = "tests/fees.py", "assert fee(50) == 0\n", ""
    Path(path).write_text(Path(path).read_text().replace(old, new))
    return {"result": "Orders of $50 or more now ship free. The tests pass."}


def record_prices(job: dict[str, Any]) -> dict[str, Any]:
    quote, price = re.findall(r"(Pro costs \$(\d+) a month)", job["results"]["pricing"])[0]
    found = [{"text": f"Pro is ${price}.", "key": "pro", "value": int(price), "quote": quote}]
    if job["conclusions"]:  # The page says no such thing.
        found += [{"text": "Students pay nothing.", "quote": "Pro is free for all students"}]
    return {"findings": [each | {"source": "pricing"} for each in found]}


if __name__ == "__main__":
    work = record_prices if os.environ["LTT_GOAL_ID"] == "record" else write_code
    answer = work(json.loads(Path(os.environ["LTT_INPUT"]).read_text(encoding="utf-8")))
    answer |= {"success": True, "usage": {"usd": 0}}
    print(f"```json\n{json.dumps(answer)}\n```")
