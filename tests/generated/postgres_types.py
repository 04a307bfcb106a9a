"""PostgreSQL's column types."""

from dataclasses import replace
from functools import partial
from random import Random

from column_type import ColumnType, Database, Family, get_decimal_range, get_integer_range
from samples import INET_SAMPLES, LABEL_SETS, UUID_SAMPLES

make_type = partial(ColumnType, Database.POSTGRES)

INTEGER = make_type("integer", Family.INTEGER, **get_integer_range(32))
TEXT = make_type("text", Family.TEXT)
NUMERIC = make_type("numeric", Family.DECIMAL)
TIME_RANGE = {"minimum": 0, "maximum": 86400}


def make_opaque(sql: str, *samples: str, is_keyable: bool = False, **fields) -> ColumnType:
    return make_type(
        sql, Family.OPAQUE, samples=samples, is_keyable=is_keyable, is_regular=False, **fields
    )


def make_timestamp(name: str, scale: int) -> ColumnType:
    return make_type(f"{name}({scale})", Family.TIMESTAMP, scale=scale, base_sql=name)


def make_range(sql: str, element: ColumnType) -> ColumnType:
    return make_type(sql, Family.RANGE, elements=(element,), is_keyable=False)


def make_enum(index: int, labels: tuple[str, ...]) -> ColumnType:
    literals = ", ".join("'" + label.replace("'", "''") + "'" for label in labels)
    setup = (f"CREATE TYPE enum_{index} AS ENUM ({literals})",)
    return make_type(f"enum_{index}", Family.ENUM, labels=labels, setup=setup)


INTERVALS = ("1 day", "-1 year 2 mons", "00:00:01.5", "1 mon -1 days +00:00:00.000001", "36:00:00")

TYPES = (
    make_type("smallint", Family.INTEGER, **get_integer_range(16)),
    INTEGER,
    make_type("bigint", Family.INTEGER, **get_integer_range(64)),
    make_type("oid", Family.INTEGER, is_regular=False, **get_integer_range(32, is_signed=False)),
    NUMERIC,
    *(
        make_type(
            f"numeric({p},{s})", Family.DECIMAL, base_sql="numeric", **get_decimal_range(p, s)
        )
        for p, s in ((5, 2), (20, 0), (38, 10), (4, 4), (5, -2))
    ),
    make_type("money", Family.DECIMAL, is_regular=False, **get_decimal_range(18, 2)),
    make_type("real", Family.SINGLE),
    make_type("double precision", Family.DOUBLE),
    make_type("boolean", Family.BOOLEAN),
    TEXT,
    make_type("varchar", Family.TEXT),
    make_type('text COLLATE "C"', Family.TEXT),
    *(make_type(f"varchar({n})", Family.TEXT, length=n) for n in (3, 40)),
    *(
        make_type(f"char({n})", Family.TEXT, length=n, is_fixed=True, is_loose=True)
        for n in (2, 12)
    ),
    make_type("name", Family.TEXT, length=63, counts_bytes=True, is_regular=False),
    make_type('"char"', Family.TEXT, length=1, max_code_point=127, is_regular=False),
    *(make_enum(index, labels) for index, labels in enumerate(LABEL_SETS)),
    make_type("bytea", Family.BINARY),
    *(make_type(f"bit({n})", Family.BITS, length=n, is_fixed=True) for n in (1, 8, 64)),
    make_type("varbit(12)", Family.BITS, length=12),
    make_type("json", Family.JSON, is_keyable=False),
    make_type("jsonb", Family.JSON, is_keyable=False),
    make_type("date", Family.DATE),
    *(make_type(f"time({s})", Family.TIME, scale=s, base_sql="time", **TIME_RANGE) for s in (0, 6)),
    make_type(
        "timetz",
        Family.TIME,
        scale=6,
        is_regular=False,
        is_keyable=False,
        samples=("12:00:00+02", "00:30:00.5+05:30", "23:59:59+00"),
        **TIME_RANGE,
    ),
    *(make_timestamp(name, s) for name in ("timestamp", "timestamptz") for s in (0, 3, 6)),
    make_range("numrange", NUMERIC),
    make_range("tsrange", make_timestamp("timestamp", 6)),
    make_range("tstzrange", make_timestamp("timestamptz", 6)),
    make_opaque("uuid", *UUID_SAMPLES, is_keyable=True),
    make_opaque("inet", *INET_SAMPLES, "10.1.2.3/8", is_keyable=True),
    make_opaque("cidr", "10.0.0.0/8", "2001:db8::/32"),
    make_opaque("macaddr", "08:00:2b:01:02:03", "0800.2B01.0203"),
    make_opaque("macaddr8", "08:00:2b:01:02:03:04:05"),
    make_opaque("interval", *INTERVALS),
    make_opaque("interval(0)", *INTERVALS, base_sql="interval"),
    make_opaque("interval year to month", *INTERVALS, base_sql="interval"),
    make_opaque("xml", "<a b='1'>é&amp;</a>", "text", "<a/><b/>"),
    make_opaque("point", "(1.5,-2)", "(0.1,1e300)"),
    make_opaque("line", "{1,-1,0}"),
    make_opaque("lseg", "[(0,0),(1,1)]"),
    make_opaque("box", "(1,1),(0,0)"),
    make_opaque("path", "[(0,0),(1,1)]", "((0,0),(1,1),(2,0))"),
    make_opaque("polygon", "((0,0),(1,1),(2,0))"),
    make_opaque("circle", "<(0,0),1.5>"),
    make_opaque("tsvector", "'a':1 'b c':2A", "fat cat"),
    make_opaque("tsquery", "a & !b"),
    make_opaque("jsonpath", "$.a[*] ? (@ > 1)"),
    make_opaque("pg_lsn", "16/B374D848", "0/0"),
    make_opaque("int4range", "[1,5]", "empty", "(,3)"),
    make_opaque("int8range", "[1,9223372036854775807)"),
    make_opaque("daterange", "[2026-01-01,2026-02-01)", "[2026-01-01,infinity)"),
    make_opaque("int4multirange", "{[1,3),[5,7)}", "{}"),
)


def make_array(element: ColumnType) -> ColumnType:
    return make_type(
        f"{element.sql}[]",
        Family.ARRAY,
        elements=(element,),
        setup=element.setup,
        is_keyable=False,
        base_sql=f"{element.base_sql or element.sql}[]",
    )


def make_domain(random: Random, base: ColumnType) -> ColumnType:
    name = f"domain_{random.randrange(10**6)}"
    has_check = random.random() < 0.2
    check = " CHECK (length(VALUE::text) <> 1)" if has_check else ""
    return replace(
        base,
        sql=name,
        base_sql=base.base_sql or base.sql,
        setup=(*base.setup, f"CREATE DOMAIN {name} AS {base.sql}{check}"),
        is_regular=base.is_regular and not has_check,
    )


def make_composite(random: Random, first: ColumnType) -> ColumnType:
    name = f"composite_{random.randrange(10**6)}"
    return make_type(
        name,
        Family.COMPOSITE,
        elements=(first, TEXT),
        setup=(*first.setup, f"CREATE TYPE {name} AS (a {first.sql}, b text)"),
        is_keyable=False,
    )


def is_element_type(column_type: ColumnType) -> bool:
    """An array of box has another delimiter, and COLLATE cannot precede brackets."""
    return column_type.sql != "box" and "COLLATE" not in column_type.sql
