"""Ordinary, edge and invalid values. The oracle reads back what the database stored for them."""

import json
from decimal import Decimal
from random import Random

from column_type import FLOAT_FAMILIES, ColumnType, Database, Expression, Family, Sample

LABEL_SETS = (("red", "green", "blue"), ("5", "3", "1"), ("a b", "é", "it's", "true"))
UUID_SAMPLES = (
    "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "00000000-0000-0000-0000-000000000000",
    "123E4567-E89B-12D3-A456-426614174000",
)
INET_SAMPLES = ("192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1")

# fmt: off
INTEGERS = (
    "0", "1", "2", "-1", "5", "7", "70", "127", "128", "255", "256", "2026", "32768", "16777217",
    "1704103200000",
    "20260101", "2147483648", "9007199254740993", "-9223372036854775808", "18446744073709551615",
)
FRACTIONS = (
    "0.1", "1.5", "-2.25", "12.50", "1.005", "0.00001", "999.995", "1.0", "0.30000000000000004",
    "123456.789", "3.141592653589793238462643", "-0.0", "1e22", "1e-7",
)
FLOATS = ("3.4028235e38", "1e-45", "1.1754944e-38", "1.2345678", "8.589973e9")
DOUBLES = ("1.7976931348623157e308", "5e-324", "2.2250738585072014e-308", "1e23", "1e39", "1e-50")
NON_FINITE = ("NaN", "Infinity", "-Infinity")
TEXTS = (
    "", " ", "a", "A", "a ", " a", "ab", "abc", "abc   ", "AUSTRIA", "é", "ß", "日本語", "😀",
    "it's", 'say "x"', "back\\slash", "\\x61", "a\nb", "a\r\n", "\t", "\x01", "a\x00b", "\ufeffa",
    "\\N", "NULL", "null", "true", "007", "7", "7.0", "1e3", "YQ==", "{a,b}", "?", "%s", "a,b",
    '{"a":1}', "2026-01-01", "x" * 41, "é" * 200, "y" * 70000,
)
BINARIES = (
    b"", b"a", b"abcd", b"Main_Page", b"\x00", b"a\x00\x00\x00", b"\xff\xfe", b"\xc3\xa9", b"7",
    b"\\x61", b"a ", b'{"a":1}', b"\xed\xa0\x80", bytes(range(256)), b"z" * 70000,
)
JSON_TEXTS = (
    "null", "true", "false", "1", "123", '"123"', "1.50", "1e2", '"abc"', '""', '"null"', "{}",
    "[]", '{"a":1}', '{"b": [1, null], "a": {"c": "é"}}', '{"a":1,"a":2}', "[1,2]", "[1e-5]",
    '["a",null]', "[[1,2],[3,4]]", "12345678901234567890.123456789", '"2026-01-01"',
    '"\\ud83d\\ude00"', '"a\\u0000b"', '{"a":\n1}', '"a\\nb"', " [1] ",
)
DATES = ("2026-01-01", "2024-02-29", "1970-01-01", "1969-12-31", "0001-01-01", "9999-12-31",
         "1582-10-10", "2038-01-20")
TIMES = ("00:00:00", "12:34:56", "23:59:59", "23:59:59.999999", "01:02:03.5", "01:02:03.120",
         "24:00:00")
