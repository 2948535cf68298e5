"""The schema's history. Imported only when a ledger is new or behind."""

import threading
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

# Alembic keeps the migration in progress in module globals.
_one_at_a_time = threading.Lock()


def config_for(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: sa.Connection) -> None:
    """Runs inside the caller's transaction, so a migration happens whole or not at all."""
    with _one_at_a_time:
        command.upgrade(config_for(connection), "head")
