"""Approvals, the history of runs and engines, incidents, and an audit entry's host, login and approver."""

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER, INSTANT, SERIAL, index

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for name in ("host", "login", "approver"):
        op.add_column("audit", sa.Column(name, sa.Text))
    op.add_column("book_state", sa.Column("rules_are_live", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("occurrences", sa.Column("noticed_at", INSTANT))
    op.add_column("occurrences", sa.Column("waited_for", sa.Text))
    index("occurrences_by_time", "occurrences", "due_at", "id")
    _approvals()
    _logbook()


def _approvals() -> None:
    op.create_table(
        "approval_policy",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("approvers", "actions")),
        sa.Column("expire_hours", sa.Integer, nullable=False),
    )
    op.create_table(
        "approval_requests",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("state", IDENTIFIER, nullable=False),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("action", "words", "texts", "command", "asker", "reason", "effect", "digest")
        ),
        *(sa.Column(name, INSTANT, nullable=False) for name in ("asked_at", "expires_at")),
        sa.Column("decided_at", INSTANT),
        *(sa.Column(name, sa.Text) for name in ("decided_by", "decision_reason", "outcome")),
    )
    index("approval_requests_open", "approval_requests", "id", where="state IN ('pending', 'emergency')")
    op.create_table(
        "approval_files",
        sa.Column("request_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("field", IDENTIFIER, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )


def _logbook() -> None:
    op.create_table(
        "run_history",
        sa.Column("id", SERIAL, primary_key=True),
        *(sa.Column(name, IDENTIFIER, nullable=False) for name in ("token", "kind", "outcome")),
        sa.Column("effective_date", sa.Date),
        *(sa.Column(name, sa.Text) for name in ("jurisdiction", "subject", "reason", "stopped")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("actor", "host", "counts", "accounts")),
        sa.Column("by_engine", sa.Boolean, nullable=False),
        *(sa.Column(name, INSTANT) for name in ("due_at", "finished_at")),
        *(sa.Column(name, INSTANT, nullable=False) for name in ("started_at", "updated_at")),
    )
    index("run_history_by_date", "run_history", "effective_date")
    index("run_history_by_time", "run_history", "updated_at")
    op.create_table(
        "engine_lives",
        sa.Column("id", IDENTIFIER, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        *(sa.Column(name, INSTANT, nullable=False) for name in ("started_at", "ended_at")),
        sa.Column("died", sa.Boolean, nullable=False),
    )
    op.create_table(
        "incidents",
        sa.Column("id", SERIAL, primary_key=True),
        *(sa.Column(name, IDENTIFIER, nullable=False) for name in ("item", "job", "kind")),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("reportable", sa.Boolean, nullable=False),
        sa.Column("effective_date", sa.Date),
        sa.Column("opened_at", INSTANT, nullable=False),
        sa.Column("cleared_at", INSTANT),
        *(sa.Column(name, sa.Text) for name in ("subject", "remedy_words", "caused_by", "quieted_by", "mended_by")),
    )
    index("incidents_open_once", "incidents", "item", unique=True, where="cleared_at IS NULL")
    index("incidents_reported_once", "incidents", "item", unique=True, where="reportable")
    index("incidents_by_end", "incidents", "cleared_at")
