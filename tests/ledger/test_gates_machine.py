"""Random histories of approvals, reopening, `apply` and batches.

Every report has a result of its own, so the test knows which work each tick stands for.
"""

import itertools
from contextlib import suppress

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import delete

from long_term_task.ledger.db import models
from long_term_task.ledger.errors import RefusedError

picks = st.integers(0, 11)
lists = st.lists(st.sampled_from("abcd"), min_size=1, max_size=3, unique=True)
BEHIND = ("send", "archive")


class Machine(RuleBasedStateMachine):
    def __init__(self, store, make, reached):
        super().__init__()
        self.make, self.reached = make, reached
        self.numbers = itertools.count()
        self.reports = {}  # The work that each result was reported for.
        self.shown = {}  # What each token was printed with.
        self.approved = None
        with store.write() as tx:
            tx.execute(delete(models.Task))

    @initialize(order=st.sampled_from(["free", "sequence"]), items=st.none() | lists)
    def create(self, order, items):
        self.file = {"order": order, "items": items, "title": "Draft", "acceptance": "Small"}
        self.apply()

    def apply(self):
        file = self.file
        goals = [
            {"id": "list"},
            {"id": "draft", "title": file["title"]},
            {"id": "each", "for_each": file["items"] or "list"},
            {"id": "review", "approval": True, "acceptance": file["acceptance"]},
            {"id": "send"},
            {"id": "archive"},
        ]
        if file["order"] == "free":
            for before, goal in itertools.pairwise(goals):
                goal["needs"] = [before["id"]]
        self.task = self.make(goals, order=file["order"])

    def goals(self):
        return {each["id"]: each for each in self.task.describe()["goals"]}

    def matter(self):
        """The approval's text, and the work before it."""
        goals = self.goals()
        before = (each for name, each in goals.items() if name not in ("review", *BEHIND))
        work = [each for each in before if each["kind"] != "batch" and each["status"] != "dropped"]
        return goals["review"]["acceptance"], sorted(repr(each["result"]) for each in work)

    @rule(steps=st.integers(1, 6), items=lists, with_token=st.booleans())
    def work(self, steps, items, with_token):
        for _ in range(steps):
            for goal in self.task.next()[:1]:
                if goal["id"] == "review":
                    self.shown[goal["seen"]] = self.approved = self.matter()
                    self.task.approve("review", seen=goal["seen"] if with_token else None)
                else:
                    result = items if goal["id"] == "list" else next(self.numbers)
                    self.task.done(goal["id"], result)
                    self.reports[repr(result)] = goal["title"], goal.get("item")
            self.guarantees_hold()

    @rule(number=picks)
    def paste_a_command(self, number):
        self.shown |= {each["seen"]: self.matter() for each in self.task.next() if "seen" in each}
        for token in list(self.shown)[number % max(len(self.shown), 1) :][:1]:
            try:
                self.task.approve("review", seen=token)
            except RefusedError:
                self.reached.add("stale")
            else:
                self.approved = self.shown[token]

    @rule(number=picks, action=st.sampled_from(["reopen", "reopen", "reject", "add"]))
    def change(self, number, action):
        names = list(self.goals())
        name = names[number % len(names)]
        with suppress(RefusedError):
            if action == "reopen":
                self.task.goal_reopen(name)
            elif action == "reject":
                self.task.fail("review", error="No.", redo="draft")
            elif self.file["order"] == "sequence":
                self.task.goal_add(f"Extra {next(self.numbers)}", before="review")

    @rule(key=st.sampled_from(["items", "title", "acceptance"]), items=st.none() | lists)
    def edit_the_file(self, key, items):
        self.file[key] = items if key == "items" else f"Text {next(self.numbers)}"
        self.apply()
        self.paste_a_command(-1)

    @invariant()
    def guarantees_hold(self):
        goals = self.goals()
        may_run = any(each["id"] in BEHIND for each in self.task.next())
        if may_run or goals["review"]["status"] == "done":
            assert goals["review"]["status"] == "done"
            assert self.matter() == self.approved, "it would run on what was not approved"
            self.reached.add("approved")
        for goal in goals.values():
            if goal["status"] == "done" and goal["kind"] == "caller":
                reported = self.reports.get(repr(goal["result"]))
                assert reported == (goal["title"], goal.get("item")), "done with no report for it"
        if goals["each"]["status"] == "done" == goals["list"]["status"]:
            items = [each["item"] for each in goals.values() if each.get("item_id") == each["id"]]
            assert sorted(items) == sorted(self.file["items"] or goals["list"]["result"])
        self.reached |= {each["event"] for each in self.task.get_recent_events(3)}


def test_no_history_borrows_a_yes_or_a_report(store, make):
    reached = set()
    chosen = settings(
        max_examples=12,
        stateful_step_count=14,
        deadline=None,
        database=None,
        derandomize=True,
        phases=[Phase.generate],  # Shrinking a failure takes minutes.
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(store, make, reached), settings=chosen)
    assert {"approved", "stale", "approval_outdated"} <= reached
