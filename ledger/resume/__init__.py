"""Interrupted work: the resume queue and agents' sessions."""
