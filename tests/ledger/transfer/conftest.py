import pytest

from long_term_task import TaskManager
from tests.ledger.transfer import rich


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    """ledger(name, url) opens a further ledger, on SQLite unless it has a URL."""
    opened = []

    def open_one(name, url=""):
        with monkeypatch.context() as patch:
            patch.setenv("LTT_DATABASE_URL", url)
            opened.append(TaskManager(tmp_path / name))
        return opened[-1]

    yield open_one
    for each in opened:
        each._workspace.store.close()


@pytest.fixture
def source(ledger, project, clock):
    rich.build(manager := ledger("source"), project, clock)
    return manager


@pytest.fixture
def export(source, project):
    (path := project / "export.jsonl").write_text(rich.exported(source), "utf-8")
    return path
