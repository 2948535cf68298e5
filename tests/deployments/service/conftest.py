import pytest

from tests.deployments.service.helpers import Api


@pytest.fixture
def api(warm):
    """The shared service's Prefect API."""
    return Api(warm)
