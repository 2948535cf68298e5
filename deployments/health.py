"""Asking a Prefect server whether it is there, without Prefect's own minutes of retries."""

from __future__ import annotations

import httpx
from prefect.client.orchestration import get_client

from long_term_task.deployments.connection import Connection
from long_term_task.ledger.errors import PrefectError


def require_server(connection: Connection, timeout: float = 10) -> None:
    """`connection` must be the one in this process's Prefect settings."""
    try:
        client = get_client(sync_client=True)._client
        with client:
            request = client.build_request("POST", "/flows/count", json={}, timeout=timeout)
            status = httpx.Client.send(client, request).status_code
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise PrefectError(
            f"Can't reach the Prefect server at {connection.shown_url} "
            f"({error or type(error).__name__}). Start it, or correct PREFECT_API_URL or your "
            "Prefect profile; with neither, ltt uses a server of its own."
        ) from None
    if status in (401, 403):
        raise PrefectError(
            f"The Prefect server at {connection.shown_url} refused the credentials. Set "
            "PREFECT_API_AUTH_STRING, or PREFECT_API_KEY for Prefect Cloud."
        )
    if status in (404, 405):
        raise PrefectError(
            f"There is no Prefect API at {connection.shown_url}. PREFECT_API_URL usually ends "
            "in /api."
        )
