"""Runs one case: creates its tables, runs its jobs, and passes the results to the oracle."""

import re
from collections import Counter
from dataclasses import replace
from itertools import groupby

import document_oracle
import oracle
from cases import ROW_ID, Capture, Case, Change, CheckError, Column, Job, Selection, Table
from clients import Client
from column_type import Database
from created_table import check_wide_columns, describe_created_table
from document_oracle import Node, Snapshot
from document_plan import format_include_options, get_levels
from equality import Comparator
from features import has_auxiliary_table
from generator import INTEGER_TYPES
from program import EXIT_ITEMS_REJECTED, QUEUE, Program, Result, normalize_message
from sql_text import (
    format_change,
    format_create_table,
    format_features,
    format_grants,
    format_insert,
    format_parent_join,
    format_table_name,
)
from sync_plan import format_sync_options, get_runs, select_synced_rows
from values import Row
from verification import Verification

# PostgreSQL uses the last two phrases for a write that a publication forbids.
CAPTURE_ERROR_PATTERN = re.compile("qbridge|cannot update table|cannot delete from table")
SELECTION_OPTIONS = {
    Selection.ALL: ("--all",),
    Selection.WHERE: (f"--where={ROW_ID} <> 3",),
    Selection.SET: (f"--where=offered = 0 AND {ROW_ID} <> 3", "--set=offered = 1"),
}


class Side:
    """The source or target tables of a case, from the root down, with their database's client."""

    def __init__(self, tables: list[Table], client: Client):
        self.tables = tables
        self.table = table = tables[0]
        self.client = client
        self.options = (f"--db={client.get_address(table)}", f"--table={format_table_name(table)}")

    def create_tables(self, transcript: list[str]) -> None:
        transcript.append(f"-- {self.table.driver}")
        self.client.reset()
        for table in self.tables:
            self.create_table(table, transcript)

    def create_table(self, table: Table, transcript: list[str]) -> None:
        client = self.client
        schema = format_create_table(table, has_virtual_columns=client.has_virtual_columns)
        inserts = [format_insert(table, row) for row in table.rows]
        features = format_features(table)
        if table.has_limited_role:
            features += format_grants(table, client.role)
        transcript += (f"{statement};" for statement in schema + inserts + features)
        client.run_statements(schema)
        # The database may reject a row. The oracle uses only the rows read back.
        client.try_statements(inserts)
        if features:
            client.run_statements(features)

    def read_rows(self) -> oracle.Rows:
        return self.client.read_table(self.table)

    def read_links(self, table_sql: str) -> list[Row]:
        integer = INTEGER_TYPES[self.table.database]
        columns = (Column(ROW_ID, integer), Column("parent", integer))
        return self.client.select_rows(table_sql, columns)

    def read_snapshots(self) -> list[Snapshot]:
        snapshots = []
        for table in self.tables:
            rows = self.read_links(format_parent_join(table)) if table.foreign_key else []
            links = {(int(row[ROW_ID].data), int(row["parent"].data)) for row in rows}
            snapshots.append(Snapshot(self.client.read_table(table), links))
        return snapshots

    def read_related_rows(self) -> list[str]:
        if not any(has_auxiliary_table(table, "related") for table in self.tables):
            return []
        return sorted(map(repr, self.read_links("related")))


