"""`demo.py FOLDER`: a night of two tasks, with a scripted agent and a page served on loopback."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

PAGE = """<!doctype html><title>Acme</title><h1>Plans</h1>
<p>Starter costs $5 a month.</p><p>Pro costs ${} a month.</p><p class="clock">Updated on {}</p>"""
COMMIT = "git init -q && git add . && git -c user.name=demo -c user.email=demo commit -qm Start"


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def main(folder: Path) -> None:
    shutil.copytree(Path(__file__).parent, folder, dirs_exist_ok=True)
    server = HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=str(folder)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    prices = folder / "shop" / "prices.yaml"
    prices.write_text(prices.read_text().replace(":8000", f":{server.server_port}"))
    scripts = Path(sys.executable).parent
    # With none of your own ledger, Prefect server or git settings.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("LTT_", "PREFECT_", "GIT_"))}
    env |= {"PREFECT_PROFILES_PATH": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull}
    env |= {"LTT_WORK_DIR": str(folder / "work"), "PATH": f"{scripts}:{env['PATH']}"}
    subprocess.run(["/bin/sh", "-c", COMMIT], cwd=folder / "shop", env=env, check=True)

    def ltt(*args: str) -> str:
        return subprocess.check_output(["ltt", *args], cwd=folder, env=env, text=True)

    def show(*args: str) -> None:
        say(f"$ ltt {shlex.join(args)}\n{ltt(*args).rstrip()}")

    say("The agent in this demo is a script, and no model is called. Starting the service…")
    ltt("up")
    try:
        say("1. The agent is to make a test pass. It deletes the assertion, and says it is done.")
        ltt("run", "shop/plan.md")
        show("diff", "Free shipping")
        say("2. A watched page changes overnight. The agent reports that, and invents a quote.")
        for price, day in ((20, "Monday"), (25, "Tuesday")):
            (folder / "pricing.html").write_text(PAGE.format(price, day))
            ltt("run", "shop/prices.yaml")
        say("3. The morning.")
        show("inbox")
        (folder / "inbox.html").write_text(ltt("inbox", "--format", "html"), "utf-8")
    finally:
        ltt("down")
    live = shlex.join([str(scripts / "ltt"), "--work-dir", str(folder / "work"), "up"])
    say(f"Open {(folder / 'inbox.html').as_uri()}\nFor the live page, with buttons, run: {live}")


def say(text: str) -> None:
    print(f"\n{text}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
