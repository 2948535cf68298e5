import pytest


@pytest.fixture
def registry(store, on_prefect):
    """This test's ledger, registered on the shared server until the test ends."""
    from long_term_task.deployments.registry import Registry

    registry = Registry(store)
    registry.register(str(on_prefect.base_url))
    yield registry
    for deployment in registry._own_deployments():
        on_prefect.delete(f"/deployments/{deployment.id}")


@pytest.fixture
def deployment_of(registry, on_prefect):
    """deployment_of(task) syncs, and gives the task's deployment as the API shows it."""

    def deployment_of(task):
        registry.sync()
        name = task.describe()["deployment"]
        return on_prefect.get(f"/deployments/name/{name}").raise_for_status().json()

    return deployment_of
