"""Whether the database still has the triggers and unique keys with which it refuses a wrong write."""

from collections.abc import Iterator

from sqlalchemy import Connection, UniqueConstraint

from engine.store.columns import metadata

_APPEND_ONLY = {
    "sqlite": ("{}_no_update", "{}_no_delete", "{}_no_replace"),
    "postgresql": ("{}_append_only",),
}
# A trigger that is enabled for replicas only ("R") does not fire here.
_TRIGGERS = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'trigger'",
    "postgresql": "SELECT tgname FROM pg_trigger WHERE tgenabled IN ('O', 'A') AND pg_table_is_visible(tgrelid)",
}
# A row for each column of each unique key: the table, the key and the column.
_UNIQUE_KEYS = {
    "sqlite": """
        SELECT tables.name, keys.name, columns.name FROM sqlite_master AS tables,
            pragma_index_list(tables.name) AS keys, pragma_index_info(keys.name) AS columns
            WHERE tables.type = 'table' AND keys."unique" AND columns.name IS NOT NULL
        UNION SELECT tables.name, 'primary', columns.name FROM sqlite_master AS tables,
            pragma_table_info(tables.name) AS columns WHERE tables.type = 'table' AND columns.pk""",
    "postgresql": """
        SELECT relname, indexrelid::text, attname FROM pg_index JOIN pg_class ON pg_class.oid = indrelid
        JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
        WHERE indisunique AND indisvalid AND pg_table_is_visible(indrelid)""",
}


def missing_triggers(connection: Connection) -> list[str]:
    dialect = connection.dialect.name
    wanted = {name.format(table) for table in ("journal", "audit", "table_values") for name in _APPEND_ONLY[dialect]}
    wanted |= {"journal_open_period", "policies_version", "outbox_not_archived"}
    return sorted(wanted - set(connection.exec_driver_sql(_TRIGGERS[dialect]).scalars()))


def missing_unique_keys(connection: Connection) -> Iterator[str]:
    """Yields each primary or unique key that the database should have and lacks, as its table and columns."""
    keys: dict[tuple[str, str], set[str]] = {}
    for table_name, key_name, column_name in connection.exec_driver_sql(_UNIQUE_KEYS[connection.dialect.name]):
        keys.setdefault((table_name, key_name), set()).add(column_name)
    found = {(table_name, frozenset(columns)) for (table_name, _), columns in keys.items()}
    for table in metadata.sorted_tables:
        wanted = [table.primary_key.columns.keys()] if table.primary_key.columns else []
        wanted += [each.columns.keys() for each in table.constraints if isinstance(each, UniqueConstraint)]
        wanted += [index.columns.keys() for index in table.indexes if index.unique]
        for names in wanted:
            if (table.name, frozenset(names)) not in found:
                yield f"{table.name} ({', '.join(names)})"
