"""Read-only descriptions of tasks, for users."""
