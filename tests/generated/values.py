"""The meaning of a stored value, parsed from the text that a database's own client prints."""

import calendar
import decimal
import json
import re
import struct
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from enum import Enum, auto
from typing import Any

from column_type import (
    CONTAINER_FAMILIES,
    FLOAT_FAMILIES,
    INSTANT_FAMILIES,
    NUMBER_FAMILIES,
    ColumnType,
    Database,
    Family,
)

decimal.getcontext().prec = 1000

SECONDS_PER_DAY = 86400
NUMBER_PATTERN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.I)
TIME_PATTERN = re.compile(
    r"(-)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?:Z|([+-])(\d\d)(?::?(\d\d))?)?"
)
INSTANT_PATTERN = re.compile(r"([+-]?\d{4,})-(\d\d)-(\d\d)(?:[T ](\d\S+))?( BC)?")
TOKEN_PATTERN = re.compile(r'"(?:[^"\\]|\\.|"")*"|[{},]|[^{},"]+', re.S)
BOOLEAN_SPELLINGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}


class Kind(Enum):
    """What Value.data holds."""

    NUMBER = auto()  # Decimal. For a float, the shortest that round-trips.
    BOOLEAN = auto()  # bool
    TEXT = auto()  # str. Also any value that has no other kind, such as a UUID or a zero date.
    BINARY = auto()  # bytes
    BITS = auto()  # str of binary digits
    JSON = auto()  # The result of parse_json.
    INSTANT = auto()  # Decimal seconds since 1970 in UTC
    TIME = auto()  # Decimal seconds
    CONTAINER = auto()  # The delimiters, and a tuple of elements.
    INVALID_TEXT = auto()  # bytes that are not UTF-8


@dataclass(frozen=True)
class Value:
    """A value other than SQL NULL, which is None."""

    kind: Kind
    data: Any
    text: str
    type: ColumnType

    def __repr__(self) -> str:
        text = repr(self.data if isinstance(self.data, bytes) else self.text)
        if len(text) > 120:
            text = f"{text[:100]}... ({len(text)} characters)"
        return f"{self.kind.name.lower()} {text}"


type Row = dict[str, Value | None]

PLAIN_TEXT = ColumnType(Database.POSTGRES, "text", Family.TEXT)


def make_text(text: str, column_type: ColumnType = PLAIN_TEXT) -> Value:
    return Value(Kind.TEXT, text, text, column_type)


def parse_number(text: str) -> Decimal | None:
    text = text.strip()
    return Decimal(text) if NUMBER_PATTERN.fullmatch(text) else None


def round_to_float(number: Decimal, family: Family) -> float:
    """Returns the nearest value of a SINGLE or DOUBLE column."""
    if family != Family.SINGLE:
        return float(number)
    try:
        return struct.unpack("f", struct.pack("f", float(number)))[0]
    except OverflowError:
        return float("inf")


def is_64_bit_integer(number: float) -> bool:
    return number.is_integer() and abs(number) <= 2**64


def get_shortest_decimal(number: Decimal, family: Family) -> Decimal:
    """Returns the shortest decimal that round-trips to the float nearest to number.

    A float that a 64-bit integer column could hold has its exact value instead.
    """
    nearest = round_to_float(number, family)
    if is_64_bit_integer(nearest):
        return Decimal(nearest)
    if family == Family.SINGLE:
        for digit_count in range(9):
            candidate = Decimal(f"{nearest:.{digit_count}e}")
            if round_to_float(candidate, family) == nearest:
                return candidate
    return Decimal(repr(nearest).removesuffix(".0"))


def parse_time(text: str, *, wraps: bool = True) -> Decimal | None:
    """Returns seconds in UTC. If wraps is set, a time with an offset stays within one day."""
    if not (match := TIME_PATTERN.fullmatch(text.strip())):
        return None
    sign, hours, minutes, seconds, offset_sign, offset_hours, offset_minutes = match.groups()
    total = int(hours) * 3600 + int(minutes) * 60 + Decimal(seconds or 0)
    offset = int(offset_hours or 0) * 3600 + int(offset_minutes or 0) * 60
    total += offset if offset_sign == "-" else -offset
    if offset and wraps:
        total = (total + SECONDS_PER_DAY) % SECONDS_PER_DAY
    return -total if sign else total


