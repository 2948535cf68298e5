"""Short ways to read a task."""


def ready(task):
    return [goal["id"] for goal in task.next()]


def statuses(task):
    return {goal["id"]: goal["status"] for goal in task.describe()["goals"]}


def goals(*ids):
    return [{"id": each} for each in ids]


def claim(task, **options):
    return task.next(claim=True, **options)[0]["claim"]
