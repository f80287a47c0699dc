"""Connections, migrations and what differs between SQLite and PostgreSQL."""
