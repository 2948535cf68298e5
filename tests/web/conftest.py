import shutil

import httpx
import pytest

from long_term_task.deployments import server as servers
from long_term_task.deployments.service import sign_in
from long_term_task.web import server
from tests.checkpoints.conftest import attempt, repo  # noqa: F401


@pytest.fixture
def browser(manager):
    """A client of the page, which is served from this process. It has no cookie yet."""
    ws = manager._workspace
    with servers.listen(0) as listener, server.serving(ws, listener, str):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            client.link, client.origin = sign_in.address(ws, url), url.rstrip("/")
            yield client


@pytest.fixture
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # No name resolves, so a page can reach nothing but the service.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        launched = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[offline]
        )
        yield launched
        launched.close()
