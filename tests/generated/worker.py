"""A worker process, which has its own node, databases and clients."""

import os
import traceback
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cases import Capture, Case, CheckError
from clients import Client, MariadbClient, PostgresClient, SqliteClient
from column_type import Database
from execution import Execution
from generator import Generator
from program import Program
from shrinker import shrink_case


@dataclass(frozen=True)
class Environment:
    program: str
    psql: str
    postgres_port: int
    mariadb_port: int
    scratch_directory: Path


@dataclass(frozen=True)
class Outcome:
    seed: int
    counts: Counter
    # The rest is empty if the case passed.
    signature: str = ""
    description: str = ""


class Worker:
    def __init__(self, environment: Environment):
        name = f"generated_{os.getpid()}"
        self.program = Program(environment.program, environment.scratch_directory / name)
        self.program.reset_node()
        self.source_clients = create_clients(environment, f"{name}_source")
        self.target_clients = create_clients(environment, f"{name}_target")

    def generate_case(self, seed: int) -> Case:
        is_mysql = self.source_clients[Database.MARIADB].is_mysql
        return Generator(seed, is_mysql=is_mysql).generate_case()

    def run_case(self, case: Case) -> Outcome:
        source = self.source_clients[case.source.database]
        target = self.target_clients[case.target.database]
        for clients in (self.source_clients, self.target_clients):
            clients[Database.MARIADB].time_zone = "-03:30" if case.seed % 2 else ""
        execution = Execution(case, self.program, source, target)
        execution.counts["kinds", case.job] += 1
        self.program.transcript.clear()
        signature = description = ""
        try:
            execution.run_case()
        except CheckError as error:
            signature, detail = error.signature, error.detail
        except ConnectionError:
            raise
        except Exception as error:
            signature, detail = f"the test raised {type(error).__name__}", traceback.format_exc()
        if signature:
            description = "\n".join((*self.program.transcript, detail[:2000])).rstrip()
            # A prepared transaction would block the next reset of its database.
            self.program.run_command("tx", "recover")
        # A slot outlives the reset of its database, and the node has the slot's position.
        uses_wal = Capture.WAL in case.capture_modes
        if uses_wal:
            source.drop_replication_objects()
        # The node also remembers a sync's tables and their options.
        if signature or case.capture_modes:
            self.program.reset_node()
        return Outcome(case.seed, execution.counts, signature, description)


def create_clients(environment: Environment, name: str) -> dict[Database, Client]:
    return {
        Database.POSTGRES: PostgresClient(environment.psql, environment.postgres_port, name),
        Database.MARIADB: MariadbClient(environment.mariadb_port, name),
        Database.SQLITE: SqliteClient(environment.scratch_directory / f"{name}.db"),
    }


@cache
def get_worker(environment: Environment) -> Worker:
    return Worker(environment)


def run_seed(environment: Environment, seed: int) -> Outcome:
    worker = get_worker(environment)
    return worker.run_case(worker.generate_case(seed))


def shrink_failure(environment: Environment, failure: Outcome) -> Outcome:
    """Returns the outcome of the smallest case that has the signature of failure."""
    worker = get_worker(environment)
    smallest = failure

    def still_fails(case: Case) -> bool:
        nonlocal smallest
        outcome = worker.run_case(case)
        if outcome.signature != failure.signature:
            return False
        smallest = outcome
        return True

    shrink_case(worker.generate_case(failure.seed), still_fails)
    return smallest
