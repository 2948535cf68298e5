import pytest


@pytest.fixture
def queue(manager):
    return manager.queue
