"""Each database's own client: psql, mariadb, and Python's sqlite3. None involves qbridge."""

import sqlite3
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from urllib.parse import quote

from cases import ROW_ID, CheckError, Column, Driver, Table
from column_type import ColumnType, Database, Family
from sql_text import format_literal, quote_name, quote_table
from values import Row, decode_cell, decode_sqlite

END_MARKER = "end of output"
DATABASE_SLOTS = "pg_replication_slots WHERE database = current_database()"


class Client(ABC):
    """A connection to one database, which reset() empties for each case."""

    has_virtual_columns = True
    role = ""

    @abstractmethod
    def try_statements(self, statements: list[str]) -> list[str]:
        """Runs every statement, and returns the errors."""

    @abstractmethod
    def select_rows(self, table_sql: str, columns: tuple[Column, ...]) -> list[Row]: ...

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def get_address(self, table: Table) -> str:
        """Returns the --db argument for the driver and role of table."""

    @abstractmethod
    def read_declared_types(self, table: Table) -> dict[str, str]:
        """Returns the catalog's type of each column, in order, or nothing if there is no table."""

    def cast_text(self, text: str, column_type: ColumnType) -> str | None:
        """Returns the text of a cast to column_type without modifiers, or None on failure."""
        return None

    def run_statements(self, statements: list[str]) -> None:
        if errors := self.try_statements(statements):
            raise CheckError("the test's own SQL failed", "\n".join(errors))

    def read_table(self, table: Table) -> dict[int, Row]:
        """Returns the rows of table by their row id."""
        rows = self.select_rows(quote_table(table), table.columns)
        rows_by_id = {int(row[ROW_ID].data): row for row in rows}
        if len(rows_by_id) != len(rows):
            raise CheckError(f"a row is duplicated in a {table.database} table", repr(rows))
        return rows_by_id


class ProcessClient(Client):
    """A long-lived client process, which reads statements from a pipe."""

    database: Database
    terminator: str

    def __init__(self, arguments: list[str], port: int, name: str):
        self.port = port
        self.name = name
        self.role = f"{name}_limited"
        self.process = subprocess.Popen(
            arguments,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )

    def exchange(self, statements: list[str]) -> list[str]:
        """Sends statements, and returns the lines of output, errors included."""
        for statement in (*statements, f"SELECT '{END_MARKER}'"):
            self.process.stdin.write(f"{statement}{self.terminator}\n")
        self.process.stdin.flush()
        lines = []
        while (line := self.process.stdout.readline()) != f"{END_MARKER}\n":
            if not line:
                raise ConnectionError(f"{self.process.args[0]} exited: {lines}")
            lines.append(line.removesuffix("\n"))
        return lines

    def try_statements(self, statements: list[str]) -> list[str]:
        return [line for line in self.exchange(statements) if "ERROR" in line]

    @abstractmethod
    def format_hex(self, expression: str, column_type: ColumnType) -> str:
        """Returns SQL for the hexadecimal of the text of expression, or for "null"."""

    def select_rows(self, table_sql: str, columns: tuple[Column, ...]) -> list[Row]:
        cells = (self.format_hex(quote_name(self.database, c.name), c.type) for c in columns)
        lines = self.exchange([f"SELECT {', '.join(cells)} FROM {table_sql}"])
        if any("ERROR" in line for line in lines):
            raise CheckError(f"cannot read a {self.database} table", "\n".join(lines))
        return [
            {
                column.name: None if cell == "null" else decode_cell(decode_hex(cell), column.type)
                for column, cell in zip(columns, line.split("\t"), strict=True)
            }
            for line in lines
        ]

    def cast_text(self, text: str, column_type: ColumnType) -> str | None:
        literal = format_literal(self.database, text)
        cast = f"CAST({literal} AS {column_type.base_sql or column_type.sql})"
        lines = self.exchange([f"SELECT {self.format_hex(cast, column_type)}"])
        is_valid = len(lines) == 1 and lines[0] != "null" and "ERROR" not in lines[0]
        return decode_hex(lines[0]) if is_valid else None


def decode_hex(cell: str) -> str:
    return bytes.fromhex(cell).decode(errors="surrogateescape")


