"""The Prefect flows that do ltt's work."""
