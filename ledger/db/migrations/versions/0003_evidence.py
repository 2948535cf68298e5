"""What release 2.0 stores."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("ltt_tasks", sa.Column("file", sa.Text(), nullable=True))
    op.add_column("ltt_tasks", sa.Column("overrides", sa.JSON(), nullable=True))
    op.add_column("ltt_tasks", sa.Column("shell", sa.JSON(), nullable=True))
    op.add_column("ltt_tasks", sa.Column("applied_timezone", sa.Text(), nullable=True))
    op.add_column("ltt_tasks", sa.Column("paused_until", sa.Double(), nullable=True))
    op.add_column("ltt_goals", sa.Column("written_keys", sa.JSON(), nullable=True))
    op.add_column("ltt_goals", sa.Column("defaults", sa.JSON(), nullable=True))
    op.add_column("ltt_cycles", sa.Column("added_goals", sa.Integer(), nullable=True))
    op.add_column("ltt_goals", sa.Column("added_by", sa.Text(), nullable=True))
    op.add_column("ltt_goals", sa.Column("confirmed_by", sa.Text(), nullable=True))
    op.add_column("ltt_goals", sa.Column("approved", sa.Text(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("cached_tokens", sa.BigInteger(), nullable=True))
    op.add_column("ltt_questions", sa.Column("about", sa.Text(), nullable=True))
    op.create_index(op.f("ix_ltt_events_name_at"), "ltt_events", ["name", "at"])
    _add_working_trees()
    _add_sources()
    _add_quotes_and_results()
    _add_spending()
    _allow_events_of_no_task()
    _add_chat_messages()
    _note_last_write()


def _add_working_trees() -> None:
    def of_task(table: str) -> sa.ForeignKeyConstraint:
        name = op.f(f"fk_{table}_task_id")
        return sa.ForeignKeyConstraint(["task_id"], ["ltt_tasks.id"], name=name, ondelete="CASCADE")

    op.add_column("ltt_tasks", sa.Column("branch", sa.JSON(), nullable=True))
    op.add_column("ltt_goals", sa.Column("diff_digest", sa.Text(), nullable=True))
    op.create_table(
        "ltt_diffs",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("cycle", sa.Integer(), nullable=False),
        sa.Column("goal_key", sa.BigInteger(), nullable=False),
        sa.Column("goal_id", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("tree", sa.Text(), nullable=True),
        sa.Column("before", sa.Text(), nullable=True),
        sa.Column("after", sa.Text(), nullable=True),
        sa.Column("head", sa.Text(), nullable=True),
        sa.Column("open_span", sa.JSON(), nullable=True),
        sa.Column("files", sa.JSON(), nullable=False),
        sa.Column("patch", sa.Text(), nullable=False),
        sa.Column("is_exact", sa.Boolean(), nullable=False),
        sa.Column("has_secrets", sa.Boolean(), nullable=False),
        sa.Column("put_back", sa.JSON(), nullable=False),
        sa.Column("put_back_patch", sa.Text(), nullable=False),
        sa.Column("shared_with", sa.JSON(), nullable=False),
        sa.Column("mixed", sa.JSON(), nullable=False),
        sa.Column("commit_id", sa.Text(), nullable=True),
        sa.Column("missing", sa.Text(), nullable=True),
        sa.Column("saved", sa.Text(), nullable=True),
        of_task("ltt_diffs"),
        sa.PrimaryKeyConstraint("task_id", "cycle", "goal_key", name=op.f("pk_ltt_diffs")),
    )
    op.create_index(op.f("ix_ltt_diffs_updated_at"), "ltt_diffs", ["updated_at"])
    op.create_table(
        "ltt_turns",
        sa.Column("goal_key", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("tree", sa.Text(), nullable=False),
        sa.Column("is_exclusive", sa.Boolean(), nullable=False),
        sa.Column("place", sa.JSON(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        of_task("ltt_turns"),
        sa.PrimaryKeyConstraint("goal_key", name=op.f("pk_ltt_turns")),
    )


def _add_sources() -> None:
    op.create_table(
        "ltt_sources",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("goal_id", sa.Text(), nullable=False),
        sa.Column("cycle", sa.Integer(), nullable=False),
        sa.Column("has_news", sa.Boolean(), nullable=False),
        sa.Column("is_baseline", sa.Boolean(), nullable=False),
        sa.Column("broken_since", sa.Double(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("passed_over", sa.Text(), nullable=True),
        sa.Column("change_json", sa.Text(), nullable=True),
        sa.Column("latest_json", sa.Text(), nullable=True),
        sa.Column("settled_json", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_sources_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "key", name=op.f("pk_ltt_sources")),
    )
    op.create_index(op.f("ix_ltt_sources_task_id_goal_id"), "ltt_sources", ["task_id", "goal_id"])
    op.create_index(op.f("ix_ltt_sources_passed_over"), "ltt_sources", ["passed_over"])


def _add_quotes_and_results() -> None:
    op.add_column("ltt_goals", sa.Column("is_coming", sa.Boolean(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("wrote", sa.JSON(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("item", sa.Text(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("item_key", sa.Text(), nullable=True))
    op.add_column("ltt_attempts", sa.Column("is_delivered", sa.Boolean(), nullable=True))
    for name in ("newer_text", "scope", "quote", "evidence", "page"):
        op.add_column("ltt_findings", sa.Column(name, sa.Text(), nullable=True))
    op.add_column("ltt_findings", sa.Column("is_agents", sa.Boolean(), nullable=True))
    op.add_column("ltt_findings", sa.Column("passage", sa.JSON(), nullable=True))
    op.add_column("ltt_findings", sa.Column("read_at", sa.Double(), nullable=True))
    op.add_column("ltt_findings", sa.Column("gone_tick", sa.Integer(), nullable=True))
    op.create_table(
        "ltt_pages",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("goal_id", sa.Text(), nullable=True),
        sa.Column("cycle", sa.Integer(), nullable=True),
        sa.Column("read_at", sa.Double(), nullable=False),
        sa.Column("value_json", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f("fk_ltt_pages_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("task_id", "key", name=op.f("pk_ltt_pages")),
    )
    op.create_index(op.f("ix_ltt_pages_task_id_address"), "ltt_pages", ["task_id", "address"])
    op.create_index(op.f("ix_ltt_pages_task_id_goal_id"), "ltt_pages", ["task_id", "goal_id"])


def _add_spending() -> None:
    op.create_table(
        "ltt_spending",
        sa.Column("at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.Column("unpriced_runs", sa.Integer(), nullable=False),
        sa.Column("unpriced_tokens", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("at", name=op.f("pk_ltt_spending")),
    )
    op.execute(
        "INSERT INTO ltt_spending SELECT CAST(started_at AS BIGINT) / 900 * 900, "
        "coalesce(sum(usd), 0), coalesce(sum(tokens), 0), coalesce(sum(agent_runs), 0), "
        "coalesce(sum(CASE WHEN usd IS NULL THEN agent_runs END), 0), "
        "coalesce(sum(CASE WHEN usd IS NULL THEN tokens END), 0) "
        "FROM ltt_attempts WHERE usd > 0 OR tokens > 0 OR agent_runs > 0 GROUP BY 1"
    )


def _allow_events_of_no_task() -> None:
    if op.get_bind().dialect.name != "sqlite":
        for table in ("ltt_events", "ltt_outbox"):
            op.alter_column(table, "task_id", nullable=True)
        return
    # SQLite rebuilds a table. That would empty the outbox, and give deleted events' ids out again.
    op.execute("CREATE TEMP TABLE kept_outbox AS SELECT * FROM ltt_outbox")
    op.execute("CREATE TEMP TABLE kept_id AS SELECT * FROM sqlite_sequence WHERE name='ltt_events'")
    op.execute("DELETE FROM ltt_outbox")
    with op.batch_alter_table("ltt_events", table_kwargs={"sqlite_autoincrement": True}) as events:
        events.alter_column("task_id", nullable=True)
    with op.batch_alter_table("ltt_outbox") as outbox:
        outbox.alter_column("task_id", nullable=True)
    op.execute("DELETE FROM sqlite_sequence WHERE name = 'ltt_events'")
    for table, kept in (("ltt_outbox", "kept_outbox"), ("sqlite_sequence", "kept_id")):
        op.execute(f"INSERT INTO {table} SELECT * FROM {kept}")
        op.execute(f"DROP TABLE {kept}")


def _add_chat_messages() -> None:
    table = "ltt_chat_messages"
    op.create_table(
        table,
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=True),
        sa.Column("sent_at", sa.Double(), nullable=False),
        sa.Column("is_used", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["task_id"], ["ltt_tasks.id"], name=op.f(f"fk_{table}_task_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("code", name=op.f(f"pk_{table}")),
    )
    for column in ("task_id", "sent_at"):
        op.create_index(op.f(f"ix_{table}_{column}"), table, [column])


def _note_last_write() -> None:
    """Format 1 didn't, and without it a clock that was set back goes unnoticed."""
    op.execute(
        "INSERT INTO ltt_settings (name, value) SELECT 'last_write_at', CAST(at AS TEXT) "
        "FROM ltt_events WHERE id = (SELECT max(id) FROM ltt_events) ON CONFLICT DO NOTHING"
    )
