"""Whether a value plainly fits a column, so that rejecting the value is a fault.

False means only that the oracle accepts a rejection. A stored value is checked by equality.py.
"""

import re
from dataclasses import replace
from decimal import Decimal

from column_type import (
    FLOAT_FAMILIES,
    INSTANT_FAMILIES,
    NUMBER_FAMILIES,
    ColumnType,
    Database,
    Family,
)
from equality import decode_utf8, get_number, has_correct_last_digit, is_free_text
from values import (
    PLAIN_TEXT,
    SECONDS_PER_DAY,
    Kind,
    Value,
    convert_json_scalar,
    decode_structured_text,
    get_shortest_decimal,
    parse_instant,
    parse_json,
    round_to_float,
)

PORTABLE_INSTANTS = (parse_instant("1000-01-01"), parse_instant("9999-12-31 23:59:59"))
# The storage classes that a SQLite column of each family is declared for.
DECLARED_KINDS = {
    **dict.fromkeys(NUMBER_FAMILIES, (Kind.NUMBER,)),
    **dict.fromkeys(INSTANT_FAMILIES, (Kind.INSTANT,)),
    Family.BOOLEAN: (Kind.BOOLEAN,),
    Family.TEXT: (Kind.TEXT,),
    Family.BINARY: (Kind.BINARY,),
    Family.JSON: (Kind.JSON,),
    Family.TIME: (Kind.TIME,),
    Family.ANY: (Kind.NUMBER, Kind.TEXT, Kind.BINARY),
}


def is_valid(value: Value) -> bool:
    """False for what SQLite or a non-strict MariaDB session stores against a column's type."""
    column_type = value.type
    if column_type.database == Database.POSTGRES:
        return True
    if column_type.family == Family.ENUM:
        return value.text in column_type.labels
    if column_type.family == Family.BOOLEAN and column_type.database == Database.MARIADB:
        return True
    if value.kind == Kind.INSTANT and value.text.startswith("0000"):
        return False
    return value.kind in DECLARED_KINDS.get(column_type.family, (value.kind,))


def is_in_range(number: Decimal, column_type: ColumnType) -> bool:
    return column_type.maximum is None or column_type.minimum <= number <= column_type.maximum


def fits_scale(number: Decimal, column_type: ColumnType) -> bool:
    return column_type.scale is None or number.scaleb(column_type.scale) % 1 == 0


def fits_float(value: Value, family: Family) -> bool:
    number = get_number(value)
    if get_shortest_decimal(number, family) != number:
        return False
    if value.type.family == family:
        return True
    if number == number.to_integral_value():
        return Decimal(round_to_float(number, family)) == number
    return has_correct_last_digit(Decimal(f"{number:f}"), round_to_float(number, family))


def fits_number(value: Value, column_type: ColumnType) -> bool:
    number, family = get_number(value), column_type.family
    if not number.is_finite():
        is_unbounded = family in NUMBER_FAMILIES and column_type.maximum is None
        return is_unbounded and column_type.database == Database.POSTGRES
    is_integral = number == number.to_integral_value()
    if family == Family.BOOLEAN:
        return number in (0, 1)
    if family == Family.BITS:
        is_integer = value.kind == Kind.NUMBER and value.type.family == Family.INTEGER
        return is_integer and column_type.is_fixed and 0 <= number < 2**column_type.length
    if family in FLOAT_FAMILIES:
        return fits_float(value, family)
    if family not in (Family.INTEGER, Family.DECIMAL, Family.ANY):
        return False
    is_stored_as_double = column_type.database == Database.SQLITE and not (
        is_integral and abs(number) < (2**63 if value.type.family == Family.INTEGER else 2**53)
    )
    if is_stored_as_double and not fits_float(value, Family.DOUBLE):
        return False
    return is_in_range(number, column_type) and fits_scale(number, column_type)


def fits_characters(text: str, column_type: ColumnType) -> bool:
    if "\x00" in text or max(map(ord, text), default=0) > column_type.max_code_point:
        return False
    length = len(text.encode()) if column_type.counts_bytes else len(text)
    return length <= (column_type.length or length)


def fits_bytes(content: bytes, column_type: ColumnType) -> bool:
    if column_type.is_fixed:
        return len(content) == column_type.length
    return len(content) <= (column_type.length or len(content))


def fits_text_column(value: Value, column_type: ColumnType) -> bool:
    """Where a value has several spellings, the longest must fit."""
    match value.kind:
        case Kind.BINARY:
            text = decode_utf8(value)
            return text is not None and fits_characters(text.text, column_type)
        case Kind.TEXT:
            return fits_characters(value.text, column_type)
        case Kind.BOOLEAN | Kind.BITS:
            return fits_characters(value.text.ljust(len("false")), column_type)
        case Kind.NUMBER if value.type.family == Family.INTEGER:
            return fits_characters(value.text, column_type)
        case Kind.NUMBER:
            return fits_characters(max(value.text, f"{value.data:f}.0", key=len), column_type)
        case _:
            return fits_characters(value.text + " " * 8, column_type)


