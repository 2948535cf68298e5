"""What a task has found out: findings, how they compare, and briefs."""
