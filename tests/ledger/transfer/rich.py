"""A ledger with something in every table. `scripts/make-ledger-fixture` saves it too."""

import json
import os

from long_term_task.ledger import chat
from long_term_task.ledger.db.models import Record, Turn
from long_term_task.ledger.execution import attempts, diffs, runs, spending
from long_term_task.ledger.knowledge import evidence
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph
from long_term_task.ledger.transfer import dump, importing
from tests.support import AWKWARD_TITLE, write_task

SECRETS = ("hunter2-in-env", "T0KEN4567", "hunter2-in-metadata")


def build(manager, folder, clock):
    def make(name, goals, **settings):
        clock.advance(60)
        return manager.apply(write_task(folder, goals, name, cwd="/", timezone="UTC", **settings))

    watch = make("watch", ["读论文", AWKWARD_TITLE], schedule="daily")
    for price in (20, 24):
        watch.done(result={"price": price}, findings=[{"text": f"It is ${price}", "key": "price"}])
        watch.done(findings=["The licence is MIT"])
        clock.advance(86_400)
    watch.finding_retract(watch.finding_add("A rumour")["id"], reason="untrue")

    review = make(
        "review",
        [{"id": "draft", "goals": [{"id": "a"}, {"id": "b"}]}, {"id": "ok", "approval": True}],
    )
    review.done("a", result="line\u2028break")
    review.fail("b", error="no source")
    review.goal_drop(review.goal_add("Spare")["id"], reason="not needed")
    with review._workspace.writing(review.id) as (tx, row):
        page = {"value": "It costs 5 EUR a month.", "form": "page", "memory": {}}
        evidence.keep(tx, row, "https://example.com", page, graph.find(tx, row, "a"))
    assert review.finding_add("5 EUR", source="a", quote="costs 5 EUR")["evidence"] == "quoted"
    review.board("writer", {"pages": 3})
    manager.create_subtask(review.id, "Find a source")

    each = {"id": "each", "for_each": "list", "on_failure": "continue", "retries": 0}
    feed = make("feed", [{"id": "list", "only_new": True}, each])
    feed.done("list", ["甲", {"id": 2}, "c"], findings=[{"text": "Three", "key": "n", "value": 3}])
    feed.fail("each.1", error="broken")
    feed.answer(feed.ask("each.2", "Which?", options=["a", "b"])["id"], "a")
    feed.ask("each.3", "And this?")

    make("pool", [{"id": "x"}, {"id": "y"}], order="free").next(claim=True, agent="one", lease="9w")
    manager.pause_task(make("resting", ["Later"]).id)
    manager.delete_task(make("gone", ["Never"]).id)

    commands = make(
        "commands",
        [{"id": "first", "run": "true"}, {"id": "second", "run": "true"}],
        env={"API_TOKEN": SECRETS[0], "REGION": "east"},
        metadata={"author": "me", "login": {"password": SECRETS[2]}},
        # It has no subtasks, so nothing is ever sent.
        notify=[{"webhook": f"http://127.0.0.1/{SECRETS[1]}", "events": ["subtask_failed"]}],
    )
    _record_a_run(manager._workspace.store, commands.id)

    queue = manager.queue
    queue.add("Export", "page 2 is next", "sent", "chat", "s1", task=review.id)
    queue.cancel(queue.add("旧事", "不做了")["item"]["id"])
    queue.start("s2", "Translate", "chapter 5")


def _record_a_run(store, task_id):
    """What a flow run writes for one goal, without the seconds that Prefect takes to start."""
    with store.write() as tx:
        task = tasks.find(tx, task_id)
        run = runs.begin(tx, task, os.getpid(), None, 60)
        attempt = attempts.begin(tx, task, graph.find(tx, task, "first"), run_id=run.id)
        key = task.id, task.cycle, attempt.goal_key
        diffs.begin(
            tx, span := diffs.Span(key, "/repo", "token", "/", (), "a" * 40, "a" * 40, None)
        )
        file = {"path": "说明.md", "change": "added", "added": 1, "removed": 0}
        diffs.close(tx, span, "b" * 40, diffs.Content([file], f"+{SECRETS[0]}\n"), [])
        spending.record(tx, attempt, {"usd": 0.25, "tokens": 1200, "runs": 1})
        attempts.complete(tx, task, attempt, attempts.Output("fetched"))
        tx.add(Record(path=attempt.idempotency_key, content=b"\x00\xff"))
        chat.new_code(tx, "telegram", task.id, None)
        turn = Turn(goal_key=attempt.goal_key, task_id=task.id, run_id=run.id, since=tx.now)
        turn.tree, turn.is_exclusive, turn.place = "/repo", True, [1]
        runs.end(tx, task, "stepped")
        tx.add(turn)


def exported(manager, secrets=True):
    with manager._workspace.store.read() as tx:
        entries = dump.export(tx, secrets=secrets)
        return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)


def rows(text):
    """An export's rows by table. The pause that an import adds is left out."""
    tables = {}
    for entry in map(json.loads, text.rstrip("\n").split("\n")):
        if "table" in entry:
            if entry["row"].get("paused_by") == "import":
                entry["row"]["paused_by"] = None
            tables.setdefault(entry["table"], []).append(entry["row"])
    return tables


def import_path(manager, path):
    return importing.import_path(manager._workspace.store, path, "UTC")
