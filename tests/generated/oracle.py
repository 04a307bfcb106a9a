"""Decides whether the tables and queues are correct after a job. Each check raises CheckError."""

import base64
from dataclasses import dataclass

from cases import REQUIRED_COLUMNS, ROW_ID, Case, CheckError, Column, Driver, Job, Selection, Table
from column_type import Database, Family
from equality import Comparator
from features import get_features, has_trigger
from fit import fits_type, is_valid
from program import Result, normalize_message
from values import Kind, Row, Value, convert_json_scalar, parse_json

DEFAULT_VALUE = 42

type Rows = dict[int, Row]


@dataclass(frozen=True)
class Message:
    """A message that holds a row, or a change of one."""

    # The row's members, as parse_json returns them. A delete or a truncation has none.
    fields: dict[str, tuple]
    dead_reason: str

    @property
    def row_id(self) -> int | None:
        return int(self.fields[ROW_ID][1]) if ROW_ID in self.fields else None


def parse_message(record: dict, *, is_change: bool) -> Message:
    body = parse_json(record.get("body", ""))
    if body is None or body[0] != "object":
        raise CheckError("a message body is not a JSON object", repr(record)[:500])
    fields = dict(body[1])
    if is_change:
        fields = dict(fields["after"][1] or ())
    return Message(fields, record["headers"].get("dead-reason", ""))


def describe_conversion(value: Value | None, column: Column) -> str:
    source = value.type.family if value else "NULL"
    return f"{source} into {column.type.database} {column.type.family}"


def is_blocked(table: Table, row_id: int) -> bool:
    return any(feature.blocked_row_id == row_id for feature in get_features(table))


def is_selected(case: Case, row_id: int) -> bool:
    return case.selection == Selection.ALL or row_id != 3


def has_invalid_text(row: Row) -> bool:
    return any(value and value.kind == Kind.INVALID_TEXT for value in row.values())


def fits_column(value: Value | None, column: Column) -> bool:
    if column.is_generated:
        return True
    return column.is_nullable if value is None else fits_type(value, column.type)


def get_unfit_columns(table: Table, row: Row) -> list[str]:
    """Returns the columns of table for which the oracle accepts a rejection of row."""
    indexed_names = (*table.key, *table.unique_columns)
    return [
        name
        for name, value in row.items()
        if not fits_column(value, table.get_column(name))
        or (name in indexed_names and value and len(value.text) > 2000)
    ]


def has_exact_key(case: Case) -> bool:
    """Whether the replica's key plainly distinguishes the same rows as the source's."""
    for name in case.target.key:
        source, target = case.source.get_column(name).type, case.target.get_column(name).type
        if source.is_loose or target.is_loose or source.family != target.family:
            return False
        if source.family not in (Family.INTEGER, Family.TEXT, Family.BINARY, Family.DATE):
            is_same_type = source == target and source.database != Database.SQLITE
            if not is_same_type:
                return False
    return True


def is_unconverted(source: Table, target: Table, name: str) -> bool:
    """Whether the column name of target stores the values of source as they are."""
    source_type, target_type = source.get_column(name).type, target.get_column(name).type
    is_same_type = source_type == target_type and source.database != Database.SQLITE
    return is_same_type or name in REQUIRED_COLUMNS


def may_refuse(case: Case, command: str) -> bool:
    """False for an ordinary table and a privileged role."""
    table = case.source if command in ("offer", "sync") else case.target
    if table.has_limited_role:
        return True
    if any(command in feature.refusing_commands for feature in get_features(table)):
        return True
    match command:
        case "offer":
            return not table.key and table.database == Database.MARIADB
        case "take":
            return not table.key and case.job != Job.DEAD_LETTER
        case "sync":
            return not table.key
        case _:
            # Only PostgreSQL can disable a trigger for one session.
            fires_trigger = has_trigger(table) and table.database != Database.POSTGRES
            if fires_trigger and "--fire-triggers" not in case.target_options:
                return True
            return not table.key or not has_exact_key(case)


def check_refusal(levels: list[Case], command: str, result: Result) -> None:
    """Checks that a job failed only if it may refuse the table of one of levels."""
    table = levels[0].source if command in ("offer", "sync") else levels[0].target
    if result.has_failed and not any(may_refuse(case, command) for case in levels):
        reason = normalize_message(result.error_message)
        raise CheckError(f"{command} failed on an ordinary {table.database} table: {reason}")


def check_required_refusal(case: Case, command: str, result: Result) -> None:
    table = case.source if command == "offer" else case.target
    if result.has_failed or case.selection == Selection.SET:
        return
    for name, feature in zip(table.features, get_features(table), strict=True):
        if feature.requires_refusal:
            raise CheckError(f"{command} did not refuse a {table.database} table with a {name}")


