"""The one formula for a pause that grows."""


def backoff(first: float, failures: int, longest: float) -> float:
    """The pause after this many failures in a row: `first`, and then twice as long each time."""
    return min(first * 2.0 ** min(failures - 1, 64), longest)
