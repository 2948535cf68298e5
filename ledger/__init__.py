"""All of ltt's state, and every rule about it.

A state change is a function that takes an open transaction and appends its own event. This
file imports nothing, so that the command-line client can load `workdir` without SQLAlchemy.
"""