def check_wal_refusal(case: Case, result: Result, has_virtual_columns: bool) -> bool:
    """Returns whether --capture wal must refuse the source, and checks that it then did."""
    table = case.source
    if table.driver != Driver.LIBPQ:
        cause = "an ODBC address"
    elif "not durable" in table.features:
        cause = "an unlogged table"
    elif has_virtual_columns and any("VIRTUAL" in column.clause for column in table.columns):
        cause = "a virtual column"
    else:
        return False
    if not result.has_failed:
        raise CheckError(f"sync --capture wal did not refuse {cause}")
    return True


def check_omitted_column(name: str, records: list[dict]) -> None:
    for record in records:
        envelope = dict(parse_json(record["body"])[1])
        if any(name in dict(envelope[member][1] or ()) for member in ("before", "after")):
            raise CheckError("a message has a column that --columns omits", record["body"][:500])


def check_unchanged(description: str, before, after) -> None:
    if before != after:
        raise CheckError(f"{description} changed", f"before: {before}\nafter: {after}")


def check_offer(case: Case, result: Result, before: Rows, after: Rows, blocked_ids: set) -> Rows:
    """Checks the job's own table, and returns the rows that must now be messages."""
    database, sent = case.source.database, {}
    check_unchanged("the set of source rows", after.keys() - before.keys(), set())
    for row_id, row in before.items():
        remaining = after.get(row_id)
        if case.selection == Selection.SET and remaining and remaining["offered"].data == 1:
            sent[row_id] = row
            remaining = {**remaining, "offered": row["offered"]}
        elif remaining is None and case.selection != Selection.SET:
            sent[row_id] = remaining = row
        check_unchanged(f"a {database} row that offer kept", repr(row), repr(remaining))
        if row_id in sent and not is_selected(case, row_id):
            raise CheckError(f"offer removed a {database} row that was not selected", repr(row))
        if row_id in sent or result.has_failed or not is_selected(case, row_id):
            continue
        if row_id not in blocked_ids:
            raise CheckError(f"offer left a {database} row for no reason", repr(row))
    if result.get_count("moved") != len(sent) and not result.has_failed:
        detail = f"reported {result.get_count('moved')}, removed {sorted(sent)}"
        raise CheckError(f"offer from {database} reported a wrong count", detail)
    return sent


def is_faithful_field(comparator: Comparator, value: Value | None, node: tuple) -> bool:
    """Whether node is the manual's JSON for value."""
    if value is None:
        return node[0] == "null"
    if value.kind == Kind.BINARY:
        return node == ("string", base64.b64encode(value.data).decode())
    if value.kind == Kind.JSON:
        return node == value.data
    scalar = convert_json_scalar(node)
    if scalar is None:
        return False
    return comparator.is_equal(value, scalar)


def check_message(message: Message, row: Row) -> None:
    comparator = Comparator(lambda text, column_type: None)
    for name, value in row.items():
        node = message.fields.get(name, ("absent", None))
        if not is_faithful_field(comparator, value, node):
            source = f"{value.type.database} {value.type.family}" if value else "NULL"
            detail = f"column {name}: expected {value}, actual {str(node)[:200]}"
            raise CheckError(f"a message changed a value: {source}", detail)


