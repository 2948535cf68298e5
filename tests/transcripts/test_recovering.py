"""`recover` makes no item for work that isn't there."""

import json

import pytest

from long_term_task.ledger.errors import InvalidInputError


def said(role, text):
    return {"type": role, "message": {"role": role, "content": [{"type": "text", "text": text}]}}


def edits(count):
    calls = ({"type": "tool_use", "id": f"t{n}", "name": "Edit", "input": {}} for n in range(count))
    return [{"type": "assistant", "message": {"role": "assistant", "content": [c]}} for c in calls]


@pytest.fixture
def recover(manager, project):
    def recover(records):
        (project / "log.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))
        return manager.queue.recover("log.jsonl", "Carry on")

    return recover


def test_an_interrupted_request_is_over_once_small_jobs_have_been_finished_since(recover, manager):
    log = [said("user", "Please split the billing module."), *edits(5)]
    log.append(said("user", "[Request interrupted by user for tool use]"))
    for request, calls in (("Is the shim still needed?", 3), ("The logo is blurred.", 2)):
        log += [said("user", request), *edits(calls), said("assistant", "Done. The tests pass.")]
    answer = recover(log)
    assert answer["status"] == "skipped_finished" and "The logo is blurred." in answer["reason"]
    assert manager.queue.list()["count"] == 0


@pytest.mark.parametrize(
    "record",
    [
        {"type": "file-history-snapshot", "messageId": "m1", "snapshot": {"timestamp": "1"}},
        {"type": "permission-mode", "permissionMode": "default"},
        {"type": "queue-operation", "operation": "dequeue", "sessionId": "s"},
        {"type": "session", "id": "s", "cwd": "/project"},
        {"type": "summary", "summary": "A conversation's title", "leafUuid": "u"},
    ],
)
def test_bookkeeping_is_no_work(recover, manager, record):
    with pytest.raises(InvalidInputError, match="no readable conversation"):
        recover([record])
    assert manager.queue.list()["count"] == 0
