"""The faults of `make chaos`. Each is noted in the journal, with its victim, before it lands."""

import random
import time
from collections import Counter
from contextlib import suppress

import psutil

from benchmarks.chaos_site import LEASE_SECONDS
from long_term_task.ledger.db.models import Attempt, Run
from long_term_task.ledger.errors import LedgerError
from long_term_task.ledger.execution.runs import GRACE_SECONDS

# Of every 1,000 faults. A kind is the rarer the longer all work waits for it to be repaired.
SHARES = {"handler": 440, "sleep": 250, "clock": 200, "client": 42, "postgres": 30}
SHARES |= {"executor": 18, "server": 8, "freeze": 6, "service": 6}
_CHEAP = ("handler", "sleep", "clock")
_SLEEPS = (5, 60, 600, 3600, 3600, 8 * 3600)
_STEPS = (2, 90, 900, 3600, -2, -90, -900, -2 * 3600)
_PAUSE_SECONDS = 0.02, 0.25


class Faults:
    def __init__(self, site, workload, seed):
        self._site, self._workload, self._journal = site, workload, workload.journal
        self._dice, self._aim = random.Random(seed), random.Random(seed)
        self._thaws = {}
        self.counts, self.frozen, self.latest_time = Counter(), [], site.time()

    def storm(self, count, deadline):
        deck = self._deck(count)
        while deck and time.monotonic() < deadline:
            self._site.keep_service()
            self.thaw()
            self._site.look_around()
            pause = 0.1
            for kind in dict.fromkeys(deck[:20]):  # A fault with no target lets a few others by.
                with suppress(psutil.NoSuchProcess):
                    if self._inflict(kind):
                        deck.remove(kind)
                        self.counts[kind] += 1
                        print(f"{time.strftime('%X')} {self.counts.total()} {kind}", flush=True)
                        pause = self._dice.uniform(*_PAUSE_SECONDS)
                        break
            time.sleep(pause)

    def thaw(self):
        """Continue each frozen executor that has lost its lease, or has been given long enough.

        One that froze inside a write keeps anyone from ending its lease, so its results count.
        """
        for executor, deadline in list(self._thaws.items()):
            with suppress(LedgerError):
                runs = [r for r in self._site.rows(Run) if r["executor"]["pid"] == executor.pid]
                if not (runs[-1]["outcome"] or time.monotonic() > deadline):
                    continue
                lost = self._site.rows(
                    Attempt, Attempt.run_id == runs[-1]["id"], Attempt.outcome == "lost"
                )
                tries = [[a["task_id"], a["cycle"], a["goal_id"], a["number"]] for a in lost]
                self.frozen += [
                    note["mark"]
                    for note in self._journal.notes()
                    if note["what"] == "start"
                    and [note.get(key) for key in ("task", "cycle", "goal", "attempt")] in tries
                ]
                del self._thaws[executor]
                self._site.suspended.remove(executor)
                with suppress(psutil.NoSuchProcess):
                    executor.resume()

    def _deck(self, count):
        kinds = [kind for kind in SHARES if kind != "postgres" or self._site.postgres]
        deck = [kind for kind in kinds for _ in range(count * SHARES[kind] // 1000 or 1)]
        deck += ["handler"] * (count - len(deck))
        # The others may have to wait for a target, so they come while cheap ones can fill the time.
        return sorted(deck, key=lambda kind: self._dice.uniform(0, 1 if kind in _CHEAP else 0.7))

    def _handlers(self):
        """The attempts that are running now, each with its process."""
        notes, family = self._journal.notes(), self._site.family
        ended = {each["mark"] for each in notes if each["what"] == "end"}
        started = [each for each in notes if each["what"] == "start" and each["mark"] not in ended]
        return [(each, family[each["pid"]]) for each in started if each["pid"] in family]

    def _inflict(self, kind):
        """False if there is nothing of this kind to hit just now. No fault hits an idle site."""
        site = self._site
        if not (handlers := self._handlers()):
            return False
        if kind == "postgres":
            self._note(kind)
            site.postgres.crash_and_restart()
        elif kind in ("sleep", "clock"):
            seconds = self._aim.choice(_SLEEPS if kind == "sleep" else _STEPS)
            self._note(kind, seconds=seconds)
            (site.sleep if kind == "sleep" else site.step_clock)(seconds)
            self.latest_time = max(self.latest_time, site.time())
        elif targets := [site.family[p] for p in self._victims(kind, handlers) if p in site.family]:
            self._note(kind, pid=(target := self._aim.choice(targets)).pid)
            if kind == "freeze":
                target.suspend()
                site.suspended.add(target)
                self._thaws[target] = time.monotonic() + LEASE_SECONDS + GRACE_SECONDS + 5
            else:
                target.kill()
        else:
            return False
        return True

    def _victims(self, kind, handlers):
        site = self._site
        if kind == "handler":
            return [handler.pid for note, handler in handlers if not note["long"]]
        if kind == "client":
            return [client.pid for client in self._workload.clients if client.returncode is None]
        if kind in ("executor", "freeze"):
            spared = (site.service.pid, *(each.pid for each in site.suspended))
            # An agent's parent is not its executor, which the reviewer kills instead.
            parents = [handler.ppid() for note, handler in handlers if "review" not in note]
            return [each for each in parents if each not in spared]
        record = site.service_record()
        return [record["children"].get(kind, site.service.pid)] if record else []

    def _note(self, kind, **details):
        self._journal.add(what="fault", kind=kind, at=time.strftime("%X"), **details)