class Execution:
    def __init__(self, case: Case, program: Program, source: Client, target: Client):
        self.case = case
        self.levels = get_levels(case)
        self.program = program
        self.source = Side([level.source for level in self.levels], source)
        self.target = Side([level.target for level in self.levels], target)
        comparator = Comparator(target.cast_text, "--round" in case.target_options)
        self.target_oracle = oracle.TargetOracle(case, comparator)
        # Keys are (section of the report, name).
        self.counts = Counter()

    def run_case(self) -> None:
        sides = (self.source, self.target)
        self.source.create_tables(self.program.transcript)
        if self.case.creates_table:
            self.target.client.reset()
        else:
            self.target.create_tables(self.program.transcript)
        related_rows = [side.read_related_rows() for side in sides]
        if self.case.job == Job.SYNC:
            self.run_replication()
        else:
            self.run_transfer()
        for side, before in zip(sides, related_rows, strict=True):
            description = f"a related {side.table.database} table"
            oracle.check_unchanged(description, before, side.read_related_rows())

    def run_job(self, command: str, side: Side, *arguments: str) -> Result:
        """Runs a job, and in some cases compares its refusal with --dry-run and doctor."""
        arguments = (*arguments, *side.options, *format_include_options(self.case, side.tables[1:]))
        self.counts["jobs", "run"] += 1
        if not self.case.checks_predictions or command not in ("offer", "take"):
            return self.program.run_command(*arguments)
        doctor = self.program.run_command("doctor", *side.options)
        dry_run = self.program.run_command(*arguments, "--dry-run")
        result = self.program.run_command(*arguments)
        self.counts["jobs", "compared with --dry-run and doctor"] += 1
        check_predictions(self.case, command, side.table, result, dry_run, doctor)
        return result

    def count_refusal(self, command: str, result: Result) -> None:
        self.counts["jobs", "refused"] += 1
        self.counts["refusals", f"{command}: {normalize_message(result.error_message)}"] += 1

    def check_outcome(self, command: str, result: Result, *, has_moved_rows: bool) -> None:
        oracle.check_refusal(self.levels, command, result)
        if not result.has_failed:
            return
        if has_moved_rows:
            reason = normalize_message(result.error_message)
            raise CheckError(f"{command} failed after it had moved rows: {reason}")
        self.count_refusal(command, result)

    def run_transfer(self) -> None:
        case = self.case
        if case.has_includes:
            shape = f"{len(case.ancestors)} above, {len(case.descendants)} below"
            self.counts["documents", shape] += 1
        before = self.source.read_snapshots()
        options = (f"--to={QUEUE}", *SELECTION_OPTIONS[case.selection], *case.source_options)
        result = self.run_job("offer", self.source, "offer", *options)
        after = self.source.read_snapshots()
        sent = document_oracle.check_offer(self.levels, result, before, after)
        for level, snapshot in zip(self.levels, before, strict=True):
            if snapshot.rows:
                oracle.check_required_refusal(level, "offer", result)
        self.check_outcome("offer", result, has_moved_rows=bool(sent))
        selected_count = sum(oracle.is_selected(case, row_id) for row_id in before[0].rows)
        self.counts["rows", "left in the source table"] += selected_count - len(sent)
        if sent:
            self.run_take(sent)
        else:
            oracle.check_unchanged("the queue", ([], []), self.program.drain_queues())

    def run_take(self, sent: list[Node]) -> None:
        case = self.case
        before = self.target.read_snapshots()
        options = (f"--from={QUEUE}", f"--on-conflict={case.job}", *case.target_options)
        result = self.run_job("take", self.target, "take", *options)
        after = self.target.read_snapshots()
        queued, dead_letters = self.program.drain_queues()
        messages = [oracle.parse_message(m, is_change=False) for m in queued + dead_letters]
        oracles = [replace(self.target_oracle, case=level) for level in self.levels]
        document_oracle.check_take(oracles, sent, before, after, messages)
        self.check_outcome("take", result, has_moved_rows=len(queued) < len(sent))
        if not result.has_failed:
            check_take_summary(result, len(sent), len(queued), len(dead_letters))
        for level, (table, snapshot) in enumerate(zip(self.target.tables, after, strict=True)):
            sent_ids = document_oracle.get_rows(sent, level).keys()
            row_ids = snapshot.rows.keys() & sent_ids
            self.check_identity(table, [snapshot.rows[row_id]["id"].data for row_id in row_ids])
            if level > 0:
                self.counts.update(
                    ("children", "stored in the target" if row_id in row_ids else "not stored")
                    for row_id in sent_ids
                )
        stored_ids = after[0].rows.keys() & {document.row_id for document in sent}
        self.counts["rows", "moved"] += len(stored_ids)
        self.counts["rows", "dead-lettered"] += len(dead_letters)
        self.counts["rows", "left in the queue"] += len(queued)
        self.counts["rows", "discarded or overwritten"] += (
            len(sent) - len(stored_ids) - len(messages)
        )

    def check_identity(self, table: Table, stored_keys: list) -> None:
        has_sequence = table.database == Database.POSTGRES and table.get_column("id").clause
        if has_sequence and stored_keys:
            next_value = self.target.client.get_next_identity(table)
            if next_value <= max(stored_keys):
                detail = f"next value {next_value}, stored {max(stored_keys)}"
                raise CheckError("take did not advance the sequence", detail)

    def run_sync(self, mode: Capture, history: list[oracle.Rows]) -> bool:
        """Runs sync once, and returns whether everything was sent."""
        case = self.case
        options = (f"--to={QUEUE}", *case.source_options, *format_sync_options(case, mode))
        result = self.run_job("sync", self.source, "sync", *options)
        oracle.check_unchanged("a synced table", repr(history[-1]), repr(self.source.read_rows()))
        has_virtual_columns = self.source.client.has_virtual_columns
        if mode == Capture.WAL and oracle.check_wal_refusal(case, result, has_virtual_columns):
            self.count_refusal("sync", result)
        elif result.exit_code == 0:
            return True
        elif any(oracle.has_invalid_text(row) for rows in history for row in rows.values()):
            self.counts["jobs", "stopped at a value"] += 1
        elif result.has_failed:
            self.check_outcome("sync", result, has_moved_rows=False)
        else:
            raise CheckError(f"sync left a {case.source.database} row for no reason")
        self.program.drain_queues()
        return False

    def run_change(self, change: Change) -> None:
        statement = format_change(self.case.source, change)
        errors = self.source.client.try_statements([statement])
        self.program.transcript += (f"{statement};", *(f"  {error[:200]}" for error in errors))
        if any(CAPTURE_ERROR_PATTERN.search(error) for error in errors):
            raise CheckError("a sync's trigger or publication failed a write", errors[0])

    def run_replication(self) -> None:
        case = self.case
        self.counts["captures", " to ".join(mode for mode, _ in groupby(case.capture_modes))] += 1
        history = [self.source.read_rows()]
        for changes, mode in get_runs(case):
            for change in changes:
                self.run_change(change)
                history.append(self.source.read_rows())
            if not self.run_sync(mode, history):
                return
        if case.omitted_column:
            records = self.program.run_command("peek", QUEUE).records
            oracle.check_omitted_column(case.omitted_column, records)
        self.run_apply([select_synced_rows(case, rows) for rows in history])
        if Capture.WAL in case.capture_modes:
            self.run_removal()

    def run_removal(self) -> None:
        result = self.run_job("sync", self.source, "sync", f"--to={QUEUE}", "--remove")
        if result.exit_code != 0:
            raise CheckError(f"sync --remove failed: {normalize_message(result.error_message)}")
        if remaining := self.source.client.list_replication_objects():
            raise CheckError("sync --remove did not undo the set-up", "\n".join(remaining))

    def run_verification(self, source_rows: oracle.Rows) -> None:
        clients = (self.source.client, self.target.client)
        verification = Verification(self.case, self.program, *clients, self.target_oracle)
        verification.check_equal(source_rows)
        self.counts["replicas", "verified"] += 1
        if source_rows:
            verification.check_changed(source_rows)

    def adopt_created_table(self, result: Result, history: list[oracle.Rows]) -> bool:
        """Makes the table that the apply has created the target. Returns False if there is none."""
        table = describe_created_table(self.case, self.source.client, self.target.client)
        if table is None:
            if result.has_failed or history[-1]:
                reason = normalize_message(result.error_message)
                raise CheckError(f"--create-tables made no table: {reason}")
            return False
        check_wide_columns(self.case, result)
        self.case = replace(self.case, target=table)
        self.target = Side([table], self.target.client)
        self.target_oracle = replace(self.target_oracle, case=self.case)
        self.counts["created tables", table.database] += 1
        return True

    def run_apply(self, history: list[oracle.Rows]) -> None:
        options = ("--apply", f"--from={QUEUE}", *self.case.target_options)
        if self.case.creates_table:
            options += ("--create-tables",)
        result = self.run_job("apply", self.target, "take", *options)
        if self.case.creates_table and not self.adopt_created_table(result, history):
            return
        replica = self.target.read_rows()
        queued, dead_letters = self.program.drain_queues()
        oracle.check_unchanged("the dead-letter queue of an apply", [], dead_letters)
        oracle.check_required_refusal(self.case, "apply", result)
        if not result.has_failed:
            oracle.check_unchanged("the queue after an apply", [], queued)
            self.target_oracle.check_replica(history[-1], replica)
            self.counts["replicas", "equal to the source"] += 1
            self.run_verification(history[-1])
            return
        self.target_oracle.check_partial_replica(history, replica)
        if queued:
            head = oracle.parse_message(queued[0], is_change=True)
            self.target_oracle.check_apply_stop(history, head, result)
        if "stopped at message" in result.error_message or replica:
            self.counts["jobs", "stopped at a value"] += 1
            self.counts["replicas", "stopped at a change"] += 1
        else:
            self.count_refusal("apply", result)
            self.counts["replicas", "refused"] += 1