def parse_instant(text: str) -> Decimal | None:
    if not (match := INSTANT_PATTERN.fullmatch(text.strip())):
        return None
    year, month, day = map(int, match.groups()[:3])
    # The calendar repeats every 400 years, which extends date to any year.
    cycle_count, year = divmod((1 - year if match[5] else year) - 2000, 400)
    seconds = parse_time(match[4], wraps=False) if match[4] else Decimal(0)
    if seconds is None or not 1 <= month <= 12:
        return None
    if not 1 <= day <= calendar.monthrange(2000 + year, month)[1]:
        return None
    day_count = (date(2000 + year, month, day) - date(1970, 1, 1)).days + cycle_count * 146097
    return day_count * SECONDS_PER_DAY + seconds


def tag_json(node: Any) -> tuple[str, Any]:
    match node:
        case tuple():
            return node
        case list():
            return "array", tuple(map(tag_json, node))
        case bool():
            return "boolean", node
        case Decimal():
            return "number", node
        case str():
            return "string", node
        case _:
            return "null", None


def parse_json(text: str) -> tuple[str, Any] | None:
    """Returns (JSON type, content). An object's members are sorted, and duplicates are kept."""

    def make_object(pairs: list) -> tuple:
        members = ((key, tag_json(node)) for key, node in pairs)
        return "object", tuple(sorted(members, key=lambda member: member[0]))

    def reject_constant(name: str):
        raise ValueError(f"{name} is not JSON")

    try:
        return tag_json(
            json.loads(
                text,
                parse_int=Decimal,
                parse_float=Decimal,
                parse_constant=reject_constant,
                object_pairs_hook=make_object,
            )
        )
    except ValueError:
        return None


def convert_json_scalar(node: tuple[str, Any]) -> Value | None:
    """Returns the Value of a JSON number, boolean or string, and otherwise None."""
    json_type, content = node
    if json_type == "string":
        return make_text(content)
    kind = {"number": Kind.NUMBER, "boolean": Kind.BOOLEAN}.get(json_type)
    return kind and Value(kind, content, str(content).lower(), PLAIN_TEXT)


def unquote_element(token: str) -> str:
    if not token.startswith('"'):
        return token
    return re.sub(r'\\(.)|"(")', lambda match: match[1] or match[2], token[1:-1], flags=re.S)


def parse_array(text: str, decode_element) -> tuple | None:
    """Returns the bounds and braces, and the elements in row-major order."""
    bounds, brace, body = text.partition("{")
    if not brace or not re.fullmatch(r"((\[-?\d+:-?\d+\])+=)?", bounds):
        return None
    delimiters, elements = "" if bounds.startswith("[1:") else bounds, []
    for token in TOKEN_PATTERN.findall(brace + body):
        if token in ("{", "}", ","):
            delimiters += token
        elif token := token.strip():
            is_null = token.upper() == "NULL"
            elements.append(None if is_null else decode_element(unquote_element(token), 0))
    return delimiters, tuple(elements)


def parse_record(text: str, decode_element) -> tuple | None:
    """Returns the brackets and the elements of a range or a composite."""
    if len(text) < 2 or text[0] not in "[(" or text[-1] not in "])":
        return None
    fields = [None]
    for token in TOKEN_PATTERN.findall(text[1:-1]):
        if token == ",":
            fields.append(None)
        else:
            fields[-1] = (fields[-1] or "") + unquote_element(token)
    elements = tuple(
        None if field is None else decode_element(field, index)
        for index, field in enumerate(fields)
    )
    # An absent bound is never inclusive.
    opening = "(" if fields[0] is None else text[0]
    closing = ")" if fields[-1] is None else text[-1]
    return opening + closing, elements


