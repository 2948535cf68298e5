import pytest

from tests.deployments.service.helpers import Api


@pytest.fixture
def api(warm):
    """The shared service's Prefect API."""
    return Api(warm)


@pytest.fixture
def own(cold):
    """The `ltt` script, for a test that starts a service of its own."""
    yield cold
    cold.in_process("down")
