"""A case: a source table, a target table, a pair of drivers and one kind of job."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto

from column_type import ColumnType, Database, Sample

# Every table has this integer column, whose value identifies a row in every location.
ROW_ID = "rid"
REQUIRED_COLUMNS = (ROW_ID, "id", "offered")


class Driver(StrEnum):
    LIBPQ = auto()
    PSQLODBC = auto()
    MARIADB = auto()
    SQLITE = auto()

    @property
    def database(self) -> Database:
        return Database.POSTGRES if self in (Driver.LIBPQ, Driver.PSQLODBC) else Database(self)


class Job(StrEnum):
    """An offer and a take in one conflict mode, or a sync and an apply."""

    DEAD_LETTER = "dead-letter"
    UPDATE = "update"
    DISCARD = "discard"
    SYNC = "sync"


class Capture(StrEnum):
    """The values of sync's --capture."""

    TRIGGERS = auto()
    WAL = auto()


class Selection(StrEnum):
    """Which rows an offer sends, and whether the offer deletes or updates them."""

    ALL = auto()
    WHERE = auto()
    SET = auto()


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    is_nullable: bool = True
    # The rest of the definition: a default, an identity or a generation expression.
    clause: str = ""
    is_generated: bool = False


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    parent: Table
    parent_columns: tuple[str, ...]
    # The ON DELETE action, or None if the table has the columns but no constraint.
    delete_action: str | None


@dataclass(frozen=True)
class Table:
    driver: Driver
    name: str
    columns: tuple[Column, ...]
    rows: tuple[dict[str, Sample], ...] = ()
    schema: str | None = None
    key: tuple[str, ...] = ()
    key_constraint: str = "PRIMARY KEY"
    # Each has a unique constraint of its own.
    unique_columns: tuple[str, ...] = ()
    # SQLite's ON CONFLICT clause, on every constraint.
    conflict_clause: str = ""
    # Names in features.FEATURES.
    features: tuple[str, ...] = ()
    has_limited_role: bool = False
    # Whether the limited role may also use sequences, and see foreign keys and triggers.
    has_extra_grants: bool = False
    # Whether the limited role, if any, owns the table, as a sync on PostgreSQL requires.
    is_owned_by_role: bool = False
    # For an included table: the reference to its parent, and the FIELD of its --include, if any.
    foreign_key: ForeignKey | None = None
    field: str | None = None

    @property
    def database(self) -> Database:
        return self.driver.database

    def get_column(self, name: str) -> Column | None:
        return next((column for column in self.columns if column.name == name), None)


def remove_cell(cells: dict, name: str) -> dict:
    return {other: cell for other, cell in cells.items() if other != name}


def remove_column(table: Table, name: str) -> Table:
    return replace(
        table,
        columns=tuple(column for column in table.columns if column.name != name),
        rows=tuple(remove_cell(row, name) for row in table.rows),
        key=(ROW_ID,) if name in table.key else table.key,
        unique_columns=tuple(other for other in table.unique_columns if other != name),
    )


@dataclass(frozen=True)
class Change:
    """A write to the source table between two runs of sync."""

    operation: str  # insert, replace, update, delete, truncate, or swap of two rows' ids
    row_id: int
    cells: dict[str, Sample]


@dataclass(frozen=True)
class Link:
    """How an included table references its parent, in the source and in the target."""

    # By a child's row id, its parent's. If no such parent exists, the foreign key is null.
    parent_ids: dict[int, int]
    source_action: str
    target_action: str | None
    # Whether --include has a FIELD even if the source and target tables have the same name.
    has_field: bool
    # Whether a child spells a text key in the opposite letter case, if its type is loose.
    swaps_case: bool


@dataclass(frozen=True)
class Relative:
    """A small table in the same document as the generated table."""

    source: Table
    target: Table
    # Links this table and the adjacent one in the direction of the generated table.
    link: Link


@dataclass(frozen=True)
class Case:
    seed: int
    job: Job
    source: Table
    target: Table
    selection: Selection = Selection.ALL
    changes: tuple[Change, ...] = ()
    source_options: tuple[str, ...] = ()
    target_options: tuple[str, ...] = ()
    # Whether --dry-run and doctor precede each job.
    checks_predictions: bool = False
    # The mode of each run of sync. The changes are divided among the intervals between the runs.
    capture_modes: tuple[Capture, ...] = ()
    # Whether sync has a --where.
    has_condition: bool = False
    # The source column that sync's --columns omits, and that the target table lacks.
    omitted_column: str | None = None
    # Whether the apply creates the target table, whose columns are then only a model for the rows.
    creates_table: bool = False
    # The other tables of a case with --include, from the root down.
    ancestors: tuple[Relative, ...] = ()
    descendants: tuple[Relative, ...] = ()
    # Whether the --include options name each child before its parent.
    reverses_includes: bool = False

    @property
    def has_includes(self) -> bool:
        return bool(self.ancestors or self.descendants)


class CheckError(Exception):
    """A failed check. Failures with the same signature are reported together."""

    def __init__(self, signature: str, detail: str = ""):
        super().__init__(signature, detail)
        self.signature = signature
        self.detail = detail
