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
    op.add_column("ltt_findings", sa.Column("may_replace", sa.Integer(), nullable=True))
    op.add_column("ltt_findings", sa.Column("checked_by", sa.Text(), nullable=True))
    op.add_column("ltt_goals", sa.Column("has_failed", sa.Boolean(), nullable=True))
    op.add_column("ltt_goals", sa.Column("item_id", sa.Text(), nullable=True))
    op.add_column("ltt_goals", sa.Column("item_json", sa.Text(), nullable=True))
    op.add_column("ltt_goals", sa.Column("is_ticked", sa.Boolean(), nullable=True))
    op.add_column("ltt_goals", sa.Column("is_leaving", sa.Boolean(), nullable=True))
    op.add_column("ltt_goals", sa.Column("comes_before", sa.Text(), nullable=True))
    op.add_column("ltt_goals", sa.Column("comes_after", sa.Text(), nullable=True))
    op.add_column("ltt_tasks", sa.Column("has_batches", sa.Boolean(), nullable=True))
    op.add_column("ltt_tasks", sa.Column("python", sa.Text(), nullable=True))
    op.create_index(op.f("ix_ltt_goals_task_id_item_id"), "ltt_goals", ["task_id", "item_id"])
    op.create_index(op.f("ix_ltt_goals_has_failed_task_id"), "ltt_goals", ["has_failed", "task_id"])
    op.create_table(
        "ltt_seen",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("item_json", sa.Text(), nullable=True),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("failed_cycle", sa.Integer(), nullable=True),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_seen_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "source", "digest", name=op.f("pk_ltt_seen")),
    )
    op.create_index(
        op.f("ix_ltt_seen_state_task_id_source"), "ltt_seen", ["state", "task_id", "source"]
    )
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
