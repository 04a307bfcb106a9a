"""The SQL that creates and changes the tables of a case."""

from cases import ROW_ID, Change, Column, ForeignKey, Table
from column_type import Database, Expression, Sample
from features import get_features, has_auxiliary_table

LONG_LITERAL_LENGTH = 1000
PARTITION_NAMES = ("part_0", "part_1")


def quote_name(database: Database, name: str) -> str:
    quote = "`" if database == Database.MARIADB else '"'
    return quote + name.replace(quote, quote * 2) + quote


def quote_names(database: Database, names) -> str:
    return ", ".join(quote_name(database, name) for name in names)


def quote_table(table: Table) -> str:
    parts = (table.schema, table.name)
    return ".".join(quote_name(table.database, part) for part in parts if part)


def format_table_name(table: Table) -> str:
    """Returns the name for qbridge's --table."""
    return "items" if (table.schema, table.name) == (None, "items") else quote_table(table)


def format_repetition(database: Database, sample: str | bytes) -> str:
    """Returns a short expression for a long sample that repeats one ASCII character."""
    is_binary = isinstance(sample, bytes)
    character = sample[:1].decode() if is_binary else sample[0]
    if database == Database.SQLITE:
        text = f"printf('%.*c', {len(sample)}, '{character}')"
        return f"CAST({text} AS BLOB)" if is_binary else text
    text = f"repeat('{character}', {len(sample)})"
    return f"{text}::bytea" if is_binary and database == Database.POSTGRES else text


def format_literal(database: Database, sample: Sample) -> str:
    if sample is None:
        return "NULL"
    if isinstance(sample, Expression):
        return sample
    if len(sample) > LONG_LITERAL_LENGTH and len(set(sample)) == 1:
        return format_repetition(database, sample)
    if isinstance(sample, bytes):
        return f"'\\x{sample.hex()}'" if database == Database.POSTGRES else f"X'{sample.hex()}'"
    quoted = "'" + sample.replace("'", "''") + "'"
    if sample.isprintable() and (database != Database.MARIADB or "\\" not in sample):
        return quoted
    if database == Database.POSTGRES:
        escaped = quoted.replace("\\", "\\\\")
        return "E" + "".join(c if c.isprintable() else f"\\u{ord(c):04x}" for c in escaped)
    literal = f"X'{sample.encode().hex()}'"
    return f"_utf8mb4 {literal}" if database == Database.MARIADB else f"CAST({literal} AS TEXT)"


def format_column(table: Table, column: Column, *, has_virtual_columns: bool) -> str:
    clause = column.clause if has_virtual_columns else column.clause.replace("VIRTUAL", "STORED")
    nullability = "" if column.is_nullable else f"NOT NULL{table.conflict_clause}"
    parts = (quote_name(table.database, column.name), column.type.sql, nullability, clause)
    return " ".join(part for part in parts if part)


def format_foreign_key(database: Database, key: ForeignKey) -> str:
    parent = f"{quote_table(key.parent)} ({quote_names(database, key.parent_columns)})"
    columns = quote_names(database, key.columns)
    return f"FOREIGN KEY ({columns}) REFERENCES {parent} ON DELETE {key.delete_action}"


def format_parent_join(table: Table) -> str:
    """Returns a derived table with the row ids of each row of table and of its parent."""
    database, key = table.database, table.foreign_key
    condition = " AND ".join(
        f"p.{quote_name(database, parent_name)} = c.{quote_name(database, name)}"
        for name, parent_name in zip(key.columns, key.parent_columns, strict=True)
    )
    tables = f"{quote_table(table)} c JOIN {quote_table(key.parent)} p ON {condition}"
    return f"(SELECT c.{ROW_ID}, p.{ROW_ID} AS parent FROM {tables}) links"


