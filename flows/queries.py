"""Reading lists from Prefect, in pages of a size that the server allows."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.sorting import DeploymentSort, FlowRunSort
from prefect.settings import get_current_settings

T = TypeVar("T")
PAGE = 200
ANY_TIME = 2**33
"""As `now`, it takes in the runs that are not due yet."""
# By the server's address. Nothing but a refusal tells that it allows fewer than `PAGE`.
_page_sizes: dict[str | None, int] = {}


def page_size() -> int:
    return _page_sizes.get(get_current_settings().api.url, PAGE)


def page(read: Callable[[int], list[T]]) -> tuple[list[T], bool]:
    """`read` takes a limit. Returns what it gave, and whether there may be more."""
    server = get_current_settings().api.url
    while True:
        size = page_size()
        try:
            found = read(size)
        except httpx.HTTPStatusError as error:
            is_too_many = error.response.status_code == 422 and "limit" in error.response.text
            if not is_too_many or size == 1:
                raise
            _page_sizes[server] = size // 2
        else:
            return found, len(found) == size


def _all_pages(read: Callable[..., list[T]], **asked: Any) -> list[T]:
    found: list[T] = []

    def read_next(limit: int) -> list[T]:
        return read(limit=limit, offset=len(found), **asked)

    is_more = True
    while is_more:
        more, is_more = page(read_next)
        found += more
    return found


def deployments(**criteria: Any) -> list[DeploymentResponse]:
    return _all_pages(
        get_client(sync_client=True).read_deployments,
        deployment_filter=DeploymentFilter.model_validate(criteria),
        sort=DeploymentSort.NAME_ASC,
    )


def due_runs(now: float, *states: str, since: float = 0, **criteria: Any) -> list[FlowRun]:
    """All the runs in these states that were due by `now`, the latest first."""
    criteria |= {
        "state": {"type": {"any_": states}},
        "expected_start_time": {
            "after_": datetime.fromtimestamp(since, UTC),
            "before_": datetime.fromtimestamp(now, UTC),
        },
    }
    return _all_pages(
        get_client(sync_client=True).read_flow_runs,
        flow_run_filter=FlowRunFilter.model_validate(criteria),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
    )