@dataclass(frozen=True)
class TargetOracle:
    case: Case
    comparator: Comparator

    def find_difference(self, source_row: Row, target_row: Row) -> CheckError | None:
        for column in self.case.target.columns:
            actual = target_row[column.name]
            if column.name not in source_row:
                if actual is None or actual.data != DEFAULT_VALUE:
                    return CheckError("an absent field did not take its default", repr(actual))
                continue
            expected = source_row[column.name]
            comparator = self.comparator
            if self.case.job == Job.SYNC and column.name in self.case.target.key:
                comparator = Comparator(comparator.cast_text)
            if not comparator.is_equal(expected, actual):
                return CheckError(
                    f"changed value: {describe_conversion(expected, column)}",
                    f"column {column.name}: expected {expected}, actual {actual}",
                )
        return None

    def find_collisions(self, row: Row, keys: list[tuple[str, ...]], others: Rows) -> list[int]:
        """Returns the ids of the other rows with which row may share one of keys."""
        table = self.case.target
        return [
            other_id
            for other_id, other in others.items()
            if other_id != row[ROW_ID].data
            and any(
                all(
                    self.comparator.may_collide(row[name], other[name], table.get_column(name).type)
                    for name in key
                )
                for key in keys
            )
        ]

    def get_unique_keys(self) -> list[tuple[str, ...]]:
        table = self.case.target
        return [key for key in (table.key, *((name,) for name in table.unique_columns)) if key]

    def get_update_keys(self) -> list[tuple[str, ...]]:
        """Returns the keys by which a take may overwrite a row."""
        table = self.case.target
        has_primary_key = table.key and table.key_constraint == "PRIMARY KEY"
        return [table.key] if has_primary_key else self.get_unique_keys()

    def may_conflict(self, row: Row, others: Rows, siblings: Rows) -> bool:
        """Whether a unique key may reject row. siblings are the rows of its table and document."""
        source, target, keys = self.case.source, self.case.target, self.get_unique_keys()
        if self.case.job == Job.UPDATE and len(keys) == 1:
            return False
        # No sibling is stored, so the result of converting its values is unknown.
        unconverted_keys = [
            tuple(name for name in key if is_unconverted(source, target, name)) for key in keys
        ]
        return bool(
            self.find_collisions(row, keys, others)
            or self.find_collisions(row, unconverted_keys, siblings)
        )

    def check_rejection(self, row: Row, reason: str, *, may_conflict: bool) -> None:
        """Checks that reason can be true of row."""
        table = self.case.target
        unfit_names = get_unfit_columns(table, row)
        named = [name for name in row if f'value for column "{name}"' in reason]
        if named and named[0] not in unfit_names:
            value, column = row[named[0]], table.get_column(named[0])
            raise CheckError(
                f"rejected a value that fits: {describe_conversion(value, column)}",
                f"{value}: {reason}",
            )
        if not reason:
            raise CheckError("a dead letter has no reason", repr(row))
        if not (unfit_names or may_conflict or is_blocked(table, row[ROW_ID].data)):
            raise CheckError(
                f"rejected a row that fits {table.database}: {normalize_message(reason)}",
                f"{row}: {reason}",
            )

    def check_absent_row(self, row: Row, after: Rows, stored: Rows) -> None:
        """Checks that a sent row, now in no table or queue, was discarded or overwritten."""
        case = self.case
        if case.job == Job.DISCARD and self.find_collisions(row, self.get_unique_keys(), after):
            return
        if case.job == Job.UPDATE:
            successor_ids = self.find_collisions(row, self.get_update_keys(), stored)
            is_ordered = case.source.key == (ROW_ID,) and case.source.database != Database.SQLITE
            # Children arrive in the order of their parents.
            is_ordered &= case.source.foreign_key is None
            if any(other_id > row[ROW_ID].data or not is_ordered for other_id in successor_ids):
                return
        raise CheckError(f"lost row: take into {case.target.database}, {case.job}", repr(row))

    def check_existing_rows(self, sent: Rows, before: Rows, after: Rows) -> None:
        database = self.case.target.database
        stored = {row_id: row for row_id, row in after.items() if row_id in sent}
        for row_id, row in before.items():
            if row_id in after:
                check_unchanged(f"another {database} row", repr(row), repr(after[row_id]))
            elif self.case.job != Job.UPDATE or not self.find_collisions(
                row, self.get_update_keys(), stored
            ):
                raise CheckError(f"take destroyed a {database} row, {self.case.job}", repr(row))
        check_unchanged("the set of target rows", after.keys() - before.keys() - sent.keys(), set())

    def check_take(self, sent: Rows, before: Rows, after: Rows, messages: list[Message]) -> Rows:
        """Checks that each sent row is in exactly one of after and messages.

        Returns the exceptions, which are the rows that were discarded or overwritten.
        """
        stored = {row_id: row for row_id, row in after.items() if row_id in sent}
        locations = [*stored, *(message.row_id for message in messages)]
        if len(set(locations)) != len(locations) or not sent.keys() >= set(locations):
            raise CheckError("duplicated row", f"sent {sorted(sent)}, found {sorted(locations)}")
        for row_id, row in stored.items():
            if difference := self.find_difference(sent[row_id], row):
                raise difference
        self.check_existing_rows(sent, before, after)
        absent = {row_id: row for row_id, row in sent.items() if row_id not in locations}
        for row in absent.values():
            self.check_absent_row(row, after, stored)
        for message in messages:
            check_message(message, sent[message.row_id])
        return absent

    def check_replica(self, source: Rows, replica: Rows) -> None:
        """Checks a replica to which every change has been applied."""
        if source.keys() != replica.keys():
            databases = f"{self.case.source.database} to {self.case.target.database}"
            detail = f"expected rows {sorted(source)}, actual {sorted(replica)}"
            raise CheckError(f"the replica has other rows than its source: {databases}", detail)
        for row_id, row in source.items():
            if difference := self.find_difference(row, replica[row_id]):
                raise difference

    def check_partial_replica(self, history: list[Rows], replica: Rows) -> None:
        """Checks that each row of a replica is a version that the source has had."""
        for row_id, row in replica.items():
            versions = [rows[row_id] for rows in history if row_id in rows]
            differences = [self.find_difference(version, row) for version in versions]
            if differences and all(differences):
                raise differences[0]

    def check_apply_stop(self, history: list[Rows], head: Message, result: Result) -> None:
        """Checks that the change at the head of the queue cannot plainly be applied."""
        if may_refuse(self.case, "apply"):
            return
        versions = [rows[head.row_id] for rows in history if head.row_id in rows]
        has_invalid_key = any(
            row[name] and not is_valid(row[name])
            for rows in history
            for row in rows.values()
            for name in self.case.source.key
        )
        if has_invalid_key or any(get_unfit_columns(self.case.target, row) for row in versions):
            return
        if not versions:
            check_refusal([self.case], "apply", result)
        self.check_rejection(versions[0], result.error_message, may_conflict=False)
