"""What users write: task files, schedules and notification targets."""
