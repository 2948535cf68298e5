"""Columns for unattended runs. All are nullable, so existing rows stay as they are."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("ltt_tasks", sa.Column("queued_at", sa.Double(), nullable=True))
    op.add_column("ltt_runs", sa.Column("renew_by", sa.Double(), nullable=True))
    op.add_column("ltt_runs", sa.Column("is_unattended", sa.Boolean(), nullable=True))
