"""The Ledger block, as users' own flows meet it."""

from importlib.metadata import entry_points

import prefect
import pytest
from prefect.testing.standard_test_suites import BlockStandardTestSuite

from long_term_task import LongTermTaskError
from long_term_task.blocks import Ledger
from long_term_task.blocks.base import saved_block


class TestPrefectsStandards(BlockStandardTestSuite):
    # The logo check downloads an image from a public address, and the project has none.
    test_has_a_valid_image = None

    @pytest.fixture
    def block(self):
        return Ledger


def test_prefect_finds_the_block_through_its_entry_point():
    (entry,) = entry_points(group="prefect.collections", name="long_term_task")
    assert entry.load().Ledger is Ledger


def test_the_database_url_is_a_secret(on_prefect):
    block = Ledger(database_url="postgresql://ltt:hunter2@127.0.0.1/ltt")
    document = on_prefect.get(f"/block_documents/{block.save('secret', overwrite=True)}")
    assert document.is_success and "hunter2" not in document.text + repr(block)
    assert "hunter2" in Ledger.load("secret").database_url.get_secret_value()


def test_a_flow_reads_and_reports_goals_through_a_saved_block(make, store, on_prefect, monkeypatch):
    task = make([{"id": "a"}, {"id": "b", "retries": 0}])
    saved_block(Ledger, store)
    with monkeypatch.context() as worker:
        worker.delenv("LTT_WORK_DIR")
        worker.delenv("LTT_DATABASE_URL", raising=False)
        ledger = Ledger.load(f"ltt-{store.id}")
        assert [goal["id"] for goal in ledger.next("job")] == ["a"]
    ledger.done("job", "a", {"n": 1})
    assert ledger.done("job", "a", {"n": 2})["already_done"]
    with pytest.raises(LongTermTaskError, match="cycle"):
        ledger.done("job", "b", cycle=7)
    ledger.fail("job", "b", "no luck")
    assert ledger.results("job") == {"a": {"n": 1}}
    assert ledger.status("job")["status"] == task.status == "failed"


def test_it_stores_the_results_of_a_users_own_tasks(store, on_prefect):
    calls = []

    @prefect.task(
        result_storage=saved_block(Ledger, store),
        result_serializer="json",
        cache_key_fn=lambda *_: "answer",
    )
    def compute():
        calls.append(1)
        return {"n": 42}

    flow = prefect.flow(lambda: compute(), name="mine")  # noqa: PLW0108
    assert flow() == flow() == {"n": 42}
    assert calls == [1]
