"""Whether a stored value is equal in meaning to its source, by the rules of docs/messages.md."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal

from column_type import FLOAT_FAMILIES, INSTANT_FAMILIES, ColumnType, Database, Family
from values import (
    BOOLEAN_SPELLINGS,
    SECONDS_PER_DAY,
    Kind,
    Value,
    convert_json_scalar,
    decode_cell,
    make_text,
    parse_container,
    parse_instant,
    parse_json,
    parse_number,
    parse_time,
    round_to_float,
)

MIDNIGHT_PATTERN = re.compile(r"[T ]00:00:00(\.0*)?Z?$")
LOCAL_MIDNIGHT_PATTERN = re.compile(r"(.+)T00:00:00[+-]\d\d:\d\d")
NUMERIC_KINDS = (Kind.NUMBER, Kind.BOOLEAN, Kind.BITS)
# The relative error of rounding to a float, and the smallest subnormal.
FLOAT_ERRORS = {
    Family.SINGLE: (Decimal(2) ** -23, Decimal("1.5e-45")),
    Family.DOUBLE: (Decimal(2) ** -52, Decimal("5e-324")),
}


def get_number(value: Value) -> Decimal:
    """Returns the numeric value of a number, a boolean or a bit string."""
    return Decimal(int(value.data or "0", 2) if value.kind == Kind.BITS else value.data)


def decode_utf8(value: Value) -> Value | None:
    try:
        return make_text(value.data.decode())
    except UnicodeDecodeError:
        return None


def has_correct_last_digit(number: Decimal, stored: float) -> bool:
    # Trailing zeros only pad a number to the scale of its column.
    exponent = number.normalize().as_tuple().exponent
    return abs(Decimal(stored) - number) * 2 <= Decimal(1).scaleb(exponent)


def is_exact_integer(value: Value) -> bool:
    """Whether value is an integer of a type in which its trailing zeros are significant."""
    is_exact_type = value.type.family in (Family.INTEGER, Family.DECIMAL)
    if value.kind != Kind.NUMBER or not is_exact_type or value.type.database == Database.SQLITE:
        return False
    return value.data == value.data.to_integral_value()


def is_padded(value: Value) -> bool:
    return value.type.family == Family.TEXT and value.type.is_fixed


def is_free_text(value: Value) -> bool:
    """Whether value is from a text column, and is not a label, a UUID or the like."""
    return value.kind == Kind.TEXT and value.type.family == Family.TEXT


def is_same_text(source: Value, target: Value) -> bool:
    expected, actual = source.text, target.text
    if is_padded(source) or is_padded(target):
        expected, actual = expected.rstrip(" "), actual.rstrip(" ")
    if target.type.family == Family.SET:
        return set(expected.split(",")) == set(actual.split(","))
    if source.type.family in INSTANT_FAMILIES or target.type.family in INSTANT_FAMILIES:
        # An invalid date, such as MariaDB's zero date, is also midnight.
        expected, actual = MIDNIGHT_PATTERN.sub("", expected), MIDNIGHT_PATTERN.sub("", actual)
    return expected == actual


def parse_like(text: str, model: Value) -> Value | None:
    """Parses text as a value of the kind of model."""
    if model.kind == Kind.CONTAINER:
        return parse_container(text, model.type, is_typed=False)
    kind, data = model.kind, None
    if kind == Kind.INSTANT:
        data = parse_instant(text)
    elif kind == Kind.TIME:
        data = parse_time(text)
    elif kind == Kind.BITS and not text.rstrip(" ").strip("01"):
        data = text.rstrip(" ")
    elif kind in NUMERIC_KINDS:
        kind, data = Kind.NUMBER, parse_number(text)
        if data is None and (model.kind != Kind.NUMBER or text in ("true", "false")):
            kind, data = Kind.BOOLEAN, BOOLEAN_SPELLINGS.get(text.strip().lower())
    return None if data is None else Value(kind, data, text, make_text(text).type)


@dataclass(frozen=True)
class Comparator:
    # Returns the target database's text for a cast of text to a type, or None if that fails.
    cast_text: Callable[[str, ColumnType], str | None]
    allows_rounding: bool = False

    def is_equal(self, source: Value | None, target: Value | None) -> bool:
        if source is None or target is None:
            return source is target
        if Kind.JSON in (source.kind, target.kind):
            return self.is_equal_json(source, target)
        if Kind.BINARY in (source.kind, target.kind):
            return self.is_equal_binary(source, target)
        if source.kind == Kind.TEXT:
            return self.is_equal_from_text(source, target)
        if target.kind == Kind.TEXT:
            return self.is_equal_to_text(source, target)
        if source.kind in NUMERIC_KINDS and target.kind in NUMERIC_KINDS:
            return self.is_equal_number(source, target)
        if source.kind != target.kind:
            return False
        if source.kind == Kind.CONTAINER:
            return self.is_equal_container(source, target)
        return source.data == target.data or self.is_rounded(source.data, target)

    def is_rounded(self, number: Decimal, target: Value) -> bool:
        """Whether target is within one unit of the last digit that its column keeps."""
        # MariaDB's boolean is a tinyint(1), and has a scale.
        is_tinyint = target.kind == Kind.BOOLEAN and target.type.scale == 0
        is_integer = is_tinyint or target.kind == Kind.BITS
        if self.allows_rounding and is_integer and isinstance(number, Decimal):
            return abs(number - get_number(target)) < 1
        if not self.allows_rounding or not isinstance(target.data, Decimal):
            return False
        column_type = target.type
        error = abs(number - target.data)
        if column_type.family in FLOAT_FAMILIES:
            relative_error, subnormal = FLOAT_ERRORS[column_type.family]
            if error <= max(abs(number) * relative_error, subnormal):
                return True
        if column_type.family == Family.DATE:
            return error < SECONDS_PER_DAY
        if column_type.scale is not None:
            return error < Decimal(1).scaleb(-column_type.scale)
        # SQLite stores an integral double in a NUMERIC column as an integer.
        is_sqlite_number = column_type.database == Database.SQLITE and target.kind == Kind.NUMBER
        return is_sqlite_number and float(number) == float(target.data)

    def is_equal_number(self, source: Value, target: Value) -> bool:
        expected, actual = get_number(source), get_number(target)
        if not (expected.is_finite() and actual.is_finite()):
            return str(expected) == str(actual)
        family = target.type.family
        if family in FLOAT_FAMILIES and is_exact_integer(source):
            stored = Decimal(round_to_float(actual, family))
            return stored == expected or self.is_rounded(expected, target)
        if expected == actual:
            return True
        if family in FLOAT_FAMILIES and has_correct_last_digit(
            expected, round_to_float(actual, family)
        ):
            return True
        return self.is_rounded(expected, target)

    def is_equal_binary(self, source: Value, target: Value) -> bool:
        if source.kind == target.kind:
            return source.data == target.data
        if source.kind == Kind.BINARY:
            text = decode_utf8(source)
            return text is not None and self.is_equal(text, target)
        text = decode_utf8(target)
        return text is not None and self.is_equal(source, text)

    def is_equal_from_text(self, source: Value, target: Value) -> bool:
        if target.kind == Kind.TEXT:
            return is_same_text(source, target) or self.is_equal_by_cast(source, target)
        if target.kind == Kind.CONTAINER and self.fills_array(parse_json(source.text), target):
            return True
        number = parse_number(source.text) if target.kind == Kind.BITS else None
        if number is not None and self.is_equal_number(
            Value(Kind.NUMBER, number, source.text, source.type), target
        ):
            return True
        midnight = LOCAL_MIDNIGHT_PATTERN.fullmatch(source.text)
        text = midnight[1] if midnight and target.type.family == Family.DATE else source.text
        if parsed := parse_like(text, target):
            return self.is_equal(parsed, target)
        return self.is_equal_by_cast(source, target)

    def is_equal_to_text(self, source: Value, target: Value) -> bool:
        text = target.text.rstrip(" ") if is_padded(target) else target.text
        if source.kind == Kind.BOOLEAN:
            # Outside PostgreSQL a boolean is also the integer 1 or 0.
            is_integer = source.type.database != Database.POSTGRES and text == source.text
            if is_integer or text == str(source.data).lower():
                return True
        elif source.kind == Kind.BITS:
            # The manual writes MariaDB's bit string as a number, and one bit as a boolean.
            is_number = source.type.database == Database.MARIADB
            digits = str(get_number(source)) if is_number else source.data
            if text == digits or text == {"0": "false", "1": "true"}.get(source.data):
                return True
        elif text == source.text:
            return True
        elif parsed := parse_like(text, source):
            return self.is_equal(source, parsed)
        return self.is_equal_by_cast(source, target)

    def is_equal_by_cast(self, source: Value, target: Value) -> bool:
        """Asks the target database about a spelling that values.py cannot parse."""
        family = target.type.family
        is_postgres = target.type.database == Database.POSTGRES
        if family != Family.OPAQUE and not (is_postgres and source.kind == Kind.TEXT):
            return False
        if family in (Family.TEXT, Family.ENUM, Family.BITS):
            return False
        text = self.cast_text(source.text, target.type)
        if text is None:
            return False
        if self.allows_rounding and target.type.sql.startswith("interval"):
            return self.cast_text(text, replace(target.type, base_sql=None)) == target.text
        return decode_cell(text, target.type).data == target.data

    def is_equal_container(self, source: Value, target: Value) -> bool:
        (source_delimiters, expected), (target_delimiters, actual) = source.data, target.data
        return (
            source_delimiters == target_delimiters
            and len(expected) == len(actual)
            and all(map(self.is_equal_element, expected, actual, strict=True))
        )

    def is_equal_element(self, source: Value | None, target: Value | None) -> bool:
        """Inside a container, PostgreSQL's own spelling of an element is also its text."""
        if self.is_equal(source, target):
            return True
        if source is None or target is None:
            return False
        if target.kind == Kind.JSON:
            return parse_json(source.text) == target.data
        return Kind.TEXT in (source.kind, target.kind) and is_same_text(source, target)

    def fills_array(self, node: tuple | None, array: Value) -> bool:
        """Whether the JSON array node has the elements of array."""
        if node is None or node[0] != "array" or array.type.family != Family.ARRAY:
            return False
        nodes, elements = node[1], array.data[1]
        if len(nodes) != len(elements) or array.data[0].startswith("{{"):
            while nodes and all(child[0] == "array" for child in nodes):
                nodes = [grandchild for child in nodes for grandchild in child[1]]
        return len(nodes) == len(elements) and all(
            map(self.is_equal_json_element, nodes, elements, strict=True)
        )

    def is_equal_json_element(self, node: tuple, element: Value | None) -> bool:
        if element is None:
            return node[0] == "null"
        scalar = convert_json_scalar(node)
        if scalar and self.is_equal_element(scalar, element):
            return True
        if scalar and scalar.kind == Kind.NUMBER and element.type.sql.startswith("ts"):
            # A number is one lexeme of a tsquery or a tsvector, which is printed in quotes.
            return parse_number(element.text.strip("'")) == scalar.data
        return self.is_equal(Value(Kind.JSON, node, "", element.type), element)

    def is_equal_json(self, source: Value, target: Value) -> bool:
        if source.kind == target.kind:
            return source.data == target.data
        is_from_json = source.kind == Kind.JSON
        document, other = (source, target) if is_from_json else (target, source)
        if other.kind == Kind.BINARY:
            other = decode_utf8(other)
            if other is None:
                return False
        if other.kind == Kind.TEXT and parse_json(other.text) == document.data:
            return True
        if is_free_text(other):
            return False
        if other.kind == Kind.CONTAINER and self.fills_array(document.data, other):
            return True
        scalar = convert_json_scalar(document.data)
        if scalar is None:
            return False
        return self.is_equal(scalar, other) if is_from_json else self.is_equal(other, scalar)

    def may_collide(self, source: Value | None, target: Value | None, key_type: ColumnType) -> bool:
        """Whether a unique key on a column of key_type could treat the two values as one."""
        if source is None or target is None:
            return False
        if self.is_equal(source, target):
            return True
        if not key_type.is_loose:
            return False
        if not (target.text.isascii() and target.text.isprintable()):
            return True
        text = decode_utf8(source) if source.kind == Kind.BINARY else source
        if text is None or not (text.text.isascii() and text.text.isprintable()):
            return True
        spellings = (text.text, str(text.data))
        return target.text.lower().rstrip() in (spelling.lower().rstrip() for spelling in spellings)
