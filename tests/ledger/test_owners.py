"""Each piece of state is written by one module."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("ledger", "src", "flows", "blocks", "deployments", "templates")
OWNERS = {
    "intent": {"ledger/lifecycle/intent.py"},
    "waiting_for": {"ledger/lifecycle/waiting.py"},
    "paused_by": {"ledger/lifecycle/tasks.py"},
    "paused_until": {"ledger/lifecycle/tasks.py"},
    "applied_timezone": {"ledger/lifecycle/rescheduling.py"},
    "deleted_at": {"ledger/lifecycle/tasks.py"},
    "queued_at": {"ledger/execution/places.py"},
    "branch": {"ledger/execution/trees.py"},
    "diff_digest": {"ledger/execution/diffs.py"},
    "open_span": {"ledger/execution/diffs.py"},
    "run_id": {"ledger/execution/runs.py"},
    "orphaned": {"ledger/lifecycle/cycles.py"},
    "report_due_at": {"ledger/lifecycle/cycles.py"},
    "next_slot_at": {"ledger/lifecycle/slots.py"},
    "due_slot_at": {"ledger/lifecycle/slots.py"},
    # A queue item's, a seen item's and a flow run's.
    "state": {
        "ledger/resume/queue.py",
        "ledger/execution/novelty.py",
        "deployments/service/worker.py",
    },
    # A goal's; a finding's as it is recorded, and afterwards.
    "status": {
        "ledger/plans/graph.py",
        "ledger/knowledge/findings.py",
        "ledger/knowledge/revising.py",
    },
}


def written(source):
    """The attributes set by an assignment, `setattr` or an UPDATE, other than on `self`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name("self")):
                pass
            case ast.Attribute(attr=name, ctx=ast.Store()):
                yield name
            case ast.Call(func=ast.Name("setattr"), args=[_, ast.Constant(name), _]):
                yield name
            case ast.Call(func=ast.Attribute(attr="values"), keywords=keywords):
                yield from (keyword.arg for keyword in keywords)


def test_state_is_written_only_by_its_owner():
    writers = {name: set() for name in OWNERS}
    for path in (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        file = path.relative_to(ROOT).as_posix()
        if not file.startswith("ledger/transfer/"):  # An import builds its rows from outside.
            for name in writers.keys() & written(path.read_text(encoding="utf-8")):
                writers[name].add(file)
    assert writers == OWNERS


@pytest.mark.parametrize(
    "source",
    [
        "task.intent = None",
        "a.b, tasks[0].intent = 1, 2",
        "setattr(task, 'intent', None)",
        "update(Task).values(intent=None)",
    ],
)
def test_each_way_of_writing_is_seen(source):
    assert "intent" in written(source)