def is_portable_json(node: tuple) -> bool:
    """False if jsonb or MySQL's JSON would reject or change node."""
    json_type, content = node
    if json_type == "object":
        has_unique_keys = len(dict(content)) == len(content)
        return has_unique_keys and all(is_portable_json(child) for _, child in content)
    if json_type == "array":
        return all(map(is_portable_json, content))
    if json_type == "number":
        return len(content.as_tuple().digits) <= 15 and abs(content.adjusted()) <= 15
    return json_type != "string" or "\x00" not in content


def fits_from_text(value: Value, column_type: ColumnType) -> bool:
    text, family = value.text, column_type.family
    if family == Family.ENUM:
        return text in column_type.labels
    if family == Family.SET:
        return text == ",".join(label for label in column_type.labels if label in text.split(","))
    if family == Family.ANY:
        return fits_characters(text, column_type)
    if not is_free_text(value):
        return False
    if family == Family.BINARY:
        return not value.type.is_fixed and fits_bytes(text.encode(), column_type)
    if family == Family.BOOLEAN:
        return text in ("true", "false", "1", "0")
    if family in NUMBER_FAMILIES:
        pattern = r"-?[0-9]+" if family == Family.INTEGER else r"-?[0-9]+(\.[0-9]+)?"
        if not re.fullmatch(pattern, text):
            return False
        return fits_number(Value(Kind.NUMBER, Decimal(text), text, value.type), column_type)
    parsed = decode_structured_text(text, column_type)
    has_seconds = parsed.kind == Kind.JSON or text.count(":") != 1
    if parsed.kind == Kind.TEXT or not has_seconds:
        return False
    return fits_type(replace(parsed, type=PLAIN_TEXT), column_type)


def fits_from_json(value: Value, column_type: ColumnType) -> bool:
    if column_type.family == Family.JSON:
        return is_portable_json(value.data)
    scalar = convert_json_scalar(value.data)
    if scalar is None:
        return False
    if scalar.kind == Kind.TEXT:
        return column_type.family in INSTANT_FAMILIES and fits_type(scalar, column_type)
    is_numeric = column_type.family in (*NUMBER_FAMILIES, Family.BOOLEAN)
    return is_numeric and fits_number(scalar, column_type)


def fits_from_instant(value: Value, column_type: ColumnType) -> bool:
    seconds = value.data
    if not PORTABLE_INSTANTS[0] <= seconds <= PORTABLE_INSTANTS[1]:
        return False
    if column_type.family == Family.DATE:
        return seconds % SECONDS_PER_DAY == 0 and not re.search(r"[+-]\d\d:\d\d$", value.text)
    is_timestamp = column_type.family == Family.TIMESTAMP
    return is_timestamp and is_in_range(seconds, column_type) and fits_scale(seconds, column_type)


def fits_from_container(value: Value, column_type: ColumnType) -> bool:
    if value.type.family != column_type.family:
        return False
    element_types = column_type.elements
    for index, element in enumerate(value.data[1]):
        element_type = element_types[index % len(element_types)]
        if element and not (
            element.type.family == element_type.family and fits_type(element, element_type)
        ):
            return False
    return True


def fits_from_bits(value: Value, column_type: ColumnType) -> bool:
    if column_type.family == Family.INTEGER:
        return fits_number(value, column_type)
    if column_type.family != Family.BITS:
        return False
    if column_type.database == Database.MARIADB:
        return get_number(value) < 2**column_type.length
    return len(value.data) == column_type.length


def fits_type(value: Value, column_type: ColumnType) -> bool:
    """Whether value plainly fits a column of column_type."""
    if not is_valid(value):
        return False
    if value.type == column_type and column_type.database != Database.SQLITE:
        return True
    if not (column_type.is_regular and value.type.is_regular):
        is_opaque_text = value.type.family == Family.OPAQUE and column_type.family == Family.TEXT
        return is_opaque_text and column_type.is_regular and fits_text_column(value, column_type)
    family = column_type.family
    if family == Family.TEXT:
        return fits_text_column(value, column_type)
    match value.kind:
        case Kind.TEXT:
            return fits_from_text(value, column_type)
        case Kind.NUMBER | Kind.BOOLEAN:
            if family == Family.JSON:
                node = parse_json(str(get_number(value)))
                return node is not None and is_portable_json(node)
            return fits_number(value, column_type)
        case Kind.BINARY:
            return family in (Family.BINARY, Family.ANY) and fits_bytes(value.data, column_type)
        case Kind.BITS:
            return fits_from_bits(value, column_type)
        case Kind.JSON:
            return fits_from_json(value, column_type)
        case Kind.INSTANT:
            return fits_from_instant(value, column_type)
        case Kind.TIME:
            is_unzoned = family == Family.TIME and "+" not in value.text
            return (
                is_unzoned
                and is_in_range(value.data, column_type)
                and fits_scale(value.data, column_type)
            )
        case Kind.CONTAINER:
            return fits_from_container(value, column_type)
        case _:
            return False
