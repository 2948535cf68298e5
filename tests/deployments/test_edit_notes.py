"""ltt's own server tells the service which deployments were edited."""

import asyncio
import uuid

import pytest

from long_term_task.deployments import edit_notes


@pytest.mark.parametrize(
    ("method", "rest", "is_edit"),
    [
        ("PATCH", "", True),
        ("DELETE", "", True),
        ("POST", "/schedules", True),
        ("PATCH", f"/schedules/{uuid.UUID(int=1)}", True),
        ("POST", "/pause_deployment", True),
        ("POST", "/resume_deployment", True),
        ("GET", "/schedules", False),
        ("POST", "/create_flow_run", False),
    ],
)
def test_an_edit_is_noted_once_and_only_after_it_was_made(tmp_path, method, rest, is_edit):
    async def app(*_):
        assert edit_notes.collect(tmp_path) == set()

    key = str(uuid.uuid4())
    scope = {"method": method, "path": f"/api/deployments/{key}{rest}"}
    asyncio.run(edit_notes.taking(app, tmp_path)(scope, None, None))
    assert edit_notes.collect(tmp_path) == ({key} if is_edit else set())
    assert edit_notes.collect(tmp_path) == set()
