"""Checks the verify command on a replica that the oracle has found equal to its source."""

from random import Random

from cases import REQUIRED_COLUMNS, Case, Change, CheckError
from clients import Client
from column_type import Family
from oracle import Rows, TargetOracle
from program import Program, Result, normalize_message
from samples import generate_sample
from sql_text import format_change, format_table_name


def get_differences(result: Result) -> list[dict]:
    return [record for record in result.records if record["type"] == "difference"]


class Verification:
    def __init__(
        self, case: Case, program: Program, source: Client, target: Client, oracle: TargetOracle
    ):
        self.case = case
        self.program = program
        self.target = target
        self.oracle = oracle
        source_name, target_name = map(format_table_name, (case.source, case.target))
        self.arguments = (
            f"--db={source.get_address(case.source)}",
            f"--replica={target.get_address(case.target)}",
            f"--table={source_name}",
            f"--map-table={source_name}={target_name}",
            # No job is running, so no change is in transit.
            "--wait=0",
            *(option for option in case.target_options if option == "--round"),
        )

    def run_verify(self) -> Result:
        result = self.program.run_command("verify", *self.arguments)
        if result.error_message:
            raise CheckError(f"verify failed: {normalize_message(result.error_message)}")
        return result

    def check_equal(self, source_rows: Rows) -> None:
        result = self.run_verify()
        if differences := get_differences(result):
            signature = f"verify reports a false {differences[0]['kind']} difference"
            raise CheckError(f"{signature} in {self.case.target.database}", repr(differences))
        if (result.exit_code, result.get_count("source_rows")) != (0, len(source_rows)):
            raise CheckError("verify reported a wrong summary", repr(result.records))

    def update_replica(self, row_id: int, name: str, sample) -> None:
        statement = format_change(self.case.target, Change("update", row_id, {name: sample}))
        self.program.transcript.append(f"{statement};")
        self.target.try_statements([statement])

    def change_value(self, source_rows: Rows) -> str:
        """Gives one cell of the replica another value, and returns the name of its column."""
        random, table = Random(f"verify {self.case.seed}"), self.case.target
        row_id = random.choice(sorted(source_rows))
        source_row = source_rows[row_id]
        excluded_names = (*REQUIRED_COLUMNS, *table.key)
        columns = [
            column
            for column in table.columns
            if column.name in source_row
            and column.name not in excluded_names
            and not column.is_generated
            and (column.type.samples or column.type.family != Family.OPAQUE)
        ]
        if columns:
            column = random.choice(columns)
            original_row = self.target.read_table(table)[row_id]
            self.update_replica(row_id, column.name, generate_sample(random, column.type))
            replica_row = self.target.read_table(table)[row_id]
            if self.oracle.find_difference(source_row, replica_row):
                return column.name
            if repr(replica_row) != repr(original_row):
                # The oracle also accepts spellings that an apply would not have stored.
                self.update_replica(row_id, "offered", "-1")
                return ""
        self.update_replica(row_id, "offered", "-1")
        return "offered"

    def check_changed(self, source_rows: Rows) -> None:
        expected_name = self.change_value(source_rows)
        result = self.run_verify()
        differences = get_differences(result)
        names = [column["name"] for record in differences for column in record["columns"]]
        is_expected = names == [expected_name] if expected_name else "offered" in names
        if result.exit_code != 1 or len(differences) != 1 or not is_expected:
            raise CheckError(
                f"verify misses a changed value in {self.case.target.database}",
                f"expected column {expected_name}, actual {result.records}",
            )
