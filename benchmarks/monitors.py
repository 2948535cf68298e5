"""Watching pages, beside urlwatch: how long a quiet cycle takes, and what each misses."""

from __future__ import annotations

import json
import os
import random
import re
import resource
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import psutil
from bench import Command, Site, show

URLWATCH = os.environ.get("URLWATCH") or str(Path(sys.executable).with_name("urlwatch"))
WORDS = [
    "plan",
    "seat",
    "region",
    "backup",
    "support",
    "storage",
    "invoice",
    "limit",
    "team",
    "audit",
    "export",
    "month",
]
CHANGES = ("price", "restock", "new link", "removed line")
CLOCK = r"Updated \d+ minutes ago"
PARAGRAPHS = 133  # They bring a page to 25 kB.


def page(number: int, visit: int = 0, change: str | None = None) -> str:
    """Each visit has another clock, ad and order. Every other change is easy to miss."""
    own, noise = random.Random(number), random.Random(f"{number} {visit}")
    is_subtle = number // len(CHANGES) % 2

    def sentence(source: random.Random) -> str:
        return " ".join(source.choices(WORDS, k=12)).capitalize() + "."

    prices = {"Basic": 20, "Team": 50, "Scale": own.randrange(60, 200)}
    if change == "price":
        prices["Team"] = 20 if is_subtle else 45
    cards = [f"<div class=card>\n<h2>{k}</h2>\n<p>${v}</p>\n</div>" for k, v in prices.items()]
    states = ["Sold out", "In stock"]
    shown = states[change == "restock"]
    stock = [f"<p{' hidden' * (s != shown)}>{s}</p>" for s in states if is_subtle or s == shown]
    links = [f'<li><a href="/minutes/{n}.pdf">Minutes</a></li>' for n in range(4)]
    if change == "new link":
        links.append(
            f'<li><a href="/minutes/9.pdf">{"Minutes" if is_subtle else "Tender"}</a></li>'
        )
    terms = [f"<li>{sentence(own)}</li>" for _ in range(6)]
    terms.append(terms[0])
    if change == "removed line":
        del terms[0 if is_subtle else 3]
    for each in (cards, links, terms):
        noise.shuffle(each)
    parts = [
        f"<!doctype html><html><head><title>Shop {number}</title></head><body>",
        f"<p>Updated {noise.randrange(2, 60)} minutes ago</p>",
        f"<aside class=ad>{sentence(noise)}</aside>",
        *("<section>", *cards, "</section>", *stock),
        *("<ul>", *links, "</ul>", "<ul>", *terms, "</ul>"),
    ]
    parts += (
        f"<p>{sentence(own)} <b>{own.choice(WORDS)}</b> {sentence(own)}</p>"
        for _ in range(PARAGRAPHS)
    )
    return "\n".join([*parts, "</body></html>"])


@contextmanager
def serving(pages: dict[int, str]) -> Iterator[list[str]]:
    """Gives the addresses. There is no ETag, so every page is read in every cycle."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = pages[int(self.path[1:])].encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield [f"http://127.0.0.1:{server.server_port}/{number}" for number in pages]
        server.shutdown()


def with_ltt(site: Site, name: str, urls: list[str], **keys: object) -> Command:
    site.manager.create_task(name, [{"id": "page", "for_each": urls, "fetch": "${item}", **keys}])
    return site.ltt("exec", name, "--again")


def with_urlwatch(site: Site, name: str, urls: list[str], *filters: object) -> Command:
    home = Path(site.env["HOME"])
    jobs = (json.dumps({"url": url, "filter": filters}) for url in urls)
    (home / f"{name}.yaml").write_text("\n---\n".join(jobs))
    files = ("--urls", f"{name}.yaml", "--cache", f"{name}.db", "--config", "urlwatch.yaml")
    return Command([URLWATCH, *files], site.env | {"no_proxy": "127.0.0.1"})


class Meter:
    """CPU time and peak memory, of the commands and of the service with its children."""

    def __init__(self, service: int) -> None:
        self._service, self.peak_bytes = psutil.Process(service), 0

    def measure(self, command: Command, pause: float) -> tuple[float, float]:
        """Wall and CPU seconds. The server's work in the pause afterwards counts as CPU time."""
        done = threading.Event()
        threading.Thread(target=self._watch_memory, args=[done]).start()
        is_ltt = command.argv[0] != URLWATCH
        before, began = self._cpu(is_ltt), time.perf_counter()
        try:
            command.run()
        finally:
            done.set()
        wall = time.perf_counter() - began
        time.sleep(pause if is_ltt else 0)
        return wall, self._cpu(is_ltt) - before

    def _processes(self) -> list[psutil.Process]:
        return [self._service, *self._service.children(recursive=True)]

    def _cpu(self, with_service: bool) -> float:
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for each in self._processes() if with_service else ():
            with suppress(psutil.Error):
                seconds += sum(each.cpu_times()[:4])
        return seconds

    def _watch_memory(self, done: threading.Event) -> None:
        while not done.wait(0.5):
            with suppress(psutil.Error):
                resident = sum(each.memory_info().rss for each in self._processes())
                self.peak_bytes = max(self.peak_bytes, resident)


