"""Describes the table that an apply with --create-tables has made, for the oracle."""

import re
from dataclasses import replace

from cases import Case, CheckError, Column, Table
from clients import Client
from column_type import ColumnType, Database, Family, get_decimal_range, get_integer_range
from program import Result, normalize_message

# The first pattern that matches the start of a declared type gives its family.
FAMILY_PATTERNS = {
    r".* text$|text|longtext|varchar|character varying": Family.TEXT,
    r"bool|tinyint\(1\)": Family.BOOLEAN,
    r"interval": Family.OPAQUE,
    r"(small|big)?int": Family.INTEGER,
    r"numeric|decimal": Family.DECIMAL,
    r"double": Family.DOUBLE,
    r"real|float": Family.SINGLE,
    r"bytea|blob|longblob|varbinary": Family.BINARY,
    r"bit": Family.BITS,
    r"json": Family.JSON,
    r"timestamp|datetime": Family.TIMESTAMP,
    r"date": Family.DATE,
    r"time": Family.TIME,
    r"$": Family.ANY,
}
INTEGER_BITS = {"smallint": 16, "bigint": 64}
MAX_BIT_COUNT = 64
NARROW_COLUMN_PATTERN = re.compile("too long|more decimal places|more digits|finer fraction")


def parse_type(database: Database, declaration: str) -> ColumnType:
    """The result is irregular unless the declaration gives every limit of the type."""
    text = declaration.lower()
    matches = (family for pattern, family in FAMILY_PATTERNS.items() if re.match(pattern, text))
    family = next(matches, Family.OPAQUE)
    if database == Database.SQLITE:
        family = {"real": Family.DOUBLE, "json text": Family.JSON}.get(text, family)
    column_type = ColumnType(database, declaration, family, is_regular=False)
    arguments = [int(number) for number in re.findall(r"\d+", text)]
    if family == Family.INTEGER:
        bit_count = INTEGER_BITS.get(re.match(r"\w+", text)[0], 32)
        limits = get_integer_range(
            64 if database == Database.SQLITE else bit_count, is_signed="unsigned" not in text
        )
        return replace(column_type, is_regular=True, **limits)
    if family == Family.DECIMAL and arguments:
        return replace(column_type, is_regular=True, **get_decimal_range(*arguments))
    if family in (Family.TEXT, Family.BINARY):
        return replace(column_type, is_regular=True, length=arguments[0] if arguments else None)
    if family == Family.BITS:
        return replace(column_type, length=arguments[0] if arguments else MAX_BIT_COUNT)
    return column_type


def describe_created_table(case: Case, source: Client, target: Client) -> Table | None:
    """Returns None if the apply has not created the table."""
    source_types = source.read_declared_types(case.source)
    columns = []
    for name, declaration in target.read_declared_types(case.target).items():
        is_same = case.source.database == case.target.database and declaration == source_types[name]
        column_type = (
            case.source.get_column(name).type
            if is_same
            else parse_type(case.target.database, declaration)
        )
        columns.append(Column(name, column_type, is_nullable=name not in case.source.key))
    if not columns:
        return None
    expected_names = [c.name for c in case.source.columns if c.name != case.omitted_column]
    if [column.name for column in columns] != expected_names:
        raise CheckError("--create-tables made other columns than the source's", repr(columns))
    return replace(case.target, columns=tuple(columns), key=case.source.key)


def check_wide_columns(case: Case, result: Result) -> None:
    """Only SQLite can hold a value that exceeds its column's declared type."""
    reason = result.error_message
    # MariaDB limits a key to 3,072 bytes.
    is_long_key = case.target.database == Database.MARIADB and any(
        re.search(f"column .{re.escape(name)}. ", reason) for name in case.source.key
    )
    if (
        case.source.database != Database.SQLITE
        and not is_long_key
        and NARROW_COLUMN_PATTERN.search(reason)
    ):
        raise CheckError(f"--create-tables made a narrow column: {normalize_message(reason)}")
