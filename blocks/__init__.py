"""Prefect blocks, through which flows reach ltt."""

from long_term_task.blocks.ledger import Ledger
from long_term_task.blocks.resume_queue import ResumeQueue

__all__ = ["Ledger", "ResumeQueue"]
