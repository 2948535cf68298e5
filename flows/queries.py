"""Reading flow runs from Prefect."""

import itertools
from datetime import UTC, datetime
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort

PAGE = 200
ANY_TIME = 2**33
"""As `now`, it takes in the runs that are not due yet."""


def due_runs(now: float, *states: str, since: float = 0, **criteria: Any) -> list[FlowRun]:
    """All the runs in these states that were due by `now`, the latest first."""
    criteria |= {
        "state": {"type": {"any_": states}},
        "expected_start_time": {
            "after_": datetime.fromtimestamp(since, UTC),
            "before_": datetime.fromtimestamp(now, UTC),
        },
    }
    found: list[FlowRun] = []
    for offset in itertools.count(0, PAGE):
        found += get_client(sync_client=True).read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(criteria),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
            limit=PAGE,
            offset=offset,
        )
        if len(found) < offset + PAGE:
            break
    return found
