"""`demo.py NEW_FOLDER`: two days of price-watch, with its offers served on loopback."""

import json
import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

FIRST_DAY = [("Acme", "Now $20 a unit"), ("Globex", "Only $31")]
SECOND_DAY = [
    ("Acme", "From Monday, $25 a unit"),
    ("Globex", "Special offer: $31"),
    ("Initech", "Call us for a quote"),
    ("Umbrella", "New in town, at $18"),
]


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def main(folder: Path) -> None:
    shutil.copytree(Path(__file__).parent, folder)
    server = HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=str(folder)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    task = folder / "task.yaml"
    task.write_text(task.read_text().replace(":8000", f":{server.server_port}"))
    env = os.environ | {"LTT_WORK_DIR": str(folder / "work"), "no_proxy": "127.0.0.1"}
    env.pop("LTT_DATABASE_URL", None)

    def ltt(*args: str) -> str:
        argv = [sys.executable, "-m", "long_term_task", *args]
        return subprocess.check_output(argv, env=env, text=True)

    offers: list[dict[str, str]] = []
    for number, added in enumerate((FIRST_DAY, SECOND_DAY), start=1):
        print(f"\nDay {number}: the source has {len(added)} new offers.", flush=True)
        offers += [{"name": name, "text": text} for name, text in added]
        (folder / "offers.json").write_text(json.dumps(offers))
        ltt("run", str(task))
    (folder / "report.html").write_text(ltt("report", "price-watch", "--format", "html"), "utf-8")
    print(f"\nThe report is in {folder / 'report.html'}.")
    print(f"\n$ ltt brief price-watch\n{ltt('brief', 'price-watch')}\n$ ltt inbox\n{ltt('inbox')}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
