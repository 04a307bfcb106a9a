"""Runs the qbridge command on one node."""

import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cases import CheckError

QUEUE = "q"
DEAD_LETTER_QUEUE = "dead-xact"
TIMEOUT_SECONDS = 120 * int(os.environ.get("TEST_TIMEOUT_SCALE", "1"))
EXIT_FAILED = 1
EXIT_ITEMS_REJECTED = 5


@dataclass(frozen=True)
class Result:
    exit_code: int
    records: list[dict]
    log: list[dict]

    @property
    def has_failed(self) -> bool:
        return self.exit_code == EXIT_FAILED

    @property
    def error(self) -> dict:
        return next((entry for entry in reversed(self.log) if entry.get("level") == "error"), {})

    @property
    def error_message(self) -> str:
        return self.error.get("message", "")

    def get_count(self, name: str) -> int:
        """Returns a count from the job's summary."""
        return self.records[-1].get(name, 0) if self.records else 0


def normalize_message(message: str) -> str:
    """Removes the names and values from an error message, so that similar ones are equal."""
    message = re.sub(r"^cannot \w+:? (\w+ )?table .*?\": ", "", message)
    message = re.sub(r'"(?:[^"]|"")*"+|`(?:[^`]|``)*`|(?<!\w)\'[^\']*\'', "_", message)
    message = re.sub(r"[0-9a-f-]{36}|\b(public|app)\.\w+|\w*\d\w*", "_", message.partition("\n")[0])
    return re.sub(r"_([._@]+_)+", "_", message)[:170]


def parse_log_line(line: str) -> dict:
    try:
        return dict(json.loads(line))
    except ValueError, TypeError:
        return {"message": line}


class Program:
    def __init__(self, path: str, node_directory: Path):
        self.path = path
        self.node_directory = node_directory
        # Every command since the caller last cleared this list, with its output.
        self.transcript: list[str] = []

    def reset_node(self) -> None:
        shutil.rmtree(self.node_directory, ignore_errors=True)
        self.run_command("queue", "create", QUEUE)

    def run_command(self, *arguments: str) -> Result:
        options = ("--json", "--log-format=json", f"--node={self.node_directory}")
        command = shlex.join(arguments)
        try:
            process = subprocess.run(
                (self.path, *arguments, *options),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise CheckError(f"{arguments[0]} timed out", command) from None
        log = [
            parse_log_line(line.decode(errors="replace")) for line in process.stderr.splitlines()
        ]
        self.transcript.append(f"qbridge {command}  # exit {process.returncode}")
        self.transcript += (f"  {entry.get('message', '')[:400]}" for entry in log)
        if process.returncode not in (0, EXIT_FAILED, EXIT_ITEMS_REJECTED):
            raise CheckError(f"{arguments[0]} exited with {process.returncode}")
        records = [json.loads(line) for line in process.stdout.splitlines() if line[:1] == b"{"]
        return Result(process.returncode, records, log)

    def drain_queues(self) -> tuple[list[dict], list[dict]]:
        """Removes and returns the messages of the queue, and the dead letters."""
        depths = {
            record["name"]: record["depth"] for record in self.run_command("queue", "list").records
        }
        queued, dead_letters = (
            self.run_command("receive", name, "--all").records if depths.get(name) else []
            for name in (QUEUE, DEAD_LETTER_QUEUE)
        )
        return queued, dead_letters
