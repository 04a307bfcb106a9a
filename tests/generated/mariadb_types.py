"""The column types of MariaDB and MySQL."""

from functools import cache, partial

from column_type import (
    ColumnType,
    Database,
    Expression,
    Family,
    get_decimal_range,
    get_integer_range,
)
from samples import INET_SAMPLES, LABEL_SETS, UUID_SAMPLES

make_type = partial(ColumnType, Database.MARIADB)
make_text = partial(make_type, family=Family.TEXT, is_loose=True)
make_large = partial(make_type, counts_bytes=True, is_keyable=False)
make_opaque = partial(make_type, family=Family.OPAQUE, is_regular=False)

INTEGER = make_type("int", Family.INTEGER, **get_integer_range(32))
INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
LARGE_LENGTHS = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1, "long": 2**32 - 1}
TIME_RANGE = {"minimum": -3020399, "maximum": 3020399}


def make_labelled(family: Family, labels: tuple[str, ...]) -> ColumnType:
    literals = ",".join("'" + label.replace("'", "''") + "'" for label in labels)
    return make_type(f"{family}({literals})", family, labels=labels, is_loose=True)


def make_binary_object(sql: str, *expressions: str) -> ColumnType:
    samples = tuple(map(Expression, expressions))
    return make_type(sql, Family.BINARY, samples=samples, is_regular=False, is_keyable=False)


COMMON_TYPES = (
    *(make_type(name, Family.INTEGER, **get_integer_range(n)) for name, n in INTEGER_BITS.items()),
    *(
        make_type(f"{name} unsigned", Family.INTEGER, **get_integer_range(n, is_signed=False))
        for name, n in INTEGER_BITS.items()
    ),
    make_type("int(6) zerofill", Family.INTEGER, **get_integer_range(32, is_signed=False)),
    make_type("year", Family.INTEGER, minimum=1901, maximum=2155, scale=0, is_regular=False),
    *(
        make_type(f"decimal({p},{s})", Family.DECIMAL, **get_decimal_range(p, s))
        for p, s in ((5, 2), (20, 0), (65, 30), (4, 4))
    ),
    make_type("float", Family.SINGLE),
    make_type("double", Family.DOUBLE),
    make_type("float(7,2)", Family.SINGLE, is_regular=False, **get_decimal_range(7, 2)),
    make_type("double(12,4)", Family.DOUBLE, is_regular=False, **get_decimal_range(12, 4)),
    make_type("boolean", Family.BOOLEAN, scale=0, samples=("0", "1", "1", "2", "-1")),
    *(make_text(f"varchar({n})", length=n) for n in (3, 40, 300)),
    *(make_text(f"char({n})", length=n, is_fixed=True) for n in (2, 12)),
    make_text("varchar(40) CHARACTER SET latin1", length=40, max_code_point=127),
    make_text("varchar(40) CHARACTER SET utf8mb3", length=40, max_code_point=0xFFFF),
    make_text("varchar(40) CHARACTER SET utf16", length=40),
    make_text("varchar(40) COLLATE utf8mb4_bin", length=40),
    *(make_large(f"{size}text", Family.TEXT, length=n) for size, n in LARGE_LENGTHS.items()),
    *(make_large(f"{size}blob", Family.BINARY, length=n) for size, n in LARGE_LENGTHS.items()),
    *(make_labelled(family, s) for family in (Family.ENUM, Family.SET) for s in LABEL_SETS),
    *(make_type(f"varbinary({n})", Family.BINARY, length=n) for n in (4, 40)),
    make_type("binary(4)", Family.BINARY, length=4, is_fixed=True),
    make_binary_object("point", "POINT(1.5, -2)"),
    make_binary_object("geometry", "POINT(0, 0)", "ST_GeomFromText('LINESTRING(0 0,1 1)')"),
    *(make_type(f"bit({n})", Family.BITS, length=n, is_fixed=True) for n in (1, 8, 12, 64)),
    make_type("json", Family.JSON, is_keyable=False),
    make_type("date", Family.DATE),
    *(make_type(f"time({s})", Family.TIME, scale=s, **TIME_RANGE) for s in (0, 3, 6)),
    *(make_type(f"datetime({s})", Family.TIMESTAMP, scale=s) for s in (0, 3, 6)),
    *(
        make_type(f"timestamp({s})", Family.TIMESTAMP, scale=s, minimum=1, maximum=2**31 - 1)
        for s in (0, 6)
    ),
)


@cache
def get_types(*, is_mysql: bool) -> tuple[ColumnType, ...]:
    collation = "utf8mb4_0900_bin" if is_mysql else "utf8mb4_nopad_bin"
    exact_text = make_type(f"varchar(60) COLLATE {collation}", Family.TEXT, length=60)
    if is_mysql:
        vector = make_binary_object("vector(3)", "STRING_TO_VECTOR('[1,2.5,-3]')")
        return (*COMMON_TYPES, exact_text, vector)
    return (
        *COMMON_TYPES,
        exact_text,
        make_opaque("uuid", samples=UUID_SAMPLES),
        make_opaque("inet4", samples=INET_SAMPLES[:1]),
        make_opaque("inet6", samples=INET_SAMPLES[1:]),
    )
