"""Every release opens the ledgers, and imports the exports, of all those before it."""

import hashlib
import sqlite3
from contextlib import closing

import pytest

from long_term_task.ledger import outbox
from long_term_task.ledger.db.models import Base
from long_term_task.ledger.db.store import SCHEMA_VERSION
from tests.ledger.execution.turns import spend
from tests.ledger.transfer.rich import exported, import_path, rows
from tests.support import REPOSITORY, events_named

FOLDERS = sorted((REPOSITORY / "tests" / "fixtures").glob("format-*"))
each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
# The start of each file's SHA-256. Add a format's files when it is released.
RELEASED = {
    "ledger/db/migrations/versions/0001_first.py": "cdb1398297400b74",
    "ledger/db/migrations/versions/0002_unattended.py": "c65ca608340eead5",
    "tests/fixtures/format-0001/export.jsonl": "424116ab57f7813c",
    "tests/fixtures/format-0001/ledger.sql": "cae8160302575576",
    "tests/fixtures/format-0002/export.jsonl": "edc3da386cb988c9",
    "tests/fixtures/format-0002/ledger.sql": "5dc44f42c8e11769",
}


def assert_whole_and_usable(manager, folder, clock):
    now = rows(exported(manager))
    for table, saved in rows((folder / "export.jsonl").read_text("utf-8")).items():
        # A later format may add columns.
        assert [{key: row[key] for key in saved[0]} for row in now[table]] == saved

    clock.advance(2 * 86_400 + 3_600)
    watch = manager.get_task("watch")
    assert {each["text"] for each in watch.finding_list()} == {"It is $24", "The licence is MIT"}
    watch.done(findings=[{"text": "It is $30", "key": "price"}])
    watch.done()
    assert watch.is_completed and "It is $24" in watch.brief()["text"]
    assert manager.get_task("review").board() == {"agents": {"writer": {"pages": 3}}}
    assert manager.queue.pop()["item"]["title"] == "Export"
    assert manager.create_task("new", ["One"]).done()
    assert all(task.name in task.report() for task in manager.list_tasks())


def test_released_migrations_and_fixtures_are_as_they_were():
    now = {name: hashlib.sha256((REPOSITORY / name).read_bytes()) for name in RELEASED}
    assert {name: each.hexdigest()[:16] for name, each in now.items()} == RELEASED


def test_the_current_format_has_its_fixture():
    assert FOLDERS[-1].name == f"format-{SCHEMA_VERSION}", "Run scripts/make-ledger-fixture."
    saved = (FOLDERS[-1] / "ledger.sql").read_text("utf-8")
    empty = {table for table in Base.metadata.tables if f'INSERT INTO "{table}"' not in saved}
    assert empty == {"ltt_outbox"}  # Opening the ledger would send what it held.


@each_format
def test_a_released_ledger_opens_whole_and_can_be_worked_on(folder, ledger, tmp_path, clock):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "ledger.db")) as database:
        database.executescript((folder / "ledger.sql").read_text("utf-8"))
    assert_whole_and_usable(ledger("old"), folder, clock)


@each_format
def test_a_released_export_comes_in_whole_and_can_be_worked_on(folder, manager, clock):
    import_path(manager, folder / "export.jsonl")
    assert_whole_and_usable(manager, folder, clock)


def test_a_first_release_ledger_learns_when_it_was_last_written(ledger, tmp_path, clock):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "ledger.db")) as database:
        database.executescript((FOLDERS[0] / "ledger.sql").read_text("utf-8"))
        (last_event,) = database.execute("SELECT max(at) FROM ltt_events").fetchone()
    with ledger("old")._workspace.store.read() as tx:
        assert tx.now < last_event  # Or opening it would have noted a later write.
        assert float(tx.setting("last_write_at")) == last_event


