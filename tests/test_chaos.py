"""The short form of `make chaos`, and proof that each of its checks can fail."""

import copy
import json
import os
import subprocess
import sys

import pytest

from benchmarks.chaos_checks import violations
from benchmarks.chaos_faults import SHARES
from benchmarks.chaos_review import PROTECTED, SHARED, WRITTEN
from benchmarks.chaos_site import ROOT
from benchmarks.chaos_workload import HANDLER
from tests.support import wait_for

pytestmark = pytest.mark.postgres


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_guarantees_hold_under_every_kind_of_fault(tmp_path):
    # In a process of its own, whose descendants are all the run's and none of them pytest's.
    program = (
        "import json, pathlib, sys; from benchmarks import chaos; out = pathlib.Path(sys.argv[1])"
        "\n(out / 'evidence').write_text(json.dumps(chaos.run(out, 'postgres', 1, 24, 400)))"
    )
    argv = [sys.executable, "-c", program, tmp_path]
    subprocess.run(argv, cwd=ROOT, check=True)
    evidence = json.loads((tmp_path / "evidence").read_text())
    assert list(violations(evidence)) == []
    assert evidence["faults"].keys() == SHARES.keys()

    for expected, spoil in (*spoilers(evidence), *review_spoilers(evidence)):
        spoil(spoiled := copy.deepcopy(evidence))
        assert [each for each in violations(spoiled) if each.startswith(expected)], expected


def spoilers(evidence):
    """Changes to the evidence of a real run, each as a broken guarantee would leave it."""
    scheduled = next(iter(evidence["slots"]))
    task, status = next(
        each for each in evidence["tasks"].items() if each[0] not in evidence["slots"]
    )
    mark = status["goals"][0]["result"]
    start = next(note for note in evidence["journal"] if note.get("mark") == mark)
    kind, text = evidence["acknowledged"][0]
    completed = next(e for e in evidence["events"][task] if e["event"] == "task_completed")
    restarted, restart = next(
        (name, event)
        for name, events in evidence["events"].items()
        for event in events
        if event["event"] == "goal_restarted"
    )
    unfounded = restart | {"data": restart["data"] | {"attempt": 999}}
    slot = evidence["slots"][scheduled][0]

    def change_slots(e, outcome):
        e["slots"][scheduled] = [each | {"outcome": outcome} for each in e["slots"][scheduled]]

    def drop_faults(e, kind):
        e["journal"] = [note for note in e["journal"] if note.get("kind") != kind]

    def delay_faults(e):
        e["journal"].sort(key=lambda note: note["what"] == "fault")

    return [
        ("healthy goal restarted", lambda e: drop_faults(e, "handler")),
        ("healthy goal restarted", lambda e: drop_faults(e, "service")),
        ("healthy goal restarted", delay_faults),
        ("restart event", lambda e: e["events"][restarted].remove(restart)),
        ("restart event", lambda e: e["events"][restarted].append(restart)),
        ("restart event", lambda e: e["events"][restarted].append(unfounded)),
        ("slot: the records", lambda e: e.update(last_slot=e["last_slot"] + 3600)),
        ("slot: the records", lambda e: e["slots"][scheduled].append(slot | {"due_at": 0})),
        ("slot: none", lambda e: change_slots(e, "merged")),
        (f"slot: {scheduled} skipped", lambda e: change_slots(e, "skipped")),
        ("acknowledged write", lambda e: e["stored"][kind].remove(text)),
        ("run again", lambda e: e["journal"].append(start | {"mark": "later"})),
        ("idempotency key", lambda e: e["journal"].insert(0, start | {"key": "another"})),
        ("overlap", lambda e: e["journal"].append(start | {"what": "overlap", "holder": mark})),
        ("frozen write", lambda e: e["frozen"].append(mark)),
        ("false result", lambda e: e["tasks"][task]["goals"][0].update(result="made up")),
        ("not completed", lambda e: e["tasks"][task].update(status="orphaned")),
        ("once-only event", lambda e: e["events"][task].append(completed)),
        ("once-only event", lambda e: e["events"][task].remove(completed)),
    ]


def review_spoilers(evidence):
    index, real = next(each for each in enumerate(evidence["reviews"]) if "undone" in each[1])
    ship = next(n for n in evidence["journal"] if n.get("goal") == "ship")
    answered, told = (
        next(each for each in real["events"] if each["event"] == name)
        for name in ("question_answered", "owner_told")
    )

    def review(e):
        return e["reviews"][index]

    return [
        ("not completed", lambda e: review(e).pop("events")),
        ("checkpoint", lambda e: review(e)["diff"]["files"].pop()),
        ("checkpoint", lambda e: review(e)["diff"].update(added=len(WRITTEN) + 1)),
        ("checkpoint", lambda e: review(e)["diff"].update(put_back=[])),
        ("working tree", lambda e: review(e)["after"]["files"].update({PROTECTED: "loosened"})),
        ("working tree", lambda e: review(e)["after"].update(git="another index")),
        ("undo", lambda e: review(e)["undone"]["files"].update({WRITTEN[-1]: "left over"})),
        ("undo", lambda e: review(e)["undone"]["files"].update({SHARED: "first\n"})),
        ("approval: a yes", lambda e: review(e).update(after_stale_yes="done")),
        ("approval: review", lambda e: e["journal"].insert(0, ship)),
        ("reply", lambda e: review(e)["events"].remove(answered)),
        ("reply", lambda e: review(e)["events"].append(told)),
        ("reply", lambda e: review(e)["goals"]["pick"].update(result=[])),
    ]


def test_the_handler_notices_an_attempt_that_overlaps_it(project):
    (project / "input").write_text('{"results": {}}')
    names = ("LTT_TASK_ID", "LTT_GOAL_ID", "LTT_IDEMPOTENCY_KEY", "LTT_OUTPUT")
    env = os.environ | dict.fromkeys(names, "x") | {"LTT_INPUT": "input"}
    env |= {"LTT_CYCLE": "1", "LTT_ATTEMPT": "1"}
    argv, journal = [sys.executable, "-c", HANDLER], project / "journal"
    with subprocess.Popen([*argv, "120"], env=env) as first:
        try:
            wait_for(lambda: journal.exists() and journal.read_text())
            subprocess.run([*argv, "0"], env=env, check=True)
        finally:
            first.kill()
    held, overlap, *_ = map(json.loads, journal.read_text().splitlines())
    assert (overlap["what"], overlap["holder"]) == ("overlap", held["mark"])
