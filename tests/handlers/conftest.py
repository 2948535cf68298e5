import pytest

from tests.handlers.replay import Replay


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def replay(make, store, project, tmp_path):
    return Replay(make, store, project, tmp_path)


@pytest.fixture(params=["claude", "codex"])
def client(request):
    return request.param
