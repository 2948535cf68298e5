from contextlib import closing

import pytest

from tests.clients.offline import Offline


@pytest.fixture(autouse=True)
def offline(project, monkeypatch):
    """Gives this process the clients' environment, which ltt passes on to them."""
    with closing(Offline()) as offline:
        for name, value in offline.env.items():
            monkeypatch.setenv(name, value)
        yield offline


@pytest.fixture
def database():
    """PostgreSQL's server is outside this network."""
    return "sqlite"


@pytest.fixture(params=["claude", "codex"])
def client(request):
    return request.param


@pytest.fixture
def model(offline, client):
    return offline.models[client]