class PostgresClient(ProcessClient):
    database = Database.POSTGRES
    terminator = ";"

    def __init__(self, program: str, port: int, name: str):
        arguments = [program, "-XqAt", "-F\t", "-vVERBOSITY=terse", "-h127.0.0.1", f"-p{port}"]
        super().__init__([*arguments, "-Upostgres", "postgres"], port, name)
        self.run_statements(
            [
                f"CREATE DATABASE {name}",
                f"CREATE ROLE {self.role} LOGIN REPLICATION",
                f"GRANT CREATE ON DATABASE {name} TO {self.role}",
                f"\\connect {name}\nSET client_min_messages = error",
                "SET client_encoding = 'UTF8'",
                "SET IntervalStyle = iso_8601",
                "SET lock_timeout = '60s'",
            ]
        )
        self.has_virtual_columns = int(self.exchange(["SHOW server_version_num"])[0]) >= 180000

    def format_hex(self, expression: str, column_type: ColumnType) -> str:
        text = f"encode(convert_to(format('%s', {expression}), 'UTF8'), 'hex')"
        return f"CASE num_nulls({expression}) WHEN 0 THEN {text} ELSE 'null' END"

    def reset(self) -> None:
        self.run_statements(
            [
                "SELECT format('DROP SCHEMA %I CASCADE', nspname) FROM pg_namespace "
                "WHERE nspname !~ '^(pg_|information_schema)' \\gexec\nCREATE SCHEMA public"
            ]
        )

    def read_declared_types(self, table: Table) -> dict[str, str]:
        name = format_literal(self.database, quote_table(table))
        query = (
            "SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) "
            "ELSE format_type(atttypid, atttypmod) END "
            "FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
            f"WHERE attrelid = to_regclass({name}) AND attnum > 0 ORDER BY attnum"
        )
        return dict(line.split("\t") for line in self.exchange([query]))

    def list_replication_objects(self) -> list[str]:
        """Returns the slots, the publications and the tables with a changed replica identity."""
        return self.exchange(
            [
                f"SELECT 'slot', slot_name FROM {DATABASE_SLOTS}",
                "SELECT 'publication', pubname FROM pg_publication",
                "SELECT 'replica identity', relname FROM pg_class WHERE relreplident IN ('f', 'i')",
            ]
        )

    def drop_replication_objects(self) -> None:
        self.run_statements(
            [
                f"SELECT pg_terminate_backend(active_pid, 60000) FROM {DATABASE_SLOTS}",
                f"SELECT pg_drop_replication_slot(slot_name) FROM {DATABASE_SLOTS}",
                "SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication \\gexec\n",
            ]
        )

    def get_address(self, table: Table) -> str:
        user = self.role if table.has_limited_role else "postgres"
        if table.driver == Driver.LIBPQ:
            return f"postgresql://{user}@127.0.0.1:{self.port}/{self.name}"
        server = f"Server=127.0.0.1;Port={self.port};UID={user};Database={self.name}"
        return f"odbc:Driver={{PostgreSQL Unicode}};{server}"

    def get_next_identity(self, table: Table) -> int:
        name = format_literal(self.database, quote_table(table))
        return int(self.exchange([f"SELECT nextval(pg_get_serial_sequence({name}, 'id'))"])[0])


class MariadbClient(ProcessClient):
    database = Database.MARIADB
    # The zone of qbridge's sessions, or empty for the server's. The client stays in UTC.
    time_zone = ""
    terminator = "$$"

    def __init__(self, port: int, name: str):
        arguments = ["mariadb", "--no-defaults", "--batch", "--force", "--unbuffered", "-N"]
        options = ["--default-character-set=utf8mb4", f"--delimiter={self.terminator}"]
        super().__init__([*arguments, *options, "-h127.0.0.1", f"-P{port}", "-uroot"], port, name)
        # Without strict mode, a source can hold zero dates and the empty ENUM value.
        self.run_statements(
            ["SET sql_mode = '', lock_wait_timeout = 60", f"CREATE USER {self.role}"]
        )
        self.is_mysql = "MariaDB" not in self.exchange(["SELECT version()"])[0]

    def format_hex(self, expression: str, column_type: ColumnType) -> str:
        if column_type.family == Family.BINARY:
            expression = f"HEX({expression})"
        elif column_type.family == Family.BITS:
            expression = f"LPAD(BIN({expression}), {column_type.length}, '0')"
        elif column_type.family == Family.SINGLE:
            # A float's own text has only six digits. On MySQL this cast would cut a double's.
            expression = f"CAST({expression} AS DOUBLE)"
        return f"COALESCE(HEX(CAST({expression} AS CHAR CHARACTER SET utf8mb4)), 'null')"

    def reset(self) -> None:
        self.run_statements(
            [
                f"REVOKE ALL PRIVILEGES, GRANT OPTION FROM {self.role}",
                f"DROP DATABASE IF EXISTS {self.name}",
                f"CREATE DATABASE {self.name}",
                f"USE {self.name}",
            ]
        )

    def read_declared_types(self, table: Table) -> dict[str, str]:
        # MariaDB's JSON is a longtext with this collation.
        query = (
            "SELECT COLUMN_NAME, "
            "IF(DATA_TYPE = 'longtext' AND COLLATION_NAME = 'utf8mb4_bin', 'json', COLUMN_TYPE) "
            "FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() "
            f"AND TABLE_NAME = {format_literal(self.database, table.name)} "
            "ORDER BY ORDINAL_POSITION"
        )
        return dict(line.split("\t") for line in self.exchange([query]))

    def get_address(self, table: Table) -> str:
        user = self.role if table.has_limited_role else "root"
        query = f"?InitStmt={quote(f"SET time_zone='{self.time_zone}'")}" if self.time_zone else ""
        return f"mariadb://{user}@127.0.0.1:{self.port}/{self.name}{query}"


class SqliteClient(Client):
    def __init__(self, path: Path):
        self.path = path
        self.connection = None

    def reset(self) -> None:
        if self.connection:
            self.connection.close()
        self.path.unlink(missing_ok=True)
        self.connection = sqlite3.connect(self.path, autocommit=True)
        self.connection.text_factory = bytes
        self.connection.execute("PRAGMA synchronous = OFF")

    def try_statements(self, statements: list[str]) -> list[str]:
        errors = []
        for statement in statements:
            try:
                self.connection.execute(statement)
            except sqlite3.Error as error:
                errors.append(f"{error}: {statement}")
        return errors

    def select_rows(self, table_sql: str, columns: tuple[Column, ...]) -> list[Row]:
        names = (quote_name(Database.SQLITE, column.name) for column in columns)
        cells = ", ".join(f"typeof({name}), {name}" for name in names)
        return [
            {
                column.name: decode_sqlite(row[2 * i].decode(), row[2 * i + 1], column.type)
                for i, column in enumerate(columns)
            }
            for row in self.connection.execute(f"SELECT {cells} FROM {table_sql}")
        ]

    def read_declared_types(self, table: Table) -> dict[str, str]:
        rows = self.connection.execute("SELECT name, type FROM pragma_table_xinfo(?)", [table.name])
        return {name.decode(): declaration.decode() for name, declaration in rows}

    def get_address(self, table: Table) -> str:
        return f"sqlite:{self.path}"
