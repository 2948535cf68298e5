"""A task's goals: their graph, and changes to it."""
