"""Prefect blocks, through which flows reach ltt."""

from long_term_task.blocks.ledger import Ledger

__all__ = ["Ledger"]