def pages(folder: Path, count: int = 100, rounds: int = 3) -> None:
    print(f"A quiet cycle over pages of 25 kB, service up, load {os.getloadavg()[0]:.1f}")
    site = Site(folder / "pages")
    with serving({n: page(n) for n in range(count)}) as urls, site.service() as pid:
        commands = {
            "urlwatch": with_urlwatch(site, "100", urls[:100], "html2text"),
            "100": with_ltt(site, "100", urls[:100], only_new=True),
        }
        meter, samples = Meter(pid), {name: [] for name in commands}
        time.sleep(10)
        for _ in range(rounds + 1):
            for name, command in commands.items():
                samples[name].append(meter.measure(command, pause=7))
        theirs, ours = ([*map(median, zip(*each[1:], strict=True))] for each in samples.values())
        show("100 pages / urlwatch", ours[0], theirs[0], 6)
        show("the same in CPU time", ours[1], theirs[1], None)
        print(f"  peak memory {meter.peak_bytes / 1e6:.0f} MB, with the Prefect server")
        if count > 100:
            command = with_ltt(site, "all", urls, only_new=True)
            wall, cpu = [meter.measure(command, pause=20) for _ in range(2)][-1]
            show(f"{count:,} pages / 100", wall, ours[0], 12)
            show("the same in CPU time", cpu, ours[1], None)
            print(f"  peak memory {meter.peak_bytes / 1e6:.0f} MB, load {os.getloadavg()[0]:.1f}")


def thousand(folder: Path) -> None:
    pages(folder, 1000, rounds=1)


def planted(folder: Path) -> None:
    print("100 pages with a change and noise, and 100 with only noise")
    site, served = Site(folder / "planted"), {n: page(n) for n in range(200)}
    changes = {n: CHANGES[n % len(CHANGES)] for n in range(100)}
    no_ads = {"css": {"selector": "body", "exclude": ".ad"}}
    with serving(served) as urls, site.service():
        ours = {
            "ltt": with_ltt(site, "ltt", urls, only_new=True),
            "ltt, ignore": with_ltt(
                site, "ltt, ignore", urls, only_new=True, ignore=[".ad", f"/{CLOCK}/"]
            ),
        }
        tuned = (no_ads, "html2text", {"re.sub": CLOCK})
        theirs = {
            "urlwatch": with_urlwatch(site, "plain", urls, "html2text"),
            "urlwatch, filters": with_urlwatch(site, "filters", urls, *tuned),
            "urlwatch, filters, sort": with_urlwatch(site, "sort", urls, *tuned, "sort"),
        }
        for command in (ours | theirs).values():
            command.run()
        served.update({n: page(n, 1, changes.get(n)) for n in served})
        for name, command in (ours | theirs).items():
            alerts = re.findall(r"CHANGED: (\S+)", command.run())
            if name in ours:
                events = site.manager.get_task(name).events()
                alerts = [e["data"]["source"] for e in events if e["event"] == "source_changed"]
            alerted = set(map(urls.index, alerts))
            missed = Counter(kind for n, kind in changes.items() if n not in alerted)
            false = len(alerted - changes.keys())
            print(f"  {name:26}{false:4} false alerts {missed.total():4} missed", *missed.items())