TIMESTAMPS = (
    "2026-01-01 09:30:00", "2026-01-01 00:00:00", "2026-12-31 23:59:59.999999",
    "2026-06-15 12:00:00.5", "1970-01-01 00:00:00", "1969-12-31 23:59:59.25",
    "2038-01-19 03:14:07", "2038-01-19 03:14:08", "0001-01-01 00:00:00", "9999-12-31 23:59:59",
)
SAMPLES_BY_FAMILY = {
    Family.INTEGER: INTEGERS,
    Family.DECIMAL: INTEGERS + FRACTIONS * 2,
    Family.SINGLE: INTEGERS[:8] + FRACTIONS + FLOATS,
    Family.DOUBLE: INTEGERS + FRACTIONS * 2 + FLOATS + DOUBLES,
    Family.BOOLEAN: ("0", "1"),
    Family.TEXT: TEXTS,
    Family.BINARY: BINARIES,
    Family.JSON: JSON_TEXTS,
    Family.DATE: DATES,
    Family.TIME: TIMES,
    Family.TIMESTAMP: TIMESTAMPS,
    Family.ANY: TEXTS,
}
SAMPLES_BY_DATABASE = {
    (Database.POSTGRES, Family.DECIMAL): ("NaN",),
    (Database.POSTGRES, Family.SINGLE): NON_FINITE,
    (Database.POSTGRES, Family.DOUBLE): NON_FINITE,
    (Database.POSTGRES, Family.DATE): ("infinity", "0044-03-15 BC", "12345-01-01"),
    (Database.POSTGRES, Family.TIMESTAMP): (
        "-infinity", "0044-03-15 12:00:00 BC", "2026-01-01 00:30:00+05:30"),
    (Database.MARIADB, Family.DATE): ("0000-00-00", "2026-00-10"),
    (Database.MARIADB, Family.TIME): ("838:59:59", "-01:02:03.5"),
    (Database.MARIADB, Family.TIMESTAMP): ("0000-00-00 00:00:00",),
    (Database.SQLITE, Family.JSON): ('{"a":1}] "rest', "{a:1}"),
    (Database.SQLITE, Family.DATE): ("2026-02-30",),
    (Database.SQLITE, Family.TIMESTAMP): (
        "2026-01-01T09:30:00Z", "2026-01-01 00:30:00+05:30", "2026-12-31 23:59:59.999999999"),
}
# Text that is invalid, or not canonical, for a column of the family.
NUMBER_SPELLINGS = (
    "007", "+7", " 7", "7 ", "7.0", "1e3", "12abc", "0x10", "1,000", "", "1.5", "NaN",
)
SPELLINGS_BY_FAMILY = {
    Family.INTEGER: NUMBER_SPELLINGS,
    Family.DECIMAL: (*NUMBER_SPELLINGS, ".5", "1e-30", "1e400"),
    Family.SINGLE: NUMBER_SPELLINGS + DOUBLES,
    Family.DOUBLE: (*NUMBER_SPELLINGS, "1e400", "1e-400"),
    Family.BOOLEAN: ("true", "false", "t", "FALSE", "yes", "2", "", "maybe"),
    Family.ENUM: ("2", "0", "RED", "red ", "", "purple", "e"),
    Family.SET: ("2", "blue,red", "red,red", "RED", "red,purple", "red, blue"),
    Family.BITS: ("2", "101", "", "00000101"),
    Family.JSON: ("abc", '{"a":1}"text', "{a:1}", "[1,]", "", "01", "NaN", "\x0c1"),
    Family.DATE: ("2026-02-30", "2026-01-01 09:30:00", "2026-01-01T00:00:00Z", "0000-00-00",
                  "2026-01-01T00:00:00+02:00", "2026-01-01x", ""),
    Family.TIME: ("25:00:00", "12:00", "12:00:00.1234567", "12:00:00+02", "12:61:00",
                  "2026-01-01 09:30:00"),
    Family.TIMESTAMP: ("2026-12-31T23:59:59.999999999Z", "2026-01-01T00:30:00+05:30", "2026-01-01",
                       "2026-02-30 00:00:00", "2026-01-01T09:30:00.120000000Z",
                       "2026-01-01 09:30:00 junk", "2026-01-01T09:30"),
}
# fmt: on