def test_an_upgrade_keeps_the_outbox_the_event_ids_and_the_months_spending(ledger, tmp_path, clock):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "ledger.db")) as database:
        database.executescript((FOLDERS[1] / "ledger.sql").read_text("utf-8"))
        database.executescript("""
            INSERT INTO ltt_outbox (receiver, event_id, task_id, target, tries, next_at)
                SELECT 'r', id, task_id, '{"webhook": "http://127.0.0.1"}', 0, 1e12
                FROM ltt_events LIMIT 1;
            UPDATE sqlite_sequence SET seq = 9000 WHERE name = 'ltt_events';
            UPDATE ltt_attempts SET usd = 2.5, agent_runs = 1 WHERE id = 1;
        """)
    manager = ledger("old")
    with manager._workspace.store.read() as tx:
        assert [each.receiver for each in outbox.next_deliveries(tx)] == ["r"]
    assert manager.inbox()["month"]["usd"] == 2.5
    (task := manager.create_task("new", ["One"])).done()
    assert task.events()[0]["id"] > 9000


@pytest.mark.parametrize("saved", ["ledger.sql", "export.jsonl"])
def test_work_that_was_under_way_in_format_2_carries_on(saved, ledger, tmp_path, clock):
    if saved == "ledger.sql":
        (tmp_path / "old").mkdir()
        with closing(sqlite3.connect(tmp_path / "old" / "ledger.db")) as database:
            database.executescript((FOLDERS[1] / saved).read_text("utf-8"))
    manager = ledger("old")
    if saved == "export.jsonl":
        import_path(manager, FOLDERS[1] / saved)
    clock.advance(2 * 86_400 + 3_600)

    # A batch, with an item that failed and one that has asked.
    feed = manager.get_task("feed")
    assert [each["id"] for each in feed.next()] == ["each.2"]
    feed.answer("q2", "Yes, that too")
    feed.done("each.2", "two")
    feed.done("each.3", "three")
    assert feed.is_completed

    # Only the item that failed comes back, with the new one.
    feed.run(again=True)
    feed.done("list", ["甲", {"id": 2}, "c", "d"])
    assert feed.describe()["goals"][0]["result"] == ["甲", "d"]

    review = manager.get_task("review")
    manager.get_task("review: Find a source").done()
    review.done("b")
    (approval,) = review.next()
    review.approve("ok", seen=approval["seen"])
    assert review.is_completed


@pytest.mark.parametrize(("kind", "limit"), [("usd", 5), ("tokens", 1000), ("runs", 10)])
def test_a_budget_and_what_its_cycle_has_used_carry_on_from_format_2(
    kind, limit, ledger, tmp_path, clock
):
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "ledger.db")) as database:
        database.executescript((FOLDERS[1] / "ledger.sql").read_text("utf-8"))
        # The fixture has no budget. This cycle was warned at 80%, and an earlier one used more.
        database.executescript(f"""
            UPDATE ltt_tasks SET settings = json_set(settings, '$.budget.{kind}', {limit})
                WHERE name = 'watch';
            INSERT INTO ltt_attempts (token, task_id, goal_key, goal_id, goal_title, cycle, number,
                    idempotency_key, started_at, ended_at, outcome, usd, tokens, agent_runs)
                SELECT 'used', task_id, goal_key, goal_id, goal_title, 3, 1,
                    'used', 1767744000, 1767744000, 'stopped', 4, 800, 8
                FROM ltt_attempts WHERE id = 1;
            UPDATE ltt_cycles SET warned_limits = json_object('{kind}', {limit}) WHERE number = 3;
            UPDATE ltt_attempts SET usd = 6, tokens = 1200, agent_runs = 12 WHERE id = 1;
        """)
    clock.advance(2 * 86_400 + 3_600)
    watch = ledger("old").get_task("watch")
    shown = watch.describe()
    assert shown["config"]["budget"] == {kind: limit}
    assert shown["usage"] == {"usd": 4, "tokens": 800, "runs": 8}
    assert shown["usage_total"] == {"usd": 10, "tokens": 2000, "runs": 20}

    spend(watch, usd=0.5, tokens=100)
    assert watch.status != "paused" and not events_named(watch, "budget_warning")
    spend(watch, usd=0.5, tokens=100)
    (event,) = events_named(watch, "budget_exceeded")
    assert (watch.status, event["kind"], event["used"]) == ("paused", kind, limit)
