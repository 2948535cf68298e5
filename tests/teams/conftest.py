from tests.flows.conftest import run  # noqa: F401
