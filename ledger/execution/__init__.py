"""Work on goals: runs, claims, attempts and their results."""