def check_take_summary(result: Result, sent_count: int, queued_count: int, dead_count: int) -> None:
    expected = {
        "queued": 0,
        "dead_lettered": dead_count,
        "consumed": sent_count - dead_count,
        "exit code": EXIT_ITEMS_REJECTED if dead_count else 0,
    }
    actual = {
        "queued": queued_count,
        "dead_lettered": result.get_count("dead_lettered"),
        "consumed": result.get_count("moved") + result.get_count("discarded"),
        "exit code": result.exit_code,
    }
    if actual != expected:
        raise CheckError("take reported a wrong summary", f"expected {expected}, actual {actual}")


def check_predictions(
    case: Case, command: str, table: Table, result: Result, dry_run: Result, doctor: Result
) -> None:
    if dry_run.has_failed != result.has_failed:
        reason = normalize_message(result.error_message or dry_run.error_message)
        raise CheckError(f"{command} --dry-run disagrees with the real run: {reason}")
    # doctor is not told the options, and reports on a job with the default ones.
    if case.has_includes:
        return
    if case.selection == Selection.SET if command == "offer" else case.job != Job.DEAD_LETTER:
        return
    other_command = "take" if command == "offer" else "offer"
    findings = [
        record
        for record in doctor.records
        if record["verdict"] != "ok" and record["check"] not in ("durability", other_command)
    ]
    if result.has_failed and not findings:
        reason = normalize_message(result.error_message)
        raise CheckError(f"doctor misses a refusal of {command} on {table.database}: {reason}")
    refusals = [record for record in findings if record["check"] == command]
    if refusals and not result.has_failed:
        reason = normalize_message(refusals[0]["message"])
        raise CheckError(f"doctor predicts a refusal of {command} that does not occur: {reason}")
