"""ltt's guarantees, checked against the evidence of one run of `make chaos`."""

import json
import math
from collections import defaultdict

from benchmarks.chaos_review import PROTECTED, SHARED, WRITTEN
from benchmarks.chaos_workload import SLOT_SECONDS


def violations(evidence):
    """Each way in which the evidence contradicts a guarantee."""
    yield from evidence["complaints"]
    for kind, text in evidence["acknowledged"]:
        if (copies := evidence["stored"][kind].count(text)) != 1:
            yield f"acknowledged write: the {kind} {text} is stored {copies} times"
    for note in evidence["journal"]:
        if note["what"] == "overlap" and note["holder"] not in evidence["frozen"]:
            yield f"overlap: two attempts at {note['task']}/{note['goal']}"
    yield from _of_restarts(evidence)
    for review in evidence["reviews"]:
        if "events" not in review:
            yield f"not completed: {review['name']} still waits for {review['waits_for']}"
            continue
        yield from _of_files(review)
        yield from _of_decisions(review, evidence["journal"])
    for task, slots in evidence["slots"].items():
        yield from _of_slots(task, slots, evidence["last_slot"])
    for task, status in evidence["tasks"].items():
        if status["status"] != "completed":
            yield f"not completed: {task} is {status['status']}"
            continue
        attempts = [each for each in evidence["attempts"] if each["task_id"] == task]
        last_cycle = status["goals"][0]["cycle"]
        for cycle in range(1, last_cycle + 1):
            results = {goal["id"]: goal["result"] for goal in status["goals"]}
            if cycle < last_cycle:
                done = [a for a in attempts if (a["cycle"], a["outcome"]) == (cycle, "done")]
                results = dict.fromkeys(results)
                results |= {each["goal_id"]: json.loads(each["result_json"]) for each in done}
            events = [each for each in evidence["events"][task] if each["data"]["cycle"] == cycle]
            yield from _of_goals(task, cycle, results, evidence)
            yield from _of_events(f"{task} in cycle {cycle}", list(results), events)


def _of_restarts(evidence):
    """A goal starts again only after a fault hit its last attempt, and an event says so.

    The ledger names each attempt's executor and the command that waited on it, also for an
    attempt that died before its handler could write a note.
    """
    processes, starts, hits = defaultdict(set), defaultdict(dict), []
    runs = {run["id"]: run for run in evidence["runs"]}
    for each in evidence["attempts"]:
        run, goal = runs[each["run_id"]], (each["task_id"], each["cycle"], each["goal_id"])
        processes[goal, each["number"]] |= {run["executor"]["pid"], run["starter"]["pid"]}
    for position, note in enumerate(evidence["journal"]):
        if note["what"] == "start" and "review" not in note:
            goal = note["task"], note["cycle"], note["goal"]
            processes[goal, note["attempt"]].add(note["pid"])
            starts[goal][note["attempt"]] = position
        elif note["what"] == "fault" and "pid" in note:
            hits.append((position, note["pid"]))
    reasons = defaultdict(list)
    for task, events in evidence["events"].items():
        for data in (each["data"] for each in events if each["event"] == "goal_restarted"):
            reasons[(task, data["cycle"], data["goal_id"]), data["attempt"]].append(data["reason"])

    restarts = {(goal, number) for goal, number in processes if number > 1}
    for goal, number in sorted(restarts | set(reasons)):
        name, given = "attempt {} at {}, cycle {}, {}".format(number, *goal), reasons[goal, number]
        if (goal, number) not in restarts:
            yield f"restart event: one tells of {name}, which never began"
            continue
        if len(given) != 1 or not given[0]:
            yield f"restart event: {name} has the reasons {given}, and should have one"
        began = min((at for n, at in starts[goal].items() if n >= number), default=math.inf)
        if not any(at < began and pid in processes[goal, number - 1] for at, pid in hits):
            yield f"healthy goal restarted: no fault hit the one before {name} ({given})"


