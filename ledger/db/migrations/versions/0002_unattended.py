"""What release 1.1 stores. New columns are nullable, so existing rows stay as they are."""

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
    op.add_column("ltt_goals", sa.Column("question", sa.Integer(), nullable=True))
    op.add_column("ltt_findings", sa.Column("value_json", sa.Text(), nullable=True))
    op.add_column("ltt_findings", sa.Column("checked_by", sa.Text(), nullable=True))
    op.create_table(
        "ltt_questions",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("cycle", sa.Integer(), nullable=False),
        sa.Column("goal_key", sa.BigInteger(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("options", sa.JSON(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.Column("answered_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_questions_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "number", name=op.f("pk_ltt_questions")),
    )