def format_create_table(table: Table, *, has_virtual_columns: bool) -> list[str]:
    database, name, features = table.database, quote_table(table), get_features(table)
    key = quote_names(database, table.key)
    definitions = [
        format_column(table, column, has_virtual_columns=has_virtual_columns)
        for column in table.columns
    ]
    if table.key:
        definitions.append(f"{table.key_constraint} ({key}){table.conflict_clause}")
    for column_name in table.unique_columns:
        definitions.append(f"UNIQUE ({quote_name(database, column_name)}){table.conflict_clause}")
    if table.foreign_key and table.foreign_key.delete_action:
        definitions.append(format_foreign_key(database, table.foreign_key))
    definitions += [feature.table_constraint for feature in features if feature.table_constraint]
    options = ", ".join(f.table_options[database] for f in features if database in f.table_options)

    statements = [f"CREATE SCHEMA {quote_name(database, table.schema)}"] if table.schema else []
    statements += dict.fromkeys(sql for column in table.columns for sql in column.type.setup)
    statements.append(
        f"CREATE TABLE {name} ({', '.join(definitions)}) {options.format(key=key)}".rstrip()
    )
    if database == Database.POSTGRES and "partitions" in table.features:
        statements += (
            f"CREATE TABLE {part} PARTITION OF {name} FOR VALUES WITH (MODULUS 2, REMAINDER {i})"
            for i, part in enumerate(PARTITION_NAMES)
        )
    return statements


def format_insert(table: Table, cells: dict[str, Sample], verb: str = "INSERT") -> str:
    database = table.database
    literals = ", ".join(format_literal(database, cell) for cell in cells.values())
    has_identity = any("ALWAYS AS IDENTITY" in column.clause for column in table.columns)
    overriding = " OVERRIDING SYSTEM VALUE" if has_identity else ""
    names = quote_names(database, cells)
    return f"{verb} INTO {quote_table(table)} ({names}){overriding} VALUES ({literals})"


def format_features(table: Table) -> list[str]:
    return [
        statement.replace("{table}", quote_table(table))
        for feature in get_features(table)
        for statement in feature.statements.get(table.database, ())
    ]


def format_grants(table: Table, role: str) -> list[str]:
    """Grants role the rights on table, and if has_extra_grants the rights that the manual adds."""
    rights = "SELECT, INSERT, UPDATE, DELETE"
    statements = [f"GRANT {rights} ON {quote_table(table)} TO {role}"]
    if table.database == Database.MARIADB:
        statements.append(f"GRANT CREATE, {rights} ON qbridge_marker TO {role}")
        if table.has_extra_grants:
            statements.append(f"GRANT REFERENCES ON *.* TO {role}")
            statements.append(f"GRANT TRIGGER ON {quote_table(table)} TO {role}")
        return statements
    schema = quote_name(table.database, table.schema or "public")
    statements.append(f"GRANT USAGE ON SCHEMA {schema} TO {role}")
    statements.append(f"GRANT USAGE, CREATE ON SCHEMA public TO {role}")
    statements += (
        f"GRANT {rights} ON {name} TO {role}"
        for name in ("related", "audit")
        if has_auxiliary_table(table, name)
    )
    if table.is_owned_by_role:
        partitions = PARTITION_NAMES if "partitions" in table.features else ()
        statements += (
            f"ALTER TABLE {name} OWNER TO {role}" for name in (quote_table(table), *partitions)
        )
    if table.has_extra_grants:
        statements.append(f"GRANT TRIGGER, TRUNCATE ON {quote_table(table)} TO {role}")
        statements.append(f"GRANT ALL ON ALL SEQUENCES IN SCHEMA {schema} TO {role}")
    return statements


def format_change(table: Table, change: Change) -> str:
    database, name = table.database, quote_table(table)
    condition = f"WHERE {ROW_ID} = {change.row_id}"
    match change.operation:
        case "update" if change.cells:
            assignments = ", ".join(
                f"{quote_name(database, column_name)} = {format_literal(database, cell)}"
                for column_name, cell in change.cells.items()
            )
            return f"UPDATE {name} SET {assignments} {condition}"
        case "replace" if database != Database.POSTGRES:
            return format_insert(table, change.cells, "REPLACE")
        case "insert" | "replace":
            return format_insert(table, change.cells)
        case "swap":
            return f"UPDATE {name} SET {ROW_ID} = 3 - {ROW_ID} WHERE {ROW_ID} IN (1, 2)"
        case "truncate":
            return f"DELETE FROM {name}" if database == Database.SQLITE else f"TRUNCATE {name}"
        case _:
            return f"DELETE FROM {name} {condition}"
