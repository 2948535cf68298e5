import os

import pytest

from long_term_task.handlers.starter import Starter
from long_term_task.ledger.runs import Order


@pytest.fixture
def run(store, on_prefect, project):
    """run(task) runs its flow in this process, and returns the outcome."""
    from long_term_task.blocks import Ledger
    from long_term_task.deployments import attended

    ledger = Ledger._saved_for(store)

    def run(task, env=None, **order):
        starter = Starter(str(project), os.environ | (env or {}), os.getpid())
        return attended.run(ledger, starter, Order(task.id, **order))

    return run
