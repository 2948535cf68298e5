"""Columns for unattended runs and agents. All are nullable, so existing rows stay as they are."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("ltt_tasks", sa.Column("queued_at", sa.Double(), nullable=True))
    op.add_column("ltt_runs", sa.Column("renew_by", sa.Double(), nullable=True))
    op.add_column("ltt_runs", sa.Column("is_unattended", sa.Boolean(), nullable=True))
    op.add_column("ltt_cycles", sa.Column("warned_limits", sa.JSON(), nullable=True))
    op.add_column("ltt_goals", sa.Column("deferred_for", sa.Text(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("deferred_for", sa.Text(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("session", sa.JSON(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("usd", sa.Double(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("tokens", sa.BigInteger(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("agent_runs", sa.Integer(), nullable=True))
