"""Alembic's entry point."""

from alembic import context

from long_term_task.ledger.db.models import Base
from long_term_task.ledger.db.store import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    version_table=VERSION_TABLE,
)
context.run_migrations()
