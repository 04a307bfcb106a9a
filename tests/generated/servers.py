"""Starts and stops throwaway servers with the project's scripts."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).resolve().parents[2]
SETTINGS = {
    "postgres": (
        "max_prepared_transactions=200",
        "max_connections=200",
        "fsync=off",
        "jit=off",
        "wal_level=logical",
        "max_replication_slots=100",
        "max_wal_senders=100",
    ),
    "mariadb": (),
}


def run_script(name: str, *arguments: str | Path) -> str:
    command = (PROJECT_DIRECTORY / "scripts" / name, *arguments)
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@contextmanager
def start_server(name: str, parent_directory: Path) -> Iterator[int]:
    """Yields the port of a new server, where name is "postgres" or "mariadb"."""
    directory = parent_directory / name
    try:
        yield int(run_script(name, "create", directory, *SETTINGS[name]))
    finally:
        run_script(name, "crash", directory)
