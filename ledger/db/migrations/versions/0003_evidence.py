"""What release 2.0 stores."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("ltt_tasks", sa.Column("file", sa.Text(), nullable=True))
    op.add_column("ltt_cycles", sa.Column("added_goals", sa.Integer(), nullable=True))
    op.add_column("ltt_goals", sa.Column("added_by", sa.Text(), nullable=True))
    op.add_column("ltt_goals", sa.Column("confirmed_by", sa.Text(), nullable=True))
    op.add_column("ltt_goals", sa.Column("approved", sa.Text(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("cached_tokens", sa.BigInteger(), nullable=True))
    op.add_column("ltt_questions", sa.Column("about", sa.Text(), nullable=True))
    op.create_index(op.f("ix_ltt_events_name_at"), "ltt_events", ["name", "at"])
    _note_last_write()


def _note_last_write() -> None:
    """Format 1 didn't, and without it a clock that was set back goes unnoticed."""
    op.execute(
        "INSERT INTO ltt_settings (name, value) SELECT 'last_write_at', CAST(at AS TEXT) "
        "FROM ltt_events WHERE id = (SELECT max(id) FROM ltt_events) ON CONFLICT DO NOTHING"
    )
