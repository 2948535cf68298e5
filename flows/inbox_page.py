"""The inbox as one artifact. It is updated in place, so its address stays the same."""

from __future__ import annotations

import time
from collections.abc import Sequence
from uuid import UUID

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter

from long_term_task.blocks import Ledger
from long_term_task.blocks.base import workspace_of
from long_term_task.flows.names import artifact_key
from long_term_task.ledger import events, page_address
from long_term_task.ledger.lifecycle import tasks
from long_term_task.operations import inbox
from long_term_task.templates import markdown
from long_term_task.templates.form import WORDS, Form
from long_term_task.templates.inbox import language

# It says how long things have waited, so it ages even if nothing happens.
_OLDEST_SECONDS = 60
# The most of the service's time that it takes, while the ledger changes and while it doesn't.
_BUSY_SHARE, _IDLE_SHARE = 0.05, 0.002
_LONGEST_PAUSE_SECONDS = 30
_MOST_LINKS = 30


class InboxPage:
    def __init__(self, ledger: Ledger, pages_url: str) -> None:
        self._workspace, self._client = workspace_of(ledger), get_client(sync_client=True)
        self._key, self._pages_url = artifact_key("inbox", self._workspace.store.id), pages_url
        self._id: UUID | None = None
        self._shown: object = None
        self._written_at = self._took = 0.0

    @property
    def url(self) -> str | None:
        # After a sign-in the UI appends `?tab=Artifact` a second time, and then can't read its own
        # address. Behind a fragment that does no harm.
        return f"{self._pages_url}/artifacts/artifact/{self._id}#inbox" if self._id else None

    def find_or_create(self) -> UUID:
        own = ArtifactFilter.model_validate({"key": {"any_": [self._key]}})
        found = self._client.read_artifacts(artifact_filter=own, limit=1)
        new = ArtifactCreate(key=self._key, type="markdown", data="…", description="Inbox")
        self._id = (found[0] if found else self._client.create_artifact(new)).id
        return self._id

    def update(self, forms: Sequence[tuple[Form, UUID]]) -> None:
        with self._workspace.store.read() as tx:
            state = events.last_id(tx), tx.setting(tasks.DEPLOYMENTS_REVISION), list(forms)
        pause = (
            max(_OLDEST_SECONDS, self._took / _IDLE_SHARE)
            if state == self._shown
            else min(_LONGEST_PAUSE_SECONDS, self._took / _BUSY_SHARE)
        )
        if abs(time.time() - self._written_at) < pause:  # By the wall clock, for after a sleep.
            return
        started = time.thread_time()
        change = ArtifactUpdate(data=self._text(forms))
        try:
            self._client.update_artifact(self._id or self.find_or_create(), change)
        except httpx.HTTPStatusError as error:
            if error.response.status_code != 404:
                raise
            self._client.update_artifact(self.find_or_create(), change)
        # The first time includes imports and compiling the templates.
        self._took = time.thread_time() - started if self._shown else 0
        self._shown, self._written_at = state, time.time()

    def _text(self, forms: Sequence[tuple[Form, UUID]]) -> str:
        text = inbox.inbox_text(self._workspace, inbox.inbox(self._workspace), "md")
        with self._workspace.store.read() as tx:
            url, words = page_address.link(tx), WORDS[language(tx)]
        added = [words["live"].format(url=url), ""] if url else []
        if forms:
            added += [f"## {words['links']}", ""]
        added += [
            f"- [{_link_text(form.name)}]({self._pages_url}/runs/flow-run/{run_id})"
            for form, run_id in forms[:_MOST_LINKS]
        ]
        before, mark, after = text.partition("\n## ")
        return "\n".join([before, *added, mark + after])


def _link_text(text: str) -> str:
    """A bracket would end the link."""
    return markdown.escape(text.translate(str.maketrans("[]", "()")))
