"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "ltt_records",
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("path", name=op.f("pk_ltt_records")),
    )
    op.create_table(
        "ltt_sessions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("in_turn", sa.Boolean(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=True),
        sa.Column("live_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ltt_sessions")),
    )
    op.create_table(
        "ltt_settings",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_ltt_settings")),
    )
    op.create_table(
        "ltt_tasks",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("deleted_at", sa.Double(), nullable=True),
        sa.Column("paused_by", sa.Text(), nullable=True),
        sa.Column("cycle", sa.Integer(), nullable=False),
        sa.Column("intent", sa.Text(), nullable=True),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("orphaned", sa.Boolean(), nullable=False),
        sa.Column("waiting_for", sa.Text(), nullable=True),
        sa.Column("report_due_at", sa.Double(), nullable=True),
        sa.Column("parent_id", sa.Text(), nullable=True),
        sa.Column("parent_cycle", sa.Integer(), nullable=True),
        sa.Column("parent_goal_key", sa.BigInteger(), nullable=True),
        sa.Column("has_subtasks", sa.Boolean(), nullable=False),
        sa.Column("next_slot_at", sa.Double(), nullable=True),
        sa.Column("due_slot_at", sa.Double(), nullable=True),
        sa.Column("deployment", sa.Text(), nullable=True),
        sa.Column("deployment_id", sa.Text(), nullable=True),
        sa.Column("total_steps", sa.Integer(), nullable=False),
        sa.Column("current_step", sa.Integer(), nullable=False),
        sa.Column("active_goals", sa.Integer(), nullable=False),
        sa.Column("failed_goals", sa.Integer(), nullable=False),
        sa.Column("findings_clock", sa.Integer(), nullable=False),
        sa.Column("is_failing", sa.Boolean(), nullable=False),
        sa.Column("retry_count", sa.Integer(), nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("last_end", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["parent_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_tasks_parent_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ltt_tasks")),
    )
    op.create_index(op.f("ix_ltt_tasks_active_goals"), "ltt_tasks", ["active_goals"], unique=False)
    op.create_index(op.f("ix_ltt_tasks_due_slot_at"), "ltt_tasks", ["due_slot_at"], unique=False)
    op.create_index(op.f("ix_ltt_tasks_intent"), "ltt_tasks", ["intent"], unique=False)
    op.create_index(op.f("ix_ltt_tasks_name"), "ltt_tasks", ["name"], unique=False)
    op.create_index(op.f("ix_ltt_tasks_next_slot_at"), "ltt_tasks", ["next_slot_at"], unique=False)
    op.create_index(op.f("ix_ltt_tasks_parent_id"), "ltt_tasks", ["parent_id"], unique=False)
    op.create_index(
        op.f("ix_ltt_tasks_report_due_at"), "ltt_tasks", ["report_due_at"], unique=False
    )
    op.create_index(op.f("ix_ltt_tasks_run_id"), "ltt_tasks", ["run_id"], unique=False)
    op.create_table(
        "ltt_attempts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("goal_key", sa.BigInteger(), nullable=False),
        sa.Column("goal_id", sa.Text(), nullable=False),
        sa.Column("goal_title", sa.Text(), nullable=False),
        sa.Column("cycle", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("idempotency_key", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=True),
        sa.Column("agent", sa.Text(), nullable=True),
        sa.Column("lease_until", sa.Double(), nullable=True),
        sa.Column("process_group", sa.JSON(), nullable=True),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("result_json", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_attempts_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ltt_attempts")),
    )
    op.create_index(
        op.f("ix_ltt_attempts_idempotency_key"), "ltt_attempts", ["idempotency_key"], unique=False
    )
    op.create_index(
        op.f("ix_ltt_attempts_task_id_goal_key"),
        "ltt_attempts",
        ["task_id", "goal_key"],
        unique=False,
    )
    op.create_index(
        op.f("ix_ltt_attempts_task_id_outcome"),
        "ltt_attempts",
        ["task_id", "outcome"],
        unique=False,
    )
    op.create_index(op.f("ix_ltt_attempts_token"), "ltt_attempts", ["token"], unique=True)
    op.create_table(
        "ltt_board",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.Column("data_json", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_board_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "agent_id", name=op.f("pk_ltt_board")),
    )
    op.create_table(
        "ltt_briefs",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("cycle", sa.Integer(), nullable=False),
        sa.Column("until_tick", sa.Integer(), nullable=False),
        sa.Column("published_at", sa.Double(), nullable=False),
        sa.Column("content", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_briefs_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "number", name=op.f("pk_ltt_briefs")),
    )
    op.create_table(
        "ltt_cycles",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=True),
        sa.Column("progress_at", sa.Double(), nullable=True),
        sa.Column("completed_at", sa.Double(), nullable=True),
        sa.Column("milestone", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_cycles_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "number", name=op.f("pk_ltt_cycles")),
    )
    op.create_table(
        "ltt_events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("data", sa.JSON(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_events_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ltt_events")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_ltt_events_task_id_id"), "ltt_events", ["task_id", "id"], unique=False)
    op.create_table(
        "ltt_findings",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.Column("of_number", sa.Integer(), nullable=True),
        sa.Column("certain", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("cycle", sa.Integer(), nullable=False),
        sa.Column("goal_id", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("added_tick", sa.Integer(), nullable=False),
        sa.Column("checked_tick", sa.Integer(), nullable=False),
        sa.Column("checked_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_findings_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "number", name=op.f("pk_ltt_findings")),
    )
    op.create_index(
        op.f("ix_ltt_findings_task_id_added_tick"),
        "ltt_findings",
        ["task_id", "added_tick"],
        unique=False,
    )
    op.create_index(
        op.f("ix_ltt_findings_task_id_status_digest"),
        "ltt_findings",
        ["task_id", "status", "digest"],
        unique=False,
    )
    op.create_index(
        op.f("ix_ltt_findings_task_id_status_key"),
        "ltt_findings",
        ["task_id", "status", "key"],
        unique=False,
    )
    op.create_index(
        op.f("ix_ltt_findings_task_id_status_number"),
        "ltt_findings",
        ["task_id", "status", "number"],
        unique=False,
    )
    op.create_table(
        "ltt_goals",
        sa.Column("key", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("parent_id", sa.Text(), nullable=True),
        sa.Column("position", sa.Double(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("blockers", sa.Integer(), nullable=False),
        sa.Column("open_children", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("handed_in", sa.Boolean(), nullable=False),
        sa.Column("announced", sa.Boolean(), nullable=False),
        sa.Column("run_count", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=True),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("usual_seconds", sa.Double(), nullable=True),
        sa.Column("result_json", sa.Text(), nullable=True),
        sa.Column("previous_json", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_goals_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_ltt_goals")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_ltt_goals_id_task_id"), "ltt_goals", ["id", "task_id"], unique=True)
    op.create_index(
        "ix_ltt_goals_ready",
        "ltt_goals",
        ["task_id", "status", "blockers", "open_children", "position"],
        unique=False,
    )
    op.create_index(
        op.f("ix_ltt_goals_task_id_kind"), "ltt_goals", ["task_id", "kind"], unique=False
    )
    op.create_index(
        op.f("ix_ltt_goals_task_id_parent_id"), "ltt_goals", ["task_id", "parent_id"], unique=False
    )
    op.create_index(
        op.f("ix_ltt_goals_task_id_position"), "ltt_goals", ["task_id", "position"], unique=False
    )
    op.create_table(
        "ltt_queue",
        sa.Column("key", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("title_digest", sa.Text(), nullable=False),
        sa.Column("context", sa.Text(), nullable=False),
        sa.Column("acceptance", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("not_before", sa.Double(), nullable=True),
        sa.Column("is_parked", sa.Boolean(), nullable=False),
        sa.Column("was_handed", sa.Boolean(), nullable=False),
        sa.Column("raised_on", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_queue_task_id"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_ltt_queue")),
    )
    op.create_index(op.f("ix_ltt_queue_id"), "ltt_queue", ["id"], unique=True)
    op.create_index(
        op.f("ix_ltt_queue_state_session"), "ltt_queue", ["state", "session"], unique=False
    )
    op.create_index(op.f("ix_ltt_queue_task_id"), "ltt_queue", ["task_id"], unique=False)
    op.create_index(op.f("ix_ltt_queue_title_digest"), "ltt_queue", ["title_digest"], unique=False)
    op.create_table(
        "ltt_runs",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("flow_run_id", sa.Text(), nullable=True),
        sa.Column("starter", sa.JSON(), nullable=False),
        sa.Column("executor", sa.JSON(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("lease_until", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("left_in_prefect", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_runs_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ltt_runs")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_ltt_runs_flow_run_id"), "ltt_runs", ["flow_run_id"], unique=False)
    op.create_index(
        op.f("ix_ltt_runs_left_in_prefect"), "ltt_runs", ["left_in_prefect"], unique=False
    )
    op.create_index(op.f("ix_ltt_runs_task_id"), "ltt_runs", ["task_id"], unique=False)
    op.create_table(
        "ltt_slots",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("cycle", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_slots_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "due_at", name=op.f("pk_ltt_slots")),
    )
    op.create_table(
        "ltt_waits",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("needed_id", sa.Text(), nullable=False),
        sa.Column("goal_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_waits_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "needed_id", "goal_id", name=op.f("pk_ltt_waits")),
    )
    op.create_table(
        "ltt_outbox",
        sa.Column("receiver", sa.Text(), nullable=False),
        sa.Column("event_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("target", sa.JSON(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("next_at", sa.Double(), nullable=False),
        sa.Column("tried_at", sa.Double(), nullable=True),
        sa.Column("sender", sa.JSON(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("gave_up_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["event_id"], ["ltt_events.id"], name=op.f("fk_ltt_outbox_event_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_outbox_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("receiver", "event_id", name=op.f("pk_ltt_outbox")),
    )
    op.create_index(op.f("ix_ltt_outbox_event_id"), "ltt_outbox", ["event_id"], unique=False)
    op.create_index(
        op.f("ix_ltt_outbox_gave_up_at_receiver_event_id"),
        "ltt_outbox",
        ["gave_up_at", "receiver", "event_id"],
        unique=False,
    )
    op.create_index(op.f("ix_ltt_outbox_task_id"), "ltt_outbox", ["task_id"], unique=False)
