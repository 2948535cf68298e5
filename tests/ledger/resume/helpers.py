def titles(queue, **options):
    return [item["title"] for item in queue.list(**options)["items"]]


def add(queue, *names, **fields):
    """Queues an item of each title, and returns their ids."""
    return [queue.add(name, f"Next step of {name}", **fields)["item"]["id"] for name in names]
