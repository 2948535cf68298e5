"""A task over time: its cycles, schedule slots, subtasks and pauses."""