def _of_files(review):
    """The checkpoints know the agent's changes from the owner's, across attempts and crashes."""
    name, before, after, diff = (review[key] for key in ("name", "before", "after", "diff"))
    if (listed := sorted(each["path"] for each in diff["files"])) != sorted(WRITTEN):
        yield f"checkpoint: the diff of {name} has {listed}"
    if (diff["added"], diff["removed"]) != (len(WRITTEN), 1):
        yield f"checkpoint: the diff of {name} has +{diff['added']} -{diff['removed']} lines"
    if PROTECTED not in diff["put_back"]:
        yield f"checkpoint: {name} doesn't say that its agent changed a protected file"
    due = before["files"] | dict.fromkeys(WRITTEN, review["mark"])
    due[SHARED] = before["files"][SHARED].replace("first", "agent")
    if wrong := _differing(after, before | {"files": due}):
        yield f"working tree: {name} ended with other than the approved work in {wrong}"
    if wrong := _differing(review.get("undone", before), before):
        yield f"undo: {name} was not as before in {wrong}"


def _differing(one, other):
    one, other = ({**each["files"], ".git": each["git"]} for each in (one, other))
    return sorted({path for path, _ in one.items() ^ other.items()})


def _of_decisions(review, journal):
    """Only a yes to the present work lets it go on, and each reply has its effect once."""
    name, events = review["name"], review["events"]
    notes = [note for note in journal if note.get("review") == review["task"]]
    order = [note.get("goal", "yes") for note in notes]
    if review["after_stale_yes"] == "done":
        yield f"approval: a yes to work that was undone counted in {name}"
    if "ship" in order[: order.index("yes")]:
        yield f"approval: {name} went on before the yes"
    for event, key, due in (
        ("question_answered", "answer", review["answer"]),
        ("owner_told", "text", review["instruction"]),
        ("goal_completed", "goal_id", "ok"),
    ):
        stored = [each["data"][key] for each in events if each["event"] == event]
        if stored.count(due) != 1 or (key == "answer" and len(stored) > 1):
            yield f"reply: {name} has {event} for {stored}, and should have it once for {due}"
    if (given := [each["answer"] for each in review["goals"]["pick"]["result"]]) != [
        review["answer"]
    ]:
        yield f"reply: the goal that asked in {name} was given {given}"


def _of_slots(task, slots, last):
    """Every hour from the first slot to the last is accounted for, and the schedule did fire."""
    recorded = sorted(round(slot["due_at"]) for slot in slots)
    due = range(min(recorded, default=last), last + 1, SLOT_SECONDS)
    if wrong := sorted(set(due) ^ set(recorded)):
        yield f"slot: the records of {task} and its schedule differ at {wrong}"
    if not any(slot["outcome"] == "ran" for slot in slots):
        yield f"slot: none of {task} ran"
    if skipped := [slot for slot in slots if slot["outcome"] == "skipped"]:
        yield f"slot: {task} skipped {skipped}, though nobody paused or cancelled it"


def _of_goals(task, cycle, results, evidence):
    notes = [n for n in evidence["journal"] if (n.get("task"), n.get("cycle")) == (task, cycle)]
    starts = [note for note in notes if note["what"] == "start"]
    for goal, result in results.items():
        name = f"{task}/{goal} in cycle {cycle}"
        tries = [note for note in starts if note["goal"] == goal]
        shown = {note["seen"].get(goal) for note in starts} - {None}
        if not any(note["what"] == "end" and note["mark"] == result for note in notes):
            yield f"false result: no handler of {name} ended with {result}"
        elif tries[-1]["mark"] != result or shown - {result}:
            yield f"run again: {name} started after it had finished"
        if result in evidence["frozen"]:
            yield f"frozen write: {name} has the result of an executor that had lost its lease"
        if len({note["key"] for note in tries}) > 1:
            yield f"idempotency key: it changed between attempts at {name}"


def _of_events(where, goals, events):
    def about(name):
        return [each["data"] for each in events if each["event"] == name]

    failures, orphanings = about("task_failed"), about("executor_orphaned")
    lost = [each["goal_id"] for each in failures if "executor was lost" in each["error"]]
    tries = [(each["goal_id"], each["attempt"]) for each in failures]
    for name, sent, due in (
        ("task_started", [1 for _ in about("task_started")], [1]),
        ("task_completed", [1 for _ in about("task_completed")], [1]),
        ("goal_completed", [each["goal_id"] for each in about("goal_completed")], goals),
        (
            "progress_milestone",
            [each["milestone_percent"] for each in about("progress_milestone")],
            [25, 50, 75, 100],
        ),
        ("task_failed", tries, set(tries)),
        ("executor_orphaned", [goal for each in orphanings for goal in each["goal_ids"]], lost),
    ):
        if sorted(sent) != sorted(due):
            yield f"once-only event: {where} sent {name} for {sent}, and not for {due}"
