"""What the manual says a plan allows, worked out from `describe()` without the ledger's rules."""

SETTLED = ("done", "dropped")


def is_complete(shown):
    return all(goal["status"] in SETTLED for goal in shown["goals"])


def ancestors(goals, goal):
    parents = {each["id"]: each for each in goals}
    while goal := parents.get(goal["parent_id"]):
        yield goal


def family(goals, goal):
    """The goal and all below it."""
    return [each for each in goals if goal in (each, *ancestors(goals, each))]


def needs(goals, goal, order):
    """The goals that this one names, or else in a sequence the sibling before it."""
    if goal["needs"] is not None:
        return [each for each in goals if each["id"] in goal["needs"]]
    earlier = [
        each for each in goals[: goals.index(goal)] if each["parent_id"] == goal["parent_id"]
    ]
    return earlier[-1:] if order == "sequence" else []


def has_unmet_needs(goals, goal, order):
    """Its own, or those of an open goal above it."""
    if goal["status"] in SETTLED:
        return False
    before = goal
    # In a sequence, a finished sibling passes on what it waited for.
    while (needed := needs(goals, before, order)) and before["needs"] is None:
        if needed[0]["status"] not in SETTLED:
            break
        before = needed[0]
    parent = next(ancestors(goals, goal), None)
    return any(each["status"] not in SETTLED for each in needed) or bool(
        parent and has_unmet_needs(goals, parent, order)
    )


def must_wait(shown, goal, unfinished_tasks):
    goals = shown["goals"]
    return (
        has_unmet_needs(goals, goal, shown["config"]["order"])
        or any(each["parent_id"] == goal["id"] and each["status"] not in SETTLED for each in goals)
        or any(
            each["goal_id"] == goal["id"] and each["id"] in unfinished_tasks
            for each in shown["subtasks"]
        )
    )


def refuses_report(shown, goal, action, unfinished_tasks):
    """A report with no claim."""
    status = goal["status"]
    if status in ("dropped", "in_progress"):
        return True
    if status != "done" and must_wait(shown, goal, unfinished_tasks):
        return True
    if action == "fail":
        return status in ("done", "failed")
    return (action == "approve") != (goal["kind"] == "approval")


def can_be_finished(goals, order):
    """Plays the plan through from the start."""
    started, ended = set(), set()
    for _ in range(2 * len(goals)):
        for goal in goals:
            if goal["parent_id"] in (None, *started) and all(
                each["id"] in ended for each in needs(goals, goal, order)
            ):
                started.add(goal["id"])
                if all(each["id"] in ended for each in goals if each["parent_id"] == goal["id"]):
                    ended.add(goal["id"])
    return len(ended) == len(goals)


def refuses_edit(shown, goal, change, other, leaving):
    """`leaving` has the ids of the goals that end with this cycle."""
    goals, order = shown["goals"], shown["config"]["order"]
    below = family(goals, goal)
    if change in ("add", "child"):
        return change == "child" and goal["status"] == "dropped"
    if change == "needs":
        goals = [each | {"needs": [other["id"]]} if each is goal else each for each in goals]
    elif change == "move":
        would_leave = other["id"] in leaving and goal["id"] not in leaving
        if other["status"] == "dropped" or other in below or would_leave:
            return True
        if goal["parent_id"] != other["id"]:
            goals = [*(g for g in goals if g is not goal), goal | {"parent_id": other["id"]}]
    elif change == "drop":
        if all(each in below or each["status"] == "dropped" for each in goals):
            return True
        if any(each["status"] == "done" for each in below):
            leaving = leaving | {each["id"] for each in below}
    else:
        if goal["status"] != "dropped" and not {"done", "failed"} & {g["status"] for g in below}:
            return True
        leaving = leaving - {each["id"] for each in (*below, *ancestors(goals, goal))}
    lasting = [each for each in goals if each["id"] not in leaving]
    return not (can_be_finished(goals, order) and can_be_finished(lasting, order))
