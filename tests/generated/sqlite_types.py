"""SQLite's declared column types. Outside a STRICT table, a column can hold any value."""

from functools import partial

from column_type import (
    ColumnType,
    Database,
    Expression,
    Family,
    get_decimal_range,
    get_integer_range,
)

make_type = partial(ColumnType, Database.SQLITE)

INTEGER = make_type("INTEGER", Family.INTEGER, **get_integer_range(64))
STRICT_TYPE_NAMES = ("INTEGER", "INT", "REAL", "TEXT", "BLOB")

TYPES = (
    INTEGER,
    make_type("INT", Family.INTEGER, **get_integer_range(64)),
    make_type("BIGINT", Family.INTEGER, **get_integer_range(64)),
    make_type("NUMERIC", Family.DECIMAL),
    make_type("DECIMAL(10,2)", Family.DECIMAL, **get_decimal_range(10, 2)),
    make_type("REAL", Family.DOUBLE),
    make_type("DOUBLE", Family.DOUBLE),
    make_type("BOOLEAN", Family.BOOLEAN),
    make_type("TEXT", Family.TEXT),
    make_type("CLOB", Family.TEXT),
    make_type("VARCHAR(12)", Family.TEXT, length=12),
    make_type("TEXT COLLATE NOCASE", Family.TEXT, is_loose=True),
    make_type("TEXT COLLATE RTRIM", Family.TEXT, is_loose=True),
    make_type("BLOB", Family.BINARY),
    make_type("JSON", Family.JSON, is_keyable=False),
    make_type("DATE", Family.DATE),
    make_type("TIME", Family.TIME, minimum=0, maximum=86399),
    make_type("DATETIME", Family.TIMESTAMP),
    make_type("TIMESTAMP", Family.TIMESTAMP),
    make_type("", Family.ANY),
)

# A value of each storage class, and text that is not UTF-8.
DYNAMIC_SAMPLES = (
    *map(Expression, ("7", "-9223372036854775808", "1.5", "0.1", "1e300", "9e999", "2.0")),
    Expression("CAST(X'61FF' AS TEXT)"),
    *("abc", "", "7", "1.50", "YQ==", "true", '{"a":1}', "2026-01-01"),
    *(b"", b"a", b"\xff\x00"),
)
