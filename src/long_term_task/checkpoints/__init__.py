"""What goals do to a git working tree: recording it, guarding it, committing it and undoing it."""
