"""The description of a column type, which the generator and the oracle share."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum, auto


class Database(StrEnum):
    POSTGRES = auto()
    MARIADB = auto()
    SQLITE = auto()


class Family(StrEnum):
    INTEGER = auto()
    DECIMAL = auto()
    SINGLE = auto()
    DOUBLE = auto()
    BOOLEAN = auto()
    TEXT = auto()
    ENUM = auto()
    SET = auto()
    BINARY = auto()
    BITS = auto()
    JSON = auto()
    DATE = auto()
    TIME = auto()
    TIMESTAMP = auto()
    ARRAY = auto()
    RANGE = auto()
    COMPOSITE = auto()
    OPAQUE = auto()  # Parsable only by its database.
    ANY = auto()  # A SQLite column with no affinity.


FLOAT_FAMILIES = (Family.SINGLE, Family.DOUBLE)
NUMBER_FAMILIES = (Family.INTEGER, Family.DECIMAL, *FLOAT_FAMILIES)
INSTANT_FAMILIES = (Family.DATE, Family.TIMESTAMP)
CONTAINER_FAMILIES = (Family.ARRAY, Family.RANGE, Family.COMPOSITE)


class Expression(str):
    """A sample that is SQL, and is not quoted."""


type Sample = str | bytes | None


@dataclass(frozen=True)
class ColumnType:
    database: Database
    sql: str
    family: Family
    # The inclusive range of a number, or of a time in seconds.
    minimum: Decimal | int | None = None
    maximum: Decimal | int | None = None
    # The digits kept after the decimal point, of a number or of seconds.
    scale: int | None = None
    # The maximum length, in characters, bytes or bits.
    length: int | None = None
    counts_bytes: bool = False
    is_fixed: bool = False
    max_code_point: int = 0x10FFFF
    # Whether a unique key treats some different values as equal.
    is_loose: bool = False
    is_keyable: bool = True
    # False if the fields above do not describe every limit of the type.
    is_regular: bool = True
    labels: tuple[str, ...] = ()
    elements: tuple[ColumnType, ...] = ()
    # The same type without modifiers, for casts.
    base_sql: str | None = None
    # The statements that create the type.
    setup: tuple[str, ...] = ()
    # If not empty, these replace the samples of the family.
    samples: tuple[Sample, ...] = ()


def get_integer_range(bit_count: int, *, is_signed: bool = True) -> dict:
    """Returns the ColumnType fields of a binary integer."""
    minimum = -(2 ** (bit_count - 1)) if is_signed else 0
    return {"minimum": minimum, "maximum": minimum + 2**bit_count - 1, "scale": 0}


def get_decimal_range(precision: int, scale: int) -> dict:
    """Returns the ColumnType fields of decimal(precision, scale)."""
    digits = f"{'9' * precision}e{-scale}"
    return {"minimum": Decimal(f"-{digits}"), "maximum": Decimal(digits), "scale": scale}
