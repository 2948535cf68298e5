"""Deliver events from the outbox to their receivers."""