def parse_container(text: str, column_type: ColumnType, *, is_typed: bool) -> Value | None:
    """Parses PostgreSQL's text for column_type. Unless is_typed is set, elements stay text."""

    def decode_element(element: str, index: int) -> Value:
        if not is_typed:
            return make_text(element)
        return decode_text(element, column_type.elements[index % len(column_type.elements)])

    parse = parse_array if column_type.family == Family.ARRAY else parse_record
    data = parse(text, decode_element)
    return data and Value(Kind.CONTAINER, data, text, column_type)


def decode_number(text: str, column_type: ColumnType) -> Value:
    number = parse_number(text.replace("$", "").replace(",", ""))
    # PostgreSQL prints its own shortest decimal, which for 1e23 is 9.999999999999999e+22.
    if column_type.family in FLOAT_FAMILIES and column_type.database != Database.POSTGRES:
        number = get_shortest_decimal(number, column_type.family)
    if column_type.family == Family.BOOLEAN and number in (0, 1):
        return Value(Kind.BOOLEAN, number == 1, text, column_type)
    return Value(Kind.NUMBER, number, text, column_type)


def decode_structured_text(text: str, column_type: ColumnType) -> Value:
    """Returns a JSON or temporal value if column_type is one and text is valid, or else text."""
    kind, data = Kind.TEXT, None
    if column_type.family == Family.JSON:
        kind, data = Kind.JSON, parse_json(text)
    elif column_type.family == Family.TIME:
        kind, data = Kind.TIME, parse_time(text)
    elif column_type.family in INSTANT_FAMILIES:
        kind, data = Kind.INSTANT, parse_instant(text)
    return make_text(text, column_type) if data is None else Value(kind, data, text, column_type)


def decode_text(text: str, column_type: ColumnType) -> Value:
    """Decodes the output of PostgreSQL or MariaDB for a column of column_type."""
    family = column_type.family
    if family == Family.BOOLEAN and column_type.database == Database.POSTGRES:
        return Value(Kind.BOOLEAN, text == "t", text, column_type)
    if family in (*NUMBER_FAMILIES, Family.BOOLEAN):
        return decode_number(text, column_type)
    if family == Family.BINARY:
        return Value(Kind.BINARY, bytes.fromhex(text.removeprefix("\\x")), text, column_type)
    if family == Family.BITS:
        return Value(Kind.BITS, text, text, column_type)
    if family in CONTAINER_FAMILIES:
        return parse_container(text, column_type, is_typed=True) or make_text(text, column_type)
    return decode_structured_text(text, column_type)


def decode_cell(text: str, column_type: ColumnType) -> Value:
    """Like decode_text(), for a whole cell, in which a float that is an integer is exact."""
    value = decode_text(text, column_type)
    if value.kind != Kind.NUMBER or column_type.family not in FLOAT_FAMILIES:
        return value
    nearest = round_to_float(value.data, column_type.family)
    return replace(value, data=Decimal(nearest)) if is_64_bit_integer(nearest) else value


def decode_sqlite(storage_class: str, content: Any, column_type: ColumnType) -> Value | None:
    """Decodes a SQLite value, whose content is bytes if storage_class is text or blob."""
    match storage_class:
        case "null":
            return None
        case "blob":
            return Value(Kind.BINARY, content, content.hex(), column_type)
        case "text":
            try:
                return decode_structured_text(content.decode(), column_type)
            except UnicodeDecodeError:
                return Value(Kind.INVALID_TEXT, content, content.hex(), column_type)
        case "real":
            value = decode_number(repr(content), replace(column_type, family=Family.DOUBLE))
            return replace(value, type=replace(value.type, is_regular=is_real_type(column_type)))
        case _:
            return decode_number(repr(content), column_type)


def is_real_type(column_type: ColumnType) -> bool:
    return column_type.family in (Family.DOUBLE, Family.DECIMAL, Family.ANY)