def is_storable(sample: Sample, column_type: ColumnType) -> bool:
    """Estimates whether an INSERT accepts sample. A wrong estimate only costs a row."""
    if isinstance(sample, bytes):
        return len(sample) <= (column_type.length or len(sample))
    if column_type.database == Database.POSTGRES:
        if "\x00" in sample or (column_type.family == Family.JSON and "u0000" in sample):
            return False
        if sample == "NaN":
            return column_type.is_regular
    if column_type.family == Family.TEXT:
        return len(sample) <= (column_type.length or len(sample))
    is_number = column_type.family in (Family.INTEGER, Family.DECIMAL, *FLOAT_FAMILIES)
    if is_number and column_type.maximum is not None:
        return column_type.minimum <= Decimal(sample) <= column_type.maximum
    return True


def quote_element(sample: Sample, null_text: str) -> str:
    if sample is None:
        return null_text
    text = f"\\x{sample.hex()}" if isinstance(sample, bytes) else sample
    return '"' + text[:300].replace("\\", "\\\\").replace('"', '\\"') + '"'


def generate_container(random: Random, column_type: ColumnType, generate_element) -> str:
    """Returns PostgreSQL's text for an array, range or composite."""

    def generate_text(element_type: ColumnType, null_text: str = "") -> str:
        is_null = random.random() < 0.15
        return quote_element(None if is_null else generate_element(random, element_type), null_text)

    first = column_type.elements[0]
    if column_type.family == Family.COMPOSITE:
        return f"({','.join(map(generate_text, column_type.elements))})"
    if column_type.family == Family.RANGE:
        bound = generate_text(first)
        return random.choice((f"[{bound},)", f"(,{bound})", f"[{bound},{bound}]", "empty"))
    items = [generate_text(first, "NULL") for _ in range(random.randrange(4))]
    text = "{" + ",".join(items) + "}"
    if not items:
        return text
    return random.choice((text, text, text, f"{{{text},{text}}}", f"[0:{len(items) - 1}]={text}"))


def generate_bits(random: Random, column_type: ColumnType) -> str:
    length = column_type.length if column_type.is_fixed else random.randint(1, column_type.length)
    number = random.choice((0, 1, 5, 97, 2**length - 1, random.getrandbits(length))) % 2**length
    digits = f"{number:0{length}b}"
    return Expression(f"b'{digits}'") if column_type.database == Database.MARIADB else digits


def generate_sample(random: Random, column_type: ColumnType) -> Sample:
    """Returns a value that a column of column_type can hold."""
    family = column_type.family
    if column_type.samples:
        return random.choice(column_type.samples)
    if column_type.elements:
        return generate_container(random, column_type, generate_sample)
    if family == Family.BITS:
        return generate_bits(random, column_type)
    if family == Family.ENUM:
        return random.choice(column_type.labels)
    if family == Family.SET:
        return ",".join(label for label in column_type.labels if random.random() < 0.5)
    if family in (Family.INTEGER, Family.DECIMAL) and column_type.maximum and random.random() < 0.2:
        return f"{Decimal(random.choice((column_type.minimum, column_type.maximum))):f}"
    if family in FLOAT_FAMILIES and column_type.is_regular and random.random() < 0.2:
        return repr(random.uniform(-1, 1) * 10.0 ** random.randint(-20, 20))
    candidates = SAMPLES_BY_FAMILY[family] + SAMPLES_BY_DATABASE.get(
        (column_type.database, family), ()
    )
    while not is_storable(sample := random.choice(candidates), column_type):
        pass
    return sample


def generate_spelling(random: Random, column_type: ColumnType) -> str:
    """Returns text for a source column whose target has column_type. Possibly invalid there."""
    if column_type.elements:
        text = generate_container(random, column_type, generate_spelling)
        if column_type.family == Family.ARRAY and random.random() < 0.2:
            return json.dumps([generate_spelling(random, column_type.elements[0])[:300]])
        return text
    if random.random() < 0.35:
        return random.choice(SPELLINGS_BY_FAMILY.get(column_type.family, TEXTS))
    sample = generate_sample(random, column_type)
    if isinstance(sample, bytes | Expression):
        return random.choice(TEXTS)
    return sample
